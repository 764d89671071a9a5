"""Peak signal-to-noise ratio. It is infinite for equal images."""

import numpy as np

from ..families.pairs import over_pairs
from ..job import Amount, Job
from ..libraries import Array
from ..registry import Metric


def compute(job: Job, *, data_range: Amount | None = None) -> float:
    def score(first: Array, second: Array, span: float) -> float:
        return float(-10 * np.log10(np.square((first - second) / span).mean()))

    value = over_pairs(job, data_range, 1, score)
    if value == np.inf:
        job.warnings.append("at least one pair is identical, which makes the mean infinite")
    return value


METRIC = Metric(
    id="psnr",
    family="perceptual",
    description="Peak signal-to-noise ratio, in decibels.",
    higher_is_better=True,
    aliases=("peak-signal-noise-ratio",),
    tags=("image", "pair"),
    compute=compute,
)
