"""Numbers that the results already hold."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from ....schemas.errors import some
from ..registry import Metric
from ..samples import FAMILY, Sample, SampleError


def compute(sample: Sample, name: str | None) -> dict[str, float]:
    numbers: dict[str, float] = {}
    for key, value in _fields(sample.row, everything=name is not None):
        number = _number(key, value, name is not None) if name in (None, key) else None
        if number is not None and numbers.setdefault(key, number) != number:
            raise SampleError(f"`{key}` is given twice, with different values")
    if not numbers:
        held = some(sorted({key for key, _ in _fields(sample.row, everything=False)}))
        wanted = f"no number `{name}`" if name else "no numbers"
        raise SampleError(f"it has {wanted}" + (f", only {held}" if held and name else ""))
    return numbers


def _fields(row: Mapping[str, Any], *, everything: bool) -> Iterator[tuple[str, Any]]:
    """Loose fields, such as a seed, count only when they are asked for by name."""
    metadata = _table(row, "metadata")
    extra = _table(metadata, "extra")
    for holder in (row, metadata, extra):
        yield from _table(holder, "metrics").items()
        yield from _table(holder, "scores").items()
    yield from extra.items()
    yield from ((f"timing:{key}", value) for key, value in _table(row, "timings").items())
    if everything:
        yield from metadata.items()
        yield from row.items()


def _table(holder: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    return found if isinstance(found := holder.get(key), dict) else {}


def _number(key: str, value: object, named: bool) -> float | None:
    if not isinstance(value, int | float) and not (named and isinstance(value, str)):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise SampleError(f"`{key}` is {str(value)[:40]}, not a finite number")
    return number


METRIC = Metric(
    id="numeric",
    family=FAMILY,
    description="Every number under a row's `metrics` and `scores`, or the named one.",
    higher_is_better=None,
    tags=("fields",),
    compute=compute,
    parameter="NAME",
    optional=True,
)
