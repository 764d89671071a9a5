"""Jayasumana et al., 2024."""

from ..job import Job
from ..registry import Metric
from ..statistics.kernels import cmmd


def compute(job: Job) -> float:
    return cmmd(*job.features("clip-vit-l-14-336"))


METRIC = Metric(
    id="cmmd",
    family="distribution",
    description="MMD² of CLIP ViT-L/14 features, with a Gaussian kernel.",
    higher_is_better=False,
    aliases=("clip-mmd",),
    tags=("image",),
    compute=compute,
    parameter="BACKBONE",
    optional=True,
)
