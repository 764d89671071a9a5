"""The Fréchet distance of a job's features."""

from ..job import Job
from ..libraries import Array
from ..statistics.frechet import frechet_distance

INCEPTION = "inception-v3-compat"


def frechet(job: Job, backbone: str | None, frames: int | None = None) -> float:
    return frechet_of(job, *job.features(backbone, frames=frames))


def frechet_of(job: Job, reference: Array, generated: Array) -> float:
    if (fewest := min(len(reference), len(generated))) <= (width := reference.shape[1]):
        job.warnings.append(
            f"{fewest} samples in {width} dimensions bias the distance: compare only equal counts"
        )
    return frechet_distance(reference, generated)
