"""Which objects the logs refer to, and which of those were pruned on purpose."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from ..schemas.entries import Entry, FilesPart, OutputsPart, Pruned, Run
from ..schemas.manifest import File, Output

Listed = dict[tuple[type[FilesPart | OutputsPart], str | None], tuple[File | Output, ...]]


class Use(NamedTuple):
    """An object's last use in one log."""

    digest: str
    size: int | None
    what: str
    origin: str
    pruned: bool


def object_uses(logs: Mapping[str, Iterable[tuple[int, Entry]]]) -> list[Use]:
    last: dict[tuple[str, str], tuple[int, int | None, str]] = {}
    prunings: list[Pruned] = []
    for origin, entries in logs.items():
        lists: Listed = {}
        # Many runs share their lists, so only the last of those is opened.
        runs: dict[object, tuple[int, Run]] = {}
        for position, entry in entries:
            if isinstance(entry, FilesPart | OutputsPart):
                lists[type(entry), entry.root] = entry.value
            elif isinstance(entry, Pruned):
                prunings.append(entry)
            elif isinstance(entry, Run):
                key = (entry.log, entry.details, entry.sources, entry.exports, entry.outputs)
                runs[key] = (position, entry)
        for position, run in sorted(runs.values(), key=lambda pair: pair[0]):
            for digest, size, what in objects_of(run, lists):
                last[origin, digest] = (position, size, f"{what} of run {run.run_id}")
    upto: dict[tuple[str, str], int] = {}
    for pruning in prunings:
        for origin, size in pruning.sizes.items():
            upto |= {(origin, d): max(size, upto.get((origin, d), 0)) for d in pruning.objects}
    return [
        Use(digest, size, what, origin, position < upto.get((origin, digest), 0))
        for (origin, digest), (position, size, what) in last.items()
    ]


def objects_of(run: Run, lists: Listed) -> Iterator[tuple[str, int | None, str]]:
    """Each one's digest, its size if that is recorded, and what it is to the run."""
    for role, stored in (("the log", run.log), ("the details", run.details)):
        if stored:
            yield stored, None, role
    for role, kind, root in (
        ("source", FilesPart, run.sources),
        ("export", FilesPart, run.exports),
        ("output", OutputsPart, run.outputs),
    ):
        for item in lists.get((kind, root), ()):
            yield item.sha256, item.size, f"{role} {item.name}"
