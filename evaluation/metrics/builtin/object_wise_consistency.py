"""How well detected objects fill the boxes that guided them."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from ..families.layouts import layouts
from ..job import Job
from ..registry import Metric
from ..statistics.layouts import best_overlaps


def compute(
    job: Job, *, iou_threshold: Annotated[float, Meta(ge=0, le=1)] = 0.5
) -> dict[str, float]:
    found = [np.array(best_overlaps(*pair)) for pair in layouts(job)]
    job.per_sample = np.concatenate(found).tolist()
    return {
        "object_wise_iou_mean": float(np.mean([ious.mean() for ious in found])),
        "object_wise_success_rate": float(
            np.mean([(ious > iou_threshold).mean() for ious in found])
        ),
    }


METRIC = Metric(
    id="object_wise_consistency",
    family="perceptual",
    description="Each box's best IoU with a detection of its label.",
    higher_is_better=True,
    aliases=("object-wise-iou", "location-aware-consistency"),
    tags=("layout",),
    compute=compute,
)
