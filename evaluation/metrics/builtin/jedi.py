"""Luo et al., 2025. No maintained library has its probe, so the user brings the features."""

from ..job import Job, Positive
from ..registry import Metric
from ..statistics.kernels import jedi


def compute(job: Job, *, frames: Positive = 16) -> float:
    return jedi(*job.features(None, frames=frames))


METRIC = Metric(
    id="jedi",
    family="distribution",
    description="Polynomial MMD² of V-JEPA features, which you supply.",
    higher_is_better=False,
    aliases=("jepa-embedding-distance",),
    tags=("video",),
    compute=compute,
    parameter="BACKBONE",
    optional=True,
)
