"""init, key and trust."""

from pathlib import Path

import click

from ..attest.keys import PublicKey, create_key, load_public_key, public_path
from ..attest.policy_file import add_key
from ..ledger.git import Git
from ..schemas.config import CONFIG_FILE, ROLES, Config, Role, read_config
from . import options
from .output import emit, say, warn

_EXAMPLE = """\
  {"first-case": {
    "target": "mypackage.model:Model",
    "assets": {"weights": "weights/"},
    "load": {"path": "${ASSET:weights}"},
    "call": {"prompt": "hello"}
  }}"""


@click.command("init")
@click.option("--matrix", metavar="FILE", help="The cases. [default: regression/cases.json]")
@click.option(
    "--dependencies", metavar="FILE", help="Declarations of which paths affect which cases."
)
@options.key
@options.as_json
def init_command(
    matrix: str | None, dependencies: str | None, key: str | None, as_json: bool
) -> None:
    """Set up this repository, and a key if you have none."""
    from ..runners.initialising import init

    done = init(matrix, dependencies, key)
    warn(done.warnings)
    if as_json:
        emit(done)
        return
    for verb, paths in (("created", done.created), ("kept", done.kept)):
        for path in paths:
            say(f"{verb} {path}")
    say()
    if not done.has_cases:
        say(f"Write a case in {done.matrix}, like this one:")
        click.echo(_EXAMPLE)
    say('Commit these files, then run: wfledger accept --reason "first references"')


@click.group("key")
def key_command() -> None:
    """Make signing keys."""


@key_command.command("new")
@click.argument("file", type=click.Path(path_type=Path))
@options.as_json
def key_new(file: Path, as_json: bool) -> None:
    """Make an Ed25519 key in FILE, and its public half in FILE.pub."""
    public = create_key(file).public
    if as_json:
        emit({"key": str(file), "public_key_file": str(public_path(file)), **_describe(public)})
    else:
        say(f"created {file} and {public_path(file)} ({public.fingerprint})")


@click.group("trust")
def trust_command() -> None:
    """Show and edit whose signatures count."""


@trust_command.command("add")
@click.argument("name")
@click.argument("file", type=click.Path(path_type=Path), metavar="FILE.pub")
@click.argument("more", nargs=-1, type=click.Choice(ROLES, case_sensitive=False), metavar="")
@click.option(
    "--role",
    "roles",
    multiple=True,
    required=True,
    type=click.Choice(ROLES, case_sensitive=False),
    help="A producer signs evidence, an approver references, a verifier receipts. One or more.",
)
@options.as_json
def trust_add(name: str, file: Path, more: tuple[Role], roles: tuple[Role], as_json: bool) -> None:
    """Trust a key, from when the change reaches the protected branch."""
    config = add_key(Git().root / CONFIG_FILE, name, load_public_key(file), roles + more)
    if as_json:
        emit(_keys(config))
    else:
        say(
            f"{name} is trusted as {', '.join(config.keys[name].roles)} "
            f"once {CONFIG_FILE} is on {config.protected_branch}"
        )


@trust_command.command("list")
@options.as_json
def trust_list(as_json: bool) -> None:
    """List the keys in the work tree's wfledger.toml."""
    config = read_config(Git().root / CONFIG_FILE)
    if as_json:
        emit(_keys(config))
        return
    for name, key in config.keys.items():
        say(f"{name}  {','.join(key.roles)}  {PublicKey.from_text(key.public_key).fingerprint}")


def _describe(key: PublicKey) -> dict[str, str]:
    return {"public_key": key.text, "fingerprint": key.fingerprint}


def _keys(config: Config) -> dict[str, object]:
    return {
        "keys": [
            {"name": name, "roles": key.roles, **_describe(PublicKey.from_text(key.public_key))}
            for name, key in config.keys.items()
        ]
    }
