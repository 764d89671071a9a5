"""SHA-256 of files and folders, as `sha256sum` would give it."""

import hashlib
import os
import stat
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..schemas.errors import InputError
from ..schemas.manifest import File, by_name
from .cache import load_cached, save_cached

# Tools rewrite these folders while the weights beside them stay the same.
SKIPPED = frozenset({".cache", ".git", "__pycache__"})
_CACHE = "hashes-v1"
_CHUNK = 1 << 20
# A file this young can be written again without its times moving.
_SETTLED_NS = 2_000_000_000

_Stamp = tuple[int, int, int, int, int]
_Known = dict[str, tuple[_Stamp, str]]


def hash_file(path: str | Path) -> str:
    state = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(_CHUNK):
            state.update(chunk)
    return state.hexdigest()


def printable(name: str) -> str:
    """A file name that JSON can hold, even if it is not UTF-8."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


class Hasher:
    """Remembers digests by device, inode, size, mtime and ctime; with `cache`, across processes."""

    def __init__(self, *, cache: bool) -> None:
        self._cache = cache
        self._known: dict[str, _Known] = {}

    def hash(self, path: Path, name: str, *, lasting: bool = True) -> tuple[File, ...]:
        """A file as `name`, or each file of a folder as `name/<relative path>`.

        A path that is not `lasting` is remembered by this process alone.
        """
        top = os.path.abspath(path)
        if top not in self._known:
            self._known[top] = (load_cached(_CACHE, top, _Known) if self._cache else None) or {}
        known = self._known[top]
        settled = time.time_ns() - _SETTLED_NS
        try:
            found = dict(_walk(str(path), "", ()))
            stale = [key for key in found if key not in known or known[key][0] != found[key]]
            digests = _hash_all({f"{path}{key}": found[key][2] for key in stale})
        except OSError as error:
            raise InputError(
                f"cannot read {printable(str(error.filename or path))}: {error.strerror}",
                hint="check the path and its permissions",
            ) from None
        if not found:
            raise InputError(f"the folder {path} has no files", hint="check the path")
        current = {
            key: (stamp, digests.get(f"{path}{key}") or known[key][1])
            for key, stamp in found.items()
        }
        self._known[top] = {k: v for k, v in current.items() if max(v[0][3:]) < settled}
        if self._cache and lasting and self._known[top] != known:
            save_cached(_CACHE, top, self._known[top])
        files = by_name(
            File(name=printable(name + key), sha256=digest, size=stamp[2])
            for key, (stamp, digest) in current.items()
        )
        if len({file.name for file in files}) != len(files):
            raise InputError(f"two names under {path} print alike", hint="rename one in UTF-8")
        return files


def hash_paths(paths: Iterable[str | Path], *, cache: bool = True) -> dict[str, str]:
    """The SHA-256 of every file at or under `paths`, as a replay hashes assets."""
    hasher = Hasher(cache=cache)
    return {
        file.name.removeprefix("./"): file.sha256
        for path in map(Path, paths)
        for file in hasher.hash(path, str(path))
    }


def _walk(
    path: str, key: str, parents: tuple[tuple[int, int], ...]
) -> Iterator[tuple[str, _Stamp]]:
    # Links are followed: a hub snapshot is a folder of them.
    try:
        info = os.stat(path)
    except FileNotFoundError:
        if os.path.islink(path):
            raise InputError(
                f"{printable(path)} is a link to {printable(os.readlink(path))}, which is missing",
                hint="restore its target or remove the link",
            ) from None
        raise
    if stat.S_ISREG(info.st_mode):
        yield key, (info.st_dev, info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns)
    elif not stat.S_ISDIR(info.st_mode):
        raise InputError(f"{printable(path)} is not a regular file", hint="move it elsewhere")
    elif (folder := (info.st_dev, info.st_ino)) in parents or len(parents) > 200:
        raise InputError(
            f"{printable(path)} links back to a folder above it, or is over 200 folders deep",
            hint="remove the link",
        )
    else:
        for name in os.listdir(path):
            if name not in SKIPPED:
                yield from _walk(f"{path}/{name}", f"{key}/{name}", (*parents, folder))


def _hash_all(sizes: dict[str, int]) -> dict[str, str]:
    # Threads pay only for large files, where hashlib lets go of the interpreter's lock.
    digests = {path: hash_file(path) for path, size in sizes.items() if size < _CHUNK}
    large = sorted(sizes.keys() - digests.keys(), key=sizes.__getitem__, reverse=True)
    if large:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(min(16, os.cpu_count() or 1)) as pool:
            digests.update(zip(large, pool.map(hash_file, large), strict=True))
    return digests
