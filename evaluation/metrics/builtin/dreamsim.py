"""Fu et al., 2023."""

from ..families.pairs import paired_cosines
from ..job import Job
from ..registry import Metric


def compute(job: Job) -> float:
    return job.mean(1 - paired_cosines(job, "dreamsim-ensemble"))


METRIC = Metric(
    id="dreamsim",
    family="perceptual",
    description="One less the cosine of a tuned ensemble's features.",
    higher_is_better=False,
    tags=("image", "pair"),
    compute=compute,
    parameter="BACKBONE",
    optional=True,
)
