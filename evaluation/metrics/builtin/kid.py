"""Bińkowski et al., 2018."""

from typing import Annotated

from msgspec import Meta

from ..families.frechet import INCEPTION
from ..job import Job
from ..registry import Metric
from ..statistics.kernels import kid


def compute(
    job: Job,
    *,
    kid_subsets: Annotated[int, Meta(ge=1, le=10**6)] = 100,
    kid_subset_size: Annotated[int, Meta(ge=2)] = 1000,
) -> dict[str, float]:
    reference, generated = job.features(INCEPTION)
    job.settings["kid_subset_size"] = size = min(kid_subset_size, len(reference), len(generated))
    if size < kid_subset_size:
        job.warnings.append(f"subsets have only {size} samples, so their deviation is too low")
    found = kid(reference, generated, kid_subsets, size, job.rng())
    return {
        "kernel_inception_distance_mean": found.mean(),
        "kernel_inception_distance_std": found.std(),
    }


METRIC = Metric(
    id="kid",
    family="distribution",
    description="Unbiased MMD² of Inception features, with a cubic kernel.",
    higher_is_better=False,
    aliases=("kernel-inception-distance",),
    tags=("image",),
    compute=compute,
    parameter="BACKBONE",
    optional=True,
)
