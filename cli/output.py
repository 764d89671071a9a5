"""The output rules: results on stdout, everything else on stderr, and users' text stays text."""

import math
import re
import sys
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import click
import msgspec

# Escape sequences and direction overrides could repaint a verdict on a terminal.
_CONTROL = re.compile(
    r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


def safe(text: str) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def say(text: str = "", *, colour: str | None = None) -> None:
    click.secho(safe(text), fg=colour)


def tell(text: str, *, colour: str | None = None) -> None:
    click.secho(safe(text), fg=colour, err=True)


def warn(warnings: Iterable[str]) -> None:
    for text in warnings:
        tell(f"warning: {text}", colour="yellow")


def emit(value: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n")
    sys.stdout.buffer.flush()


def jsonable(value: Any) -> Any:
    """A SQL value as JSON can hold it. NaN would otherwise turn into null."""
    if isinstance(value, dict):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, Decimal):
        return float(value)
    return value.hex() if isinstance(value, bytes) else value


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
