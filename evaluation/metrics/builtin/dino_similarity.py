"""The cosine of two DINOv2 class tokens."""

from ..families.pairs import paired_cosines
from ..job import Job
from ..registry import Metric


def compute(job: Job) -> float:
    return job.mean(paired_cosines(job, "dinov2-base-518"))


METRIC = Metric(
    id="dino_similarity",
    family="perceptual",
    description="Cosine of DINOv2 features.",
    higher_is_better=True,
    aliases=("dino",),
    tags=("image", "pair"),
    compute=compute,
    parameter="BACKBONE",
    optional=True,
)
