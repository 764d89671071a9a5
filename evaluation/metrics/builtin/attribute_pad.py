"""Kim et al., 2024."""

from typing import Annotated

from msgspec import Meta

from ..families.attributes import attribute_divergence
from ..job import Job
from ..registry import Metric


def compute(
    job: Job, *, attributes: object = None, n_points: Annotated[int, Meta(ge=100, le=10**5)] = 1000
) -> float:
    return attribute_divergence(job, attributes, 2, n_points)


METRIC = Metric(
    id="attribute_pad",
    family="distribution",
    description="KL divergence of the strengths of pairs of attributes.",
    higher_is_better=False,
    aliases=("pad", "paired-attribute-divergence", "pairwise-attribute-distance"),
    tags=("image", "text"),
    compute=compute,
    parameter="BACKBONE",
    optional=True,
)
