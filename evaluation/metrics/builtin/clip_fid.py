"""Kynkäänniemi et al., 2023."""

from ..families.frechet import frechet
from ..job import Job
from ..registry import Metric


def compute(job: Job) -> float:
    return frechet(job, "clip-vit-b-32")


METRIC = Metric(
    id="clip_fid",
    family="distribution",
    description="Fréchet distance of CLIP ViT-B/32 features.",
    higher_is_better=False,
    aliases=("fid-clip",),
    tags=("image",),
    compute=compute,
    parameter="BACKBONE",
    optional=True,
)
