"""Wang et al., 2004. torchmetrics counts a padded border, and scikit-image's defaults differ."""

from ..families.pairs import over_pairs
from ..job import Amount, Job
from ..libraries import Array
from ..registry import Metric


def compute(job: Job, *, data_range: Amount | None = None) -> float:
    similarity = job.library("skimage.metrics").structural_similarity
    window = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}

    def score(first: Array, second: Array, span: float) -> float:
        return float(similarity(first, second, data_range=span, channel_axis=2, **window))

    return over_pairs(job, data_range, 11, score)


METRIC = Metric(
    id="ssim",
    family="perceptual",
    description="Structural similarity, in an 11-pixel Gaussian window.",
    higher_is_better=True,
    aliases=("structural-similarity",),
    tags=("image", "pair"),
    compute=compute,
)
