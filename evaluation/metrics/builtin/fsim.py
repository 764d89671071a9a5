"""Zhang et al., 2011."""

from ..families.pairs import over_pairs, unit_pair
from ..job import Amount, Job
from ..libraries import Array
from ..registry import Metric


def compute(job: Job, *, data_range: Amount | None = None, chromatic: bool = True) -> float:
    fsim = job.library("piq").fsim
    job.uses("torch")

    def score(first: Array, second: Array, span: float) -> float:
        return float(
            fsim(*unit_pair(job, first, second, span), data_range=1.0, chromatic=chromatic)
        )

    return over_pairs(job, data_range, 8, score)


METRIC = Metric(
    id="fsim",
    family="perceptual",
    description="Similarity of phase congruency, gradients and colour.",
    higher_is_better=True,
    aliases=("fsimc", "feature-similarity-index"),
    tags=("image", "pair"),
    compute=compute,
)
