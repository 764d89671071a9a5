"""Unterthiner et al., 2018."""

from ....schemas.errors import InputError
from ..families.frechet import frechet
from ..job import Job, Positive
from ..registry import Metric


def compute(job: Job, *, frames: Positive = 16) -> float:
    if frames < 9 and str(job.options.feature_extractor or "i3d").startswith("i3d"):
        raise InputError(f"I3D takes 9 frames or more, not {frames}", hint="give longer clips")
    return frechet(job, "i3d", frames)


METRIC = Metric(
    id="fvd",
    family="distribution",
    description="Fréchet distance of I3D's logits.",
    higher_is_better=False,
    aliases=("frechet-video-distance",),
    tags=("video",),
    compute=compute,
    parameter="BACKBONE",
    optional=True,
)
