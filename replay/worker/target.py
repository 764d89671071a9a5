"""Builds a case's target and calls it."""

import importlib
import os
from pathlib import Path
from typing import Any

from . import CaseError
from .capture import Capture
from .seeding import Seeder


def execute(case: dict[str, Any], capture: Capture, output_dir: Path) -> list[str]:
    """Returns the files that `save` wrote."""
    seeder = Seeder(case.get("seed", 42), case.get("deterministic", False))
    seeder.seed()
    model = _build(case["target"], case.get("load"))
    if case.get("reseed"):
        seeder.seed()
    result = _member(model, case.get("method", "__call__"), "`method`")(**case.get("call", {}))
    capture.add("result", result)
    return _save(result, output_dir / "export") if case.get("save") else []


def _build(target: str, load: dict[str, Any] | None) -> Any:
    module, _, name = target.partition(":")
    found = _member(importlib.import_module(module), name, "`target`")
    if isinstance(found, type):
        return getattr(found, "from_pretrained", found)(**(load or {}))
    return found if load is None else found(**load)


def _member(owner: Any, dotted: str, key: str) -> Any:
    for name in dotted.split("."):
        if not hasattr(owner, name):
            label = getattr(owner, "__name__", type(owner).__name__)
            raise CaseError(f"{label} has no `{name}`; correct the case's {key}")
        owner = getattr(owner, name)
    return owner


def _save(result: Any, folder: Path) -> list[str]:
    written = _member(result, "save", "`save`")(str(folder))
    if not isinstance(written, list | tuple) or not written:
        raise CaseError("the result's save() must return a list of the files that it wrote")
    return [os.path.abspath(path) for path in written]
