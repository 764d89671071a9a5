"""Whether the files that a sample must have are there."""

from ..registry import Metric
from ..samples import FAMILY, Sample


def compute(sample: Sample, _: None) -> dict[str, float]:
    # With none named, those that the row lists are required, and a row with none has failed.
    wanted = sample.required or tuple(sample.row.get("artifacts") or ())
    whole = bool(wanted) and all(name in sample.present for name in wanted)
    return {"required_artifacts_present": float(whole)}


METRIC = Metric(
    id="required_artifacts_present",
    family=FAMILY,
    description="1 if every required artifact exists and is not empty.",
    higher_is_better=True,
    tags=("artifacts",),
    compute=compute,
)
