"""What users' programs rely on. surface.json has all that was ever released, and only grows.

`make surface` runs the tests, notes the JSON that they see, and adds what is new.
"""

import importlib
import inspect
import json
import os
import pkgutil
import sys
from functools import cache
from pathlib import Path

import click
import duckdb
import msgspec

from wfledger import cli
from wfledger.cli.main import wfledger
from wfledger.ledger.database import create_tables
from wfledger.schemas.host_report import CaseReport, EnvironmentReport, HostReport
from wfledger.schemas.records import Result

FILE = Path(__file__).with_name("surface.json")
MODULES = ("ledger", "verifier", "runners", "evaluation.metrics")


@cache
def released():
    return json.loads(FILE.read_text())


def commands(command=wfledger, path=()):
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), (*path, name))
    else:
        yield " ".join(path), command


def current():
    """Lists of names, by what they are names of."""
    found = {}
    for name, command in commands():
        found[f"wfledger {name}"] = [
            word for option in command.params for word in _spellings(option)
        ]
    with duckdb.connect() as db:
        create_tables(db)
        for (view,) in db.sql("show tables").fetchall():
            found[f"view {view}"] = [
                f"{row[0]} {row[1]}" for row in db.sql(f"describe {view}").fetchall()
            ]
    for module in (importlib.import_module(f"wfledger.{name}") for name in MODULES):
        found[module.__name__] = list(module.__all__)
        for name in module.__all__:
            if inspect.isfunction(function := inspect.unwrap(getattr(module, name))):
                found[f"{module.__name__}.{name}"] = _parameters(function)
    for package in ("ledger", "verifier", "runners", "evaluation"):
        folder = str(Path(cli.__file__).parent.with_name(package))
        for module in pkgutil.walk_packages([folder], f"wfledger.{package}."):
            if not any(part in module.name for part in (".cluster.", ".metrics.")):
                importlib.import_module(module.name)
    for kind in (*_subclasses(Result), HostReport, CaseReport, EnvironmentReport):
        name = f"keys of {kind.__module__.split('.')[1]} {kind.__name__}"
        found.setdefault(name, []).extend(
            field.encode_name for field in msgspec.structs.fields(kind)
        )
    return {name: sorted(set(names)) for name, names in found.items()}


def check_json(arguments, value):
    """Every test that reads a command's JSON holds it to the keys that the command always had."""
    words, rows = [str(word) for word in arguments], value if isinstance(value, list) else [value]
    name = next(
        (n for n in (" ".join(words[:end]) for end in (3, 2, 1)) if f"wfledger {n}" in released()),
        None,
    )
    if name in (None, "sql") or not rows or rows[0].get("status") == "error":
        return
    if notes := os.environ.get("SURFACE_NOTES"):
        with open(notes, "a") as file:
            print(json.dumps([f"--json of {name}", list(rows[0])]), file=file)
    assert rows[0].keys() >= {*released().get(f"--json of {name}", ())}


def _spellings(option):
    if isinstance(option, click.Option):
        yield from (*option.opts, *option.secondary_opts)
        yield from (f"{option.opts[0]} {choice}" for choice in getattr(option.type, "choices", ()))


def _parameters(function):
    listed = enumerate(inspect.signature(function).parameters.values())
    return [
        p.name if p.kind == p.KEYWORD_ONLY else f"{at}: {p.name}"
        for at, p in listed
        if not p.name.startswith("_")
    ]


def _subclasses(kind):
    for subclass in kind.__subclasses__():
        if ".metrics." not in subclass.__module__:
            yield from (subclass, *_subclasses(subclass))


if __name__ == "__main__":
    seen = {}
    for name, keys in map(json.loads, Path(sys.argv[1]).read_text().splitlines()):
        seen[name] = seen.get(name, {*keys}) & {*keys}
    new, old = current() | seen, released()
    rows = (
        f" {json.dumps(name)}: {json.dumps(sorted({*old.get(name, ()), *new.get(name, ())}))}"
        for name in sorted(old | new)
    )
    FILE.write_text("{\n" + ",\n".join(rows) + "\n}\n")
