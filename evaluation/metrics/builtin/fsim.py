"""Zhang et al., 2011."""

from ....schemas.errors import InputError
from ..backbones.tensors import channels_first
from ..families import over_pairs
from ..job import Amount, Job
from ..libraries import Array
from ..registry import Metric


def compute(job: Job, *, data_range: Amount | None = None, chromatic: bool = True) -> float:
    fsim = job.library("piq").fsim
    job.uses("torch")

    def score(first: Array, second: Array, span: float) -> float:
        if min(first.min(), second.min()) < 0 or max(first.max(), second.max()) > span:
            raise InputError(f"fsim takes pixels from 0 to {span:g}", hint="clip or shift them")
        pair = (channels_first(image / span)[None] for image in (first, second))
        return float(fsim(*pair, data_range=1.0, chromatic=chromatic))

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
