"""The output rules: results on stdout, everything else on stderr, and users' text stays text."""

import math
import re
import sys
from collections.abc import Iterable, Sequence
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
    click.secho(_line(text), fg=colour)


def tell(text: str, *, colour: str | None = None) -> None:
    click.secho(_line(text), fg=colour, err=True)


def warn(warnings: Iterable[str]) -> None:
    for text in warnings:
        tell(f"warning: {text}", colour="yellow")


def emit(value: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n")
    sys.stdout.buffer.flush()


def show_check(result: object, problems: Sequence[str], if_valid: str, as_json: bool) -> int:
    """Returns the exit code."""
    if as_json:
        emit(result)
    else:
        for problem in problems:
            say(problem)
        say("rejected" if problems else f"valid: {if_valid}", colour="red" if problems else "green")
    return int(bool(problems))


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


def _line(text: str) -> str:
    """A GitHub runner obeys `::name::` at the start of a line, and `##[name]` anywhere."""
    return re.sub(r"^(\s*):(?=:)", r"\1\\x3a", safe(text)).replace("##[", "#\\x23[")
