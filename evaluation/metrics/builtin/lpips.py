"""Zhang et al., 2018."""

from ....schemas.errors import InputError
from ..backbones.tensors import channels_first
from ..families import over_pairs
from ..job import Amount, Job
from ..libraries import Array
from ..registry import Metric


def compute(job: Job, *, data_range: Amount | None = None) -> float:
    model = job.backbone("lpips-alex", "distance")

    def score(first: Array, second: Array, span: float) -> float:
        if min(first.min(), second.min()) < 0 or max(first.max(), second.max()) > span:
            raise InputError(f"lpips takes pixels from 0 to {span:g}", hint="clip or shift them")
        return float(model.loaded(*(channels_first(x / span)[None] for x in (first, second)))[0])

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
