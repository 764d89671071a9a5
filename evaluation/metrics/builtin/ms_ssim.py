"""Wang et al., 2003."""

from ..backbones.tensors import channels_first
from ..families.pairs import over_pairs
from ..job import Amount, Job
from ..libraries import Array
from ..registry import Metric


def compute(job: Job, *, data_range: Amount | None = None) -> float:
    job.uses("torch")
    module = job.library("torchmetrics.functional.image")

    def score(first: Array, second: Array, span: float) -> float:
        pair = (channels_first(image)[None] for image in (second, first))
        return float(module.multiscale_structural_similarity_index_measure(*pair, data_range=span))

    return over_pairs(job, data_range, 176, score)


METRIC = Metric(
    id="ms_ssim",
    family="perceptual",
    description="Structural similarity over five scales.",
    higher_is_better=True,
    aliases=("multiscale-ssim",),
    tags=("image", "pair"),
    compute=compute,
)
