"""OpenS2V's subject consistency. Its own tools compute it; this reads their results."""

from ..families.opens2v import imported
from ..job import Job
from ..registry import Metric


def compute(job: Job) -> float:
    return imported(job, lowest=0)


METRIC = Metric(
    id="nexus_score",
    family="scorer",
    description="OpenS2V's subject consistency, imported from its results.",
    higher_is_better=True,
    aliases=("opens2v-nexus",),
    tags=("video", "opens2v", "imported"),
    compute=compute,
)
