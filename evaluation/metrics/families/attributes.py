"""What SaD and PaD share."""

from ....schemas.errors import InputError
from ..inputs.documents import as_texts, read_texts
from ..job import SIDES, Job
from ..statistics import attributes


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
