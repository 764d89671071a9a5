"""OpenS2V's text relevance. Its own tools compute it; this reads their results."""

from ..families.opens2v import imported
from ..job import Job
from ..registry import Metric


def compute(job: Job) -> float:
    return imported(job, lowest=-1)


METRIC = Metric(
    id="gme_score",
    family="scorer",
    description="OpenS2V's text relevance, imported from its results.",
    higher_is_better=True,
    aliases=("opens2v-gme",),
    tags=("video", "opens2v", "imported"),
    compute=compute,
)
