"""FID with each frame of each video as a sample."""

from ..families.frechet import INCEPTION, frechet
from ..job import Job
from ..registry import Metric


def compute(job: Job) -> float:
    return frechet(job, INCEPTION)


METRIC = Metric(
    id="fid_vid",
    family="distribution",
    description="FID of the frames of videos.",
    higher_is_better=False,
    aliases=("fvid",),
    tags=("video",),
    compute=compute,
    parameter="BACKBONE",
    optional=True,
)
