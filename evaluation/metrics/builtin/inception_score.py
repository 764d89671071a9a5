"""Salimans et al., 2016."""

import numpy as np

from ....schemas.errors import InputError
from ..families.frechet import INCEPTION
from ..job import Job, Positive
from ..registry import Metric
from ..statistics.diversity import inception_scores


def compute(job: Job, *, splits: Positive = 10) -> dict[str, float]:
    (logits,) = job.features(INCEPTION, ["generated"], logits=True)
    if logits.min() >= 0 and np.allclose(logits.sum(axis=1), 1, atol=1e-3):
        raise InputError("these are probabilities, not logits", hint="give their logarithms")
    found = inception_scores(logits, splits, job.rng())
    return {"inception_score_mean": found.mean(), "inception_score_std": found.std()}


METRIC = Metric(
    id="inception_score",
    family="distribution",
    description="How sure and how varied Inception's labels are.",
    higher_is_better=True,
    aliases=("is", "isc"),
    tags=("image",),
    compute=compute,
    parameter="BACKBONE",
    optional=True,
)
