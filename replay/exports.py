"""The files that a run wrote and that its case asks to keep."""

import os
from collections.abc import Iterable
from pathlib import Path

from ..ledger.hashing import printable
from ..schemas.errors import InputError


def find_exports(folder: Path, saved: Iterable[str], patterns: Iterable[str]) -> dict[str, Path]:
    """By their path in the run's folder."""
    paths = [Path(path) for path in saved]
    for pattern in patterns:
        if not (found := list(folder.glob(pattern))):
            raise InputError(
                f"`export_artifacts`: no file matches {pattern!r}",
                hint="have the target write it under ${OUTPUT_DIR}",
            )
        paths += found
    exports = {}
    for path in sorted(paths):
        name = printable(os.path.relpath(path, folder))
        if not path.is_relative_to(folder) or path.resolve() != path or not path.is_file():
            raise InputError(
                f"the export {name} is not a regular file in the run's folder",
                hint="write it under ${OUTPUT_DIR}, and not as a link",
            )
        if not path.stat().st_size:
            raise InputError(f"the export {name} is empty", hint="close it before returning")
        exports[name] = path
    return exports
