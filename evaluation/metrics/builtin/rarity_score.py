"""Han et al., 2023."""

import numpy as np

from ....schemas.errors import InputError
from ..job import Job, Positive
from ..registry import Metric
from ..statistics.neighbours import rarity


def compute(job: Job, *, k: Positive = 3) -> dict[str, float]:
    reference, generated = job.features("vgg16")
    scores = rarity(reference, generated, k)
    if not (inside := np.isfinite(scores)).any():
        raise InputError(
            "no generated sample is in a reference ball, so none has a rarity", hint="raise `k`"
        )
    job.per_sample = [float(score) if score < np.inf else None for score in scores]
    return {"mean_rarity": scores[inside].mean(), "share_inside": inside.mean()}


METRIC = Metric(
    id="rarity_score",
    family="distribution",
    description="The radius of the smallest reference ball that holds a sample.",
    higher_is_better=None,
    aliases=("rarity",),
    tags=("image",),
    compute=compute,
    parameter="BACKBONE",
    optional=True,
)
