"""The Monge Inception Distance."""

from ..families.frechet import INCEPTION
from ..job import Job, Positive
from ..registry import Metric
from ..statistics.kernels import mind


def compute(job: Job, *, mind_num_projections: Positive = 10_000) -> float:
    reference, generated = job.features(INCEPTION)
    return mind(reference, generated, mind_num_projections, job.rng())


METRIC = Metric(
    id="mind",
    family="distribution",
    description="Sliced Wasserstein distance of Inception features.",
    higher_is_better=False,
    aliases=("monge-inception-distance",),
    tags=("image",),
    compute=compute,
    parameter="BACKBONE",
    optional=True,
)
