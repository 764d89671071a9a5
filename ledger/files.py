"""File operations, named for what they guarantee."""

import fcntl
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..schemas.errors import InputError


def write_atomically(path: Path, data: bytes, *, mode: int = 0o666) -> None:
    """After a crash the file is whole: either the old one or the new one."""
    temporary = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        create_exclusively(temporary, data, mode=mode)
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)
    sync(path.parent)


def create_exclusively(path: Path, data: bytes, *, mode: int = 0o666) -> None:
    """Never overwrites, and never lets the file exist with a wider mode."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def append_durably(path: Path, data: bytes) -> None:
    with path.open("ab") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def sync(path: Path) -> None:
    """A new name is durable only once its folder is synced too."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def prepare_output(path: Path) -> None:
    """Fails now, rather than after hours of work, if a result cannot be written there."""
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file", hint="name a file")
    if path.is_file() and _is_precious(path):
        raise InputError(f"{path} would be overwritten", hint="name another file")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}", hint="name another") from None
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: its folder is read-only", hint="name another")


def _is_precious(path: Path) -> bool:
    """Results are text, and replace earlier results. A slip must not cost weights or a key."""
    with path.open("rb") as file:
        start = file.read(1 << 20)
    with suppress(ValueError, TypeError, AttributeError, RecursionError):
        document = json.loads(start)
        declarations = "cases" in document and not document.keys() & {"status", "format"}
        if declarations or any(isinstance(v, dict) and "target" in v for v in document.values()):
            return True
    written = (".lock", ".toml", ".py", ".jsonl", ".yaml", ".yml", ".safetensors", ".bin", ".pt")
    return b"\0" in start or b"KEY-----" in start[:64] or path.suffix.lower() in written


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Excludes other holders. The kernel frees the lock if its holder dies."""
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        yield  # A folder that is absent or read-only can still be read.
        return
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
