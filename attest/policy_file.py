"""Writes and edits `wfledger.toml`, keeping its owner's comments."""

from collections.abc import Collection
from pathlib import Path

from ..ledger.files import write_atomically
from ..schemas.config import ROLES, Config, Role, parse_config, read_config
from ..schemas.decoding import decode_text, read_file
from ..schemas.errors import InputError
from .keys import PublicKey

_HEADER = """\
# Whom `wfledger verify` trusts. It reads the protected branch's copy of this file,
# so have changes to it reviewed: list it in CODEOWNERS.
"""


def render_config(config: Config, name: str, key: PublicKey) -> bytes:
    """A new file that trusts `key` in every role."""
    import tomlkit

    settings = {
        "version": 1,
        "matrix": config.matrix,
        "dependencies": config.dependencies,
        "source_roots": list(config.source_roots),
        "protected_branch": config.protected_branch,
        "evidence_matches": config.evidence_matches,
        "keys": {name: {"public_key": key.text, "roles": list(ROLES)}},
    }
    return (_HEADER + tomlkit.dumps({k: v for k, v in settings.items() if v})).encode()


def add_key(path: Path, name: str, key: PublicKey, roles: Collection[Role]) -> Config:
    """Trusts a new key, or gives more roles to one that is already there."""
    import tomlkit

    known = read_config(path).keys.get(name)
    if not name.strip() or not name.isprintable():
        raise InputError(f"{name!r} cannot name a key", hint="use printable characters")
    if known and known.public_key != key.text:
        raise InputError(f"{path} trusts another key as {name!r}", hint="choose another name")
    original = read_file(path)
    document = tomlkit.parse(decode_text(original, str(path)))
    keys = document.setdefault("keys", tomlkit.table(is_super_table=True))
    merged = [role for role in ROLES if role in roles or (known and role in known.roles)]
    if known:
        keys[name]["roles"] = merged
    else:
        keys[name] = {"public_key": key.text, "roles": merged}
    text = tomlkit.dumps(document)
    data = (text.replace("\n", "\r\n") if b"\r\n" in original else text).encode()
    config = parse_config(data, str(path))
    write_atomically(path.resolve(), data)
    return config
