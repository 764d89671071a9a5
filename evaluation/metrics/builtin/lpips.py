"""Zhang et al., 2018."""

from ..families.pairs import over_pairs, unit_pair
from ..job import Amount, Job
from ..libraries import Array
from ..registry import Metric


def compute(job: Job, *, data_range: Amount | None = None) -> float:
    model = job.backbone("lpips-alex", "distance")

    def score(first: Array, second: Array, span: float) -> float:
        return float(model.loaded(*unit_pair(job, first, second, span))[0])

    return over_pairs(job, data_range, 32, score)


METRIC = Metric(
    id="lpips",
    family="perceptual",
    description="Learned distance between AlexNet's activations.",
    higher_is_better=False,
    tags=("image", "pair"),
    compute=compute,
    parameter="BACKBONE",
    optional=True,
)
