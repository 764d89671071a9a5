"""Whether one named file is there."""

from ..registry import Metric
from ..samples import FAMILY, Sample


def compute(sample: Sample, name: str) -> dict[str, float]:
    return {f"has_artifact:{name}": float(name in sample.present)}


METRIC = Metric(
    id="has_artifact",
    family=FAMILY,
    description="1 if the named artifact exists and is not empty.",
    higher_is_better=True,
    tags=("artifacts",),
    compute=compute,
    parameter="NAME",
)
