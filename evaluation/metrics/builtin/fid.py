"""Heusel et al., 2017."""

from ..families.frechet import INCEPTION, frechet
from ..job import Job
from ..registry import Metric


def compute(job: Job) -> float:
    return frechet(job, INCEPTION)


METRIC = Metric(
    id="fid",
    family="distribution",
    description="Fréchet distance of Inception features.",
    higher_is_better=False,
    aliases=("frechet-inception-distance",),
    tags=("image",),
    compute=compute,
    parameter="BACKBONE",
    optional=True,
)
