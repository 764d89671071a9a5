"""`wfledger.toml`: where a project's files are, and whom it trusts."""

import re
from pathlib import Path
from typing import Annotated, Literal, get_args

import msgspec
from msgspec import Meta

from .decoding import check_version, convert, parse_toml, read_file
from .errors import InputError
from .paths import relative_path
from .records import Record, Text, Version, digest

CONFIG_FILE = "wfledger.toml"
LOCK_FILE = "wfledger.lock"

Role = Literal["producer", "approver", "verifier"]
ROLES: tuple[Role, ...] = get_args(Role)

# The one line of base64 in an Ed25519 PEM file, in its only spelling.
_PUBLIC_KEY = re.compile(r"MCowBQYDK2VwAyEA[A-Za-z0-9+/]{42}[AEIMQUYcgkosw048]=")


class TrustedKey(Record, kw_only=True, frozen=True):
    """A key, what it may sign and, if any are listed, the only logs its evidence may be in."""

    public_key: str
    roles: Annotated[tuple[Role, ...], Meta(min_length=1)]
    origins: tuple[Text, ...] = ()


class Layout(Record, kw_only=True, frozen=True):
    """The settings that decide what runs. A change to one selects every case."""

    matrix: str
    dependencies: str | None = None
    models: str | None = None
    source_roots: tuple[str, ...] = (".", "src")


class Policy(Record, kw_only=True, frozen=True):
    """The settings that decide what is believed. A change to one selects no case."""

    protected_branch: Text = "main"
    evidence_matches: Literal["commit", "tree", "fingerprint"] = "commit"
    allow_tolerance: bool = False
    require_tests: bool = False
    test_selection: tuple[Text, ...] = ()
    required_environments: tuple[Text, ...] = ()
    keys: dict[str, TrustedKey] = {}  # noqa: RUF012

    @property
    def sha256(self) -> str:
        return digest(self)


class Config(Policy, kw_only=True, frozen=True):
    """The whole of `wfledger.toml`."""

    version: Version = 1
    matrix: str = "regression/cases.json"
    dependencies: str | None = None
    models: str | None = None
    source_roots: Annotated[tuple[str, ...], Meta(min_length=1)] = (".", "src")

    @property
    def layout(self) -> Layout:
        return Layout(
            matrix=self.matrix,
            dependencies=self.dependencies,
            models=self.models,
            source_roots=self.source_roots,
        )

    @property
    def policy(self) -> Policy:
        return Policy(**{name: getattr(self, name) for name in Policy.__struct_fields__})


def read_config(path: Path) -> Config:
    return parse_config(read_file(path, hint="`wfledger init` writes one"), str(path))


def parse_config(data: bytes, where: str) -> Config:
    value = parse_toml(data, where)
    check_version(value, where)
    if isinstance(value.get("keys"), dict):
        _check_keys(value["keys"], where)
    config = convert(value, Config, where)
    dependencies = config.dependencies
    if dependencies is not None:
        dependencies = relative_path(dependencies, f"{where}, `dependencies`")
    return msgspec.structs.replace(
        config,
        matrix=relative_path(config.matrix, f"{where}, `matrix`"),
        dependencies=dependencies,
        models=config.models and relative_path(config.models, f"{where}, `models`"),
        source_roots=tuple(
            relative_path(root, f"{where}, `source_roots`") for root in config.source_roots
        ),
    )


def _check_keys(tables: dict[str, object], file: str) -> None:
    names: dict[str, str] = {}
    for name, table in tables.items():
        where = f"{file}, key {name!r}"
        if isinstance(table, dict) and (misplaced := table.keys() & Config.__struct_fields__):
            raise InputError(
                f"{where}: `{min(misplaced)}` is a setting of the whole file",
                hint="move it above the first [keys.…] table",
            )
        key = convert(table, TrustedKey, where)
        if not _PUBLIC_KEY.fullmatch(key.public_key):
            raise InputError(
                f"{where}: `public_key` is not an Ed25519 public key",
                hint="use the middle line of its .pub file",
            )
        if (first := names.setdefault(key.public_key, name)) != name:
            raise InputError(
                f"{where} is the same key as {first!r}", hint="list it once, with all its roles"
            )
