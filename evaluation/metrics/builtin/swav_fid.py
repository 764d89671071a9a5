"""Morozov et al., 2021."""

from ..families.frechet import frechet
from ..job import Job
from ..registry import Metric


def compute(job: Job) -> float:
    return frechet(job, "swav-resnet50")


METRIC = Metric(
    id="swav_fid",
    family="distribution",
    description="Fréchet distance of SwAV ResNet-50 features.",
    higher_is_better=False,
    aliases=("fid-swav",),
    tags=("image",),
    compute=compute,
    parameter="BACKBONE",
    optional=True,
)
