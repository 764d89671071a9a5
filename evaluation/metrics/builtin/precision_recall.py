"""Kynkäänniemi et al., 2019."""

from ..job import Job, Positive
from ..registry import Metric
from ..statistics.neighbours import precision_recall


def compute(job: Job, *, k: Positive = 3) -> dict[str, float]:
    reference, generated = job.features("vgg16")
    precision, recall = precision_recall(reference, generated, k)
    f_score = 2 * precision * recall / (precision + recall) if precision + recall else 0.0
    return {"f_score": f_score, "precision": precision, "recall": recall}


METRIC = Metric(
    id="precision_recall",
    family="distribution",
    description="The share of each set within the other's balls, and their F-score.",
    higher_is_better=True,
    aliases=("prc", "improved-precision-recall", "ipr"),
    tags=("image",),
    compute=compute,
    parameter="BACKBONE",
    optional=True,
)
