"""Pairs of layouts."""

from ..inputs.boxes import Layout, read_layouts
from ..job import SIDES, Job


def layouts(job: Job) -> list[tuple[Layout, Layout]]:
    found = read_layouts(*map(job.source, SIDES))
    for side, named in zip(SIDES, found, strict=True):
        job.note_value(side, named, len(named))
    return [(truth, found[1][name]) for name, truth in found[0].items()]
