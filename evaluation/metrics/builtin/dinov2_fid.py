"""Stein et al., 2023."""

from ..families.frechet import frechet
from ..job import Job
from ..registry import Metric


def compute(job: Job) -> float:
    return frechet(job, "dinov2-large")


METRIC = Metric(
    id="dinov2_fid",
    family="distribution",
    description="Fréchet distance of DINOv2 ViT-L/14 features.",
    higher_is_better=False,
    aliases=("fd-dinov2", "fid-dinov2"),
    tags=("image",),
    compute=compute,
    parameter="BACKBONE",
    optional=True,
)
