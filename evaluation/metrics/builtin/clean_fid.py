"""Parmar et al., 2022."""

from ..families.frechet import frechet
from ..job import Job
from ..registry import Metric


def compute(job: Job) -> float:
    return frechet(job, "inception-v3-clean")


METRIC = Metric(
    id="clean_fid",
    family="distribution",
    description="FID with antialiased resizing.",
    higher_is_better=False,
    tags=("image",),
    compute=compute,
    parameter="BACKBONE",
    optional=True,
)
