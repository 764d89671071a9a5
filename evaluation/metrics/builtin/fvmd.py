"""Liu et al., 2024. No maintained library has its tracker, so the user brings the features."""

from ..families.frechet import frechet
from ..job import Job, Positive
from ..registry import Metric


def compute(job: Job, *, frames: Positive = 16) -> float:
    return frechet(job, None, frames)


METRIC = Metric(
    id="fvmd",
    family="distribution",
    description="Fréchet distance of motion features, which you supply.",
    higher_is_better=False,
    aliases=("frechet-video-motion-distance",),
    tags=("video",),
    compute=compute,
    parameter="BACKBONE",
    optional=True,
)
