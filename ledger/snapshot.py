"""A commit's files on disk, made from git objects alone."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from ..schemas.errors import InputError
from ..schemas.manifest import File
from ..schemas.paths import is_bytecode
from .git import EXECUTABLE, SUBMODULE, SYMLINK, Commit

_Stamp = tuple[int, int, int, int]


class Snapshot:
    """Shared by the runs of one replay, and put back as it was after each."""

    def __init__(self, commit: Commit, root: Path) -> None:
        self.commit = commit
        self.root = root
        self._paths = {
            os.fsdecode(blob.raw_path): path
            for path, blob in commit.files.items()
            if not is_bytecode(path)
        }
        self._build()

    def tracked(self, relative: str) -> str | None:
        """The tree's name for a regular file of the snapshot."""
        path = self._paths.get(relative)
        regular = path is not None and self.commit.files[path].mode not in (SUBMODULE, SYMLINK)
        return path if regular else None

    def restore(self) -> list[str]:
        """Removes what a run added. Returns the committed files that it changed or removed."""
        found = dict(self._survey(""))
        changed = [name for name, stamp in self._stamps.items() if found.get(name, ()) != stamp]
        if changed:
            shutil.rmtree(self.root, ignore_errors=True)
            self._build()
        else:
            for name in sorted(found.keys() - self._stamps.keys(), reverse=True):
                (os.rmdir if found[name] is None else os.unlink)(self.root / name)
        return sorted(self._paths[name] for name in changed if name in self._paths)

    def _build(self) -> None:
        self.root.mkdir()
        blobs = {name: self.commit.files[path] for name, path in self._paths.items()}
        regular = [name for name in blobs if self.tracked(name)]
        try:
            for name, blob in blobs.items():
                path = self.root / name
                (path if blob.mode == SUBMODULE else path.parent).mkdir(parents=True, exist_ok=True)
            stream = self.commit.git.stream(blobs[name].oid for name in regular)
            for name, (_, size, pipe) in zip(regular, stream, strict=True):
                with (self.root / name).open("xb") as file:
                    file.writelines(_chunks(pipe, size))
                if blobs[name].mode == EXECUTABLE:
                    (self.root / name).chmod(0o755)
            # Links come last, so that nothing is ever written through one.
            for name, blob in blobs.items():
                if blob.mode == SYMLINK:
                    target = self.commit.git.read([blob.oid])[blob.oid]
                    os.symlink(os.fsdecode(target), self.root / name)
        except FileExistsError as error:
            raise InputError(
                f"two paths of commit {self.commit.id[:12]} collide at {error.filename}",
                hint="rename one, or point TMPDIR at a case-sensitive disk",
            ) from None
        for name in regular:
            # An old mtime makes any write show, however coarse the clock.
            os.utime(self.root / name, (10**9, 10**9))
        self._stamps = dict(self._survey(""))

    def _survey(self, folder: str) -> Iterator[tuple[str, _Stamp | None]]:
        if not os.path.isdir(self.root / folder):
            return
        with os.scandir(self.root / folder) as listing:
            entries = list(listing)
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield folder + entry.name, None
                yield from self._survey(f"{folder}{entry.name}/")
            else:
                info = entry.stat(follow_symlinks=False)
                yield (
                    folder + entry.name,
                    (info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns),
                )


def describe_files(commit: Commit, paths: Iterable[str]) -> dict[str, File]:
    """The digests of those of `paths` that are regular files of the commit."""
    blobs = {path: commit.files[path] for path in paths if path in commit.files}
    regular = [path for path, blob in blobs.items() if blob.mode not in (SUBMODULE, SYMLINK)]
    files = {}
    stream = commit.git.stream(blobs[path].oid for path in regular)
    for path, (_, size, pipe) in zip(regular, stream, strict=True):
        state = hashlib.sha256()
        for chunk in _chunks(pipe, size):
            state.update(chunk)
        files[path] = File(name=path, sha256=state.hexdigest(), size=size)
    return files


def _chunks(pipe: IO[bytes], size: int) -> Iterator[bytes]:
    while size and (chunk := pipe.read(min(size, 1 << 20))):
        size -= len(chunk)
        yield chunk
