"""Kynkäänniemi et al., 2019, with every reference ball kept."""

import numpy as np

from ..job import Job, Positive
from ..registry import Metric
from ..statistics.neighbours import realism


def compute(job: Job, *, k: Positive = 3) -> float:
    reference, generated = job.features("vgg16")
    scores = realism(reference, generated, k)
    if copies := np.isinf(scores).sum():
        job.warnings.append(f"{copies} generated samples are copies of references, so score inf")
    return job.mean(scores)


METRIC = Metric(
    id="realism",
    family="distribution",
    description="How deep each sample lies in a reference ball.",
    higher_is_better=True,
    aliases=("realism-score", "ipr-realism"),
    tags=("image",),
    compute=compute,
    parameter="BACKBONE",
    optional=True,
)
