"""The matrix: one JSON object from case id to case."""

import json
import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from .decoding import convert, parse_json
from .errors import InputError
from .paths import relative_path
from .records import Record, Text

_CASE_ID = re.compile(r"[a-zA-Z0-9][a-zA-Z0-9_.-]{0,127}")

# Ignoring one of these would skip a check that its author relies on.
_UNSUPPORTED = frozenset(
    """array_contracts asset_sha256 audio_outputs capture_modules capture_rng comparisons
    extra_calls input_json output_arrays parameters projected_tracks requires requires_gpu
    result_outputs resume sequence text_outputs tolerances trace""".split()  # noqa: SIM905
)


class Case(Record, kw_only=True, frozen=True):
    """A recipe for one inference."""

    target: str
    id: str | None = None
    scope: str | None = None
    model_id: str | None = None
    binding_id: str | None = None
    load: dict[str, Any] | None = None
    method: Text = "__call__"
    call: dict[str, Any] = {}  # noqa: RUF012
    seed: Annotated[int, Meta(ge=0, le=2**32 - 1)] = 42
    reseed: bool = False
    deterministic: bool = False
    assets: dict[Text, Text] = {}  # noqa: RUF012
    required_outputs: tuple[Text, ...] = ()
    ignore_outputs: tuple[Text, ...] = ()
    allow_nonfinite: tuple[Text, ...] = ()
    save: bool = False
    export_artifacts: tuple[Text, ...] = ()

    @property
    def module(self) -> str:
        return self.target.partition(":")[0]

    @property
    def recipe(self) -> str:
        """What the case means, unexpanded, as the exact text that is digested and executed.

        Notes and defaults are dropped, and keys and keyword arguments are sorted. Objects inside
        an argument keep their order, which the model can see. `1`, `1.0` and `-0.0` stay distinct.
        """
        recipe = {}
        for field in sorted(msgspec.structs.fields(self), key=lambda field: field.name):
            value = getattr(self, field.name)
            default = {} if field.default_factory is not msgspec.NODEFAULT else field.default
            if field.name not in ("id", "scope") and value != default:
                plain = msgspec.to_builtins(value)
                recipe[field.name] = dict(sorted(plain.items())) if type(value) is dict else plain
        return json.dumps(recipe, ensure_ascii=False, allow_nan=False, separators=(",", ":"))


Matrix = dict[str, Case]


def parse_matrix(data: bytes, where: str) -> Matrix:
    cases = parse_json(data, where)
    if not isinstance(cases, dict) or isinstance(cases.get("target"), str):
        raise InputError(
            f"{where} is not an object from case id to case",
            hint='write it as {"my-case": {"target": "module:name"}}',
        )
    return {name: parse_case(name, case, where) for name, case in cases.items()}


def parse_case(case_id: str, value: object, file: str) -> Case:
    where = f"{file}, case {case_id!r}"
    if not _CASE_ID.fullmatch(case_id):
        raise InputError(
            f"{where}: not a valid id",
            hint="use up to 128 ASCII letters, digits, `_`, `.` and `-`; start with no punctuation",
        )
    if isinstance(value, dict) and (keys := sorted(_UNSUPPORTED & value.keys())):
        raise InputError(
            f"{where}: this version of wfledger cannot run `{keys[0]}`",
            hint="remove the key, and do that work in the target",
        )
    case = convert(value, Case, where)
    if case.id not in (None, case_id):
        raise InputError(f"{where}: `id` is {case.id!r}", hint="make it the case's key, or drop it")
    parts = case.target.split(":")
    if len(parts) != 2 or not all(word.isidentifier() for p in parts for word in p.split(".")):
        raise InputError(
            f"{where}: `target` is {case.target!r}",
            hint="write it as `module:name`, such as `mypackage.model:predict`",
        )
    for name in case.assets:
        if re.search(r"[/}]", name):
            raise InputError(
                f"{where}: the asset name {name!r} has a `/` or `}}`", hint="rename it"
            )
    for pattern in case.export_artifacts:
        relative_path(pattern, f"{where}, `export_artifacts`")
    return case
