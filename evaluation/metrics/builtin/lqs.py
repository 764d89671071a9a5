"""The Layout Quality Score."""

import numpy as np

from ..families.layouts import layouts
from ..inputs.boxes import area
from ..job import Amount, Job
from ..registry import Metric
from ..statistics.layouts import lqs


def compute(job: Job, *, image_area: Amount = 80.0, sigma_l: Amount = 1.0) -> dict[str, float]:
    job.uses("scipy")
    pairs = layouts(job)
    if max(area(box) for truth, _ in pairs for _, box in truth) > image_area:
        job.warnings.append(f"a box is larger than `image_area`, {image_area:g}: set it")
    elif image_area == 80 and max(max(box) for truth, _ in pairs for _, box in truth) <= 1:
        job.warnings.append("the boxes look normalised: set `image_area` to 1, and `sigma_l`")
    found = [lqs(truth, predicted, image_area, sigma_l) for truth, predicted in pairs]
    job.mean([parts["lqs"] for parts in found])
    return {name: float(np.mean([parts[name] for parts in found])) for name in found[0]}


METRIC = Metric(
    id="lqs",
    family="perceptual",
    description="Agreement of labels, places and areas in two layouts, up to 4.",
    higher_is_better=True,
    aliases=("layout-quality-score",),
    tags=("layout",),
    compute=compute,
)
