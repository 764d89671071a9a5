"""How many of a sample's files are there."""

from ..registry import Metric
from ..samples import FAMILY, Sample


def compute(sample: Sample, _: None) -> dict[str, float]:
    return {"artifact_count": float(len(sample.present))}


METRIC = Metric(
    id="artifact_count",
    family=FAMILY,
    description="The number of a sample's artifacts that exist and are not empty.",
    higher_is_better=True,
    tags=("artifacts",),
    compute=compute,
)
