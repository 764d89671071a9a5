"""What every scorecard has, and the folder that it is written into."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ..ledger.hashing import Hasher, hash_file, printable
from ..schemas.errors import InputError
from ..schemas.manifest import File
from .recording import as_one

SCORECARD = "scorecard.json"
OURS = "wfledger"


class Input(NamedTuple):
    """`path` is where it was, so that it can be hashed again."""

    file: File
    path: Path | None = None


def hash_input(name: str, path: Path, hasher: Hasher | None = None) -> Input:
    files = (hasher or Hasher(cache=True)).hash(path, name)
    return Input(as_one(name, files) if path.is_dir() else files[0], Path(os.path.abspath(path)))


def provenance(
    evaluation_id: str, inputs: Iterable[Input], folder: Path, names: Iterable[str]
) -> dict[str, Any]:
    """Our own key of a scorecard: what it was computed from, and the files beside it."""
    return {
        "version": 1,
        "evaluation_id": evaluation_id,
        "inputs": [
            {"name": file.name, "sha256": file.sha256, "path": path and printable(str(path))}
            for file, path in inputs
        ],
        "files": {name: hash_file(folder / name) for name in names if (folder / name).is_file()},
    }


def eligibility(problems: Sequence[str], why_not_leaderboard: str) -> dict[str, Any]:
    """Only a benchmark's owners can admit a score to their leaderboard, so ours never claim it."""
    reasons = [*problems, why_not_leaderboard]
    return {
        "score_valid": not problems,
        "leaderboard_valid": False,
        "leaderboard_eligible": False,
        "reasons": reasons,
        "blocking_reasons": reasons,
        "evidence_gate": {"present": False, "required": "official_full_suite"},
    }


def claim_folder(
    folder: Path, names: Iterable[str], marks: Iterable[str], inputs: Iterable[Path | None] = ()
) -> None:
    """Earlier results may be replaced. An input, or a file of anyone else's, may not."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file", hint="give --output-dir a folder")
    taken = [folder / name for name in names if os.path.lexists(folder / name)]
    for given in filter(None, inputs):
        if any(given.resolve().is_relative_to(path.resolve()) for path in taken):
            raise InputError(f"{given} would be overwritten", hint="name another --output-dir")
    if taken and not any((folder / mark).exists() for mark in marks):
        raise InputError(f"{taken[0]} would be overwritten", hint="name another --output-dir")
    folder.mkdir(parents=True, exist_ok=True)


@contextmanager
def staged(folder: Path, last: str) -> Iterator[Path]:
    """Files reach `folder` only if all are written, and the one named `last` after the others."""
    with tempfile.TemporaryDirectory(dir=folder, prefix=".wfledger-") as scratch:
        yield (stage := Path(scratch))
        for path in sorted(
            (p for p in stage.rglob("*") if p.is_file()), key=lambda p: p.name == last
        ):
            (target := folder / path.relative_to(stage)).parent.mkdir(parents=True, exist_ok=True)
            path.replace(target)


def markdown(title: str, facts: Mapping[str, object], *tables: Sequence[Sequence[object]]) -> bytes:
    """Each table's first row is its heading. One that has no other is left out."""
    lines = [f"# {title}", "", *(f"- {name}: {_text(value)}" for name, value in facts.items())]
    for heading, *rows in (table for table in tables if len(table) > 1):
        lines += ["", f"| {' | '.join(map(str, heading))} |", "|---" * len(heading) + "|"]
        lines += (f"| {' | '.join(map(_text, row))} |" for row in rows)
    return "\n".join([*lines, ""]).encode()


def _text(value: object) -> str:
    text = f"{value:.6g}" if isinstance(value, float) else "none" if value is None else str(value)
    marks = r"[\\`*\[\]<>|&~$@]|:(?=//)|(?<=www)\.|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(marks, r"\\\g<0>", " ".join(text.split()))
