"""The fields of a catalog's YAML that wfledger acts on. WorldFoundry's many others pass through."""

import math
from typing import Any

import msgspec

from .decoding import MAX_DEPTH
from .errors import InputError

Words = list[str] | str | None

MAX_VALUES = 1_000_000


class MetricSpec(msgspec.Struct, frozen=True):
    """`range` has the lowest and the highest value that the metric can take."""

    id: str
    name: str | None = None
    leaderboard_key: str | None = None
    raw_metric_name: str | None = None
    higher_is_better: bool | None = None
    primary: bool = False
    range: tuple[float, float] | None = None


class Runner(msgspec.Struct, frozen=True):
    """`results` is the file that `run_command` writes, and `importer` the plug-in that reads it."""

    run_command: list[str | int | float] | str | None = None
    required_env: Words = None
    results: str | None = None
    importer: str | None = None
    expected_artifacts: list[Any] | None = None
    verification_status: str | None = None


class Integration(msgspec.Struct, frozen=True):
    status: str | None = None


class Named(msgspec.Struct, frozen=True):
    """A benchmark, a model or a variant."""

    id: str | None = None
    name: str | None = None
    aliases: Words = None
    integration: Integration | str | None = None
    integration_status: str | None = None
    blockers: list[Any] | str | None = None


class Benchmark(Named, frozen=True):
    benchmark_id: str | None = None
    benchmark_kind: Words = None
    metrics: list[MetricSpec | str] | None = None
    runner: Runner | None = None


class Model(Named, frozen=True):
    model_id: str | None = None
    output_artifacts: list[Any] | str | None = None
    variants: list[dict[str, Any]] | None = None


class RequiredPath(msgspec.Struct, frozen=True):
    path: str
    id: str | None = None
    required: bool = True


class RuntimeProfile(msgspec.Struct, frozen=True):
    id: str | None = None
    benchmark_ids: Words = None
    environment_id: str | None = None
    python_path: str | None = None
    pythonpath_roots: Words = None
    required_env: Words = None
    required_imports: Words = None
    required_packages: Words = None
    required_paths: list[RequiredPath | str] | None = None
    requires_cuda_visibility: bool = False


def words(value: list[Any] | str | None) -> list[str]:
    return [value] if isinstance(value, str) else [str(item) for item in value or ()]


def plain(document: object, where: str) -> Any:
    """YAML as JSON can hold it. Anchors may repeat a part without end, so values are counted."""
    left = MAX_VALUES

    def visit(value: object, depth: int) -> Any:
        nonlocal left
        if (left := left - 1) < 0 or depth > MAX_DEPTH:
            raise InputError(
                f"{where} expands past {MAX_VALUES:,} values or {MAX_DEPTH} levels",
                hint="use fewer anchors",
            )
        if isinstance(value, dict):
            return {str(key): visit(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [visit(item, depth + 1) for item in value]
        ordinary = value is None or isinstance(value, str | int)
        return (
            value if ordinary or (isinstance(value, float) and math.isfinite(value)) else str(value)
        )

    return visit(document, 0)
