"""What several built-in metrics share."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from ...schemas.errors import InputError
from .inputs.arrays import as_path
from .inputs.boxes import Layout, read_layouts
from .inputs.documents import as_texts, read_json, read_texts
from .inputs.pairing import unequal_lengths
from .job import SIDES, Job
from .libraries import Array
from .statistics import attributes, kernels
from .statistics.frechet import frechet_distance

INCEPTION = "inception-v3-compat"


def frechet(job: Job, backbone: str | None, frames: int | None = None) -> float:
    return frechet_of(job, *job.features(backbone, frames=frames))


def frechet_of(job: Job, reference: Array, generated: Array) -> float:
    if (fewest := min(len(reference), len(generated))) <= (width := reference.shape[1]):
        job.warnings.append(
            f"{fewest} samples in {width} dimensions bias the distance: compare only equal counts"
        )
    return frechet_distance(reference, generated)


def over_pairs(
    job: Job, data_range: float | None, least: int, score: Callable[[Array, Array, float], Any]
) -> float:
    """The mean score of the pairs, whose sides must have `least` pixels."""
    scores: list[float] = []
    for first, second, span in job.pairs(data_range):
        if (side := min(first.shape[:2])) < least:
            raise InputError(
                f"pair {len(scores)} has a side of {side} pixels; {job.metric_id} takes {least}",
                hint="give larger images",
            )
        scores.append(float(score(first.astype(np.float64), second.astype(np.float64), span)))
    return job.mean(scores)


def paired_cosines(job: Job, backbone: str) -> Array:
    # In memory, a matrix is a grey image here, as it is for the other pairs.
    given = [job.precomputed(side) for side in SIDES if as_path(job.source(side))]
    if len(given) == 2 and given[0] is not None and given[1] is not None:
        job.substitute = "features"
        if given[0].shape != given[1].shape:
            raise InputError(
                f"the features have the shapes {given[0].shape} and {given[1].shape}",
                hint="give one generated row for each reference row",
            )
        first, second = given[0], given[1]
    else:
        items = job.paired_items()
        model = job.backbone(backbone, "images")
        rows = [job.embed(side, some, model) for side, some in zip(SIDES, items, strict=True)]
        for one, other, a, b in zip(*items, *rows, strict=True):
            if len(a) != len(b):
                raise unequal_lengths(one, other)
        first, second = (model.select(np.concatenate(some), False) for some in rows)
    return np.asarray((kernels.unit(first) * kernels.unit(second)).sum(axis=1).clip(-1, 1))


def attribute_divergence(job: Job, names: object, together: int, points: int) -> float:
    """From images and the attributes' names, or from strengths, a column an attribute."""
    job.uses("scipy")
    given = [job.precomputed(side) is not None for side in SIDES]
    if any(given) != all(given) or all(given) == (names is not None):
        raise InputError(
            f"{job.metric_id} takes images with `attributes`, or strengths without",
            hint="for images, add `--set attributes=FILE`, with one attribute a line",
        )
    if all(given):
        sets = job.features(None)
    else:
        texts = as_texts(*read_texts(names, "`attributes`"))
        if len(set(texts)) < max(len(texts), together + 1):
            raise InputError(
                "the attributes are too few, or one is repeated",
                hint=f"give {together + 1} or more, each once",
            )
        job.note_value("attributes", texts, len(texts))
        model = job.backbone("clip-vit-b-32", "similarity")
        images, embedded = job.features(None), model.loaded.texts(texts)
        sets = [attributes.strengths(rows, images[0].mean(axis=0), embedded) for rows in images]
    return job.mean(attributes.divergences(sets[0], sets[1], together, points))


def layouts(job: Job) -> list[tuple[Layout, Layout]]:
    found = read_layouts(*map(job.source, SIDES))
    for side, named in zip(SIDES, found, strict=True):
        job.note_value(side, named, len(named))
    return [(truth, found[1][name]) for name, truth in found[0].items()]


def imported(job: Job, lowest: float) -> float:
    """The mean of OpenS2V's results, {video: {metric: score}}, whatever mean the file states."""
    key = job.metric_id
    value, where = read_json(job.source("generated"), "the results")
    value = value.get("videos", value) if isinstance(value, Mapping) else value
    hint = f'write {{"video": {{"{key}": 0.5}}}}, with scores from {lowest:g} to 1'
    if not isinstance(value, Mapping) or not value:
        raise InputError(f"{where} has no videos", hint=hint)
    scores = {}
    for video, entry in value.items():
        score = entry.get(key) if isinstance(entry, Mapping) else None
        if isinstance(score, bool) or not isinstance(score, Real):
            raise InputError(f"{where}, `{video}`: there is no number `{key}`", hint=hint)
        if not (score <= 1 and not score < lowest):
            raise InputError(f"{where}, `{video}`: `{key}` is {score!s:.40}", hint=hint)
        scores[str(video)] = float(score)
    job.note_value("generated", scores, len(scores))
    job.note_value("videos", sorted(scores), len(scores))
    job.settings["imported"] = True
    return job.mean(list(scores.values()))
