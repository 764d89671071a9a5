"""What the worker says when it ends."""

import json
from pathlib import Path

import msgspec

from ..schemas.manifest import Environment
from ..schemas.records import Count


class RawOutput(msgspec.Struct, frozen=True):
    """Its bytes are in the file that is named after its position in the list."""

    name: str
    dtype: str
    shape: tuple[Count, ...]


class Report(msgspec.Struct, frozen=True):
    facts: dict[str, str]
    packages: dict[str, str]
    installed: dict[str, str]
    # The direct_url.json of each loaded distribution that has one.
    origins: dict[str, str]
    prefixes: list[str]
    modules: dict[str, str]
    opened: list[str]
    error: str | None = None
    outputs: tuple[RawOutput, ...] = ()
    exports: tuple[str, ...] = ()

    @property
    def environment(self) -> Environment:
        return Environment(facts=self.facts, packages=self.packages)


def read_report(path: Path) -> Report | None:
    try:
        # Not msgspec's parser, which refuses the escapes that stand for undecodable file names.
        return msgspec.convert(json.loads(path.read_bytes()), Report)
    except (OSError, ValueError):
        return None
