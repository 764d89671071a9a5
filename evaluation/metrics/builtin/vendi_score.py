"""Friedman and Dieng, 2023."""

from ..families.frechet import INCEPTION
from ..job import Amount, Job
from ..registry import Metric
from ..statistics.diversity import vendi


def compute(job: Job, *, q: Amount = 1.0) -> float:
    return vendi(job.features(INCEPTION, ["generated"])[0], q)


METRIC = Metric(
    id="vendi_score",
    family="distribution",
    description="The effective number of distinct samples.",
    higher_is_better=True,
    aliases=("vendi",),
    tags=("image", "diversity"),
    compute=compute,
    parameter="BACKBONE",
    optional=True,
)
