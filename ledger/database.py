"""`ledger.duckdb`: the whole log again, for SQL. It follows the journal and never blocks it.

Never open the file by other means while this process has it connected: closing any descriptor of
it drops DuckDB's lock.
"""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from ..schemas.decoding import check_version
from ..schemas.errors import LedgerError
from . import merkle
from .checkpoint import Checkpoint, SignedCheckpoint
from .files import sync
from .journal import Journal, damaged

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

Heads = Iterable[tuple[Checkpoint, SignedCheckpoint]]

SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "storage_compatibility_version": "v1.0.0",  # So that older clients can open it.
}

_BATCH_BYTES = 16 << 20


class BusyError(LedgerError):
    """Another process has the file open."""


class UnreadableError(LedgerError):
    """The file is not a ledger's database."""


class _Kind(msgspec.Struct):
    kind: str


@contextmanager
def connect(path: Path, *, read_only: bool) -> Iterator["Connection"]:
    """A connection that can reach no other file, Python variable or extension."""
    import duckdb

    try:
        with duckdb.connect(path.absolute(), read_only=read_only, config=SETTINGS) as db:
            lock_down(db)
            yield db
    except duckdb.Error as error:
        if "lock" in str(error).lower().split() or isinstance(error, duckdb.ConnectionException):
            raise BusyError(f"{path} is open in another program", hint="close it") from None
        raise UnreadableError(
            f"{path} cannot be used: {str(error).splitlines()[0]}",
            hint="run `wfledger fsck --repair`",
        ) from None


def lock_down(db: "Connection") -> None:
    db.execute("set enable_progress_bar = false")
    db.execute("set enable_external_access = false")
    db.execute("set lock_configuration = true")


def stored_head(db: "Connection", where: str) -> Checkpoint | None:
    """How far the database has followed the journal."""
    for (version,) in db.execute("select version from private.format").fetchall():
        check_version({"version": version}, where)
    rows = db.execute("select origin, size, unhex(root) from private.logs").fetchall()
    return Checkpoint(*rows[0]) if len(rows) == 1 and None not in rows[0] else None


def create_tables(db: "Connection") -> None:
    db.execute(_script("schema.sql"))


def load(
    db: "Connection", head: Checkpoint, entries: Iterable[tuple[int, bytes]], heads: Heads
) -> None:
    """Adds the entries and checkpoints that lead up to `head`, all or none."""
    db.begin()
    # One JSON parameter is hundreds of times faster than a statement a row.
    for batch in _batches(entries):
        db.execute(
            """create or replace temporary table batch as
            select ? as origin, cast(v[1] as bigint) as log_index, v[2] as kind, v[3] as leaf_hash,
                v[4] as body
            from (select unnest(from_json(?, '[["varchar"]]')) as v)""",
            [head.origin, msgspec.json.encode(batch).decode()],
        )
        db.execute(_script("derive.sql"))
    rows = [(h.origin, str(h.size), h.root.hex(), s.public_key, s.note) for h, s in heads]
    db.execute(
        """insert into checkpoints select v[1], v[2], v[3], v[4], v[5]
        from (select unnest(from_json(?, '[["varchar"]]')) as v)""",
        [msgspec.json.encode(rows).decode()],
    )
    db.execute("delete from private.logs")
    db.execute(
        "insert into private.logs values (?, ?, ?)", [head.origin, head.size, head.root.hex()]
    )
    db.commit()


def build(path: Path, journal: Journal) -> None:
    """Writes a complete database, which appears at `path` only once it is whole."""
    temporary = path.with_name(f".{secrets.token_hex(4)}.duckdb")
    try:
        head = journal.head()
        with connect(temporary, read_only=False) as db:
            create_tables(db)
            load(db, head, journal.scan(0, head.size), journal.heads(0, head.size))
        wal_of(path).unlink(missing_ok=True)
        os.replace(temporary, path)
        sync(path.parent)
    finally:
        temporary.unlink(missing_ok=True)
        wal_of(temporary).unlink(missing_ok=True)


def catch_up(path: Path, journal: Journal) -> None:
    """Raises BusyError at once if the file is in use."""
    if not path.exists():
        build(path, journal)
        return
    with connect(path, read_only=False) as db:
        size, head = followed(db, path, journal), journal.head()
        if size < head.size:
            load(db, head, journal.scan(size, head.size), journal.heads(size, head.size))


def followed(db: "Connection", path: Path, journal: Journal) -> int:
    """How many of the journal's entries the database has. It must know of no others."""
    stored = stored_head(db, str(path))
    if stored is None or db.sql("select count(*) from entries").fetchall() != [(stored.size,)]:
        raise UnreadableError(f"{path} has lost or gained rows", hint="run `wfledger fsck`")
    if (
        not journal.exists()
        or stored.origin != journal.origin
        or stored.size > journal.head().size
        or stored.root != journal.root(stored.size)
    ):
        raise damaged(f"{path} holds entries that the journal does not")
    return stored.size


def wal_of(path: Path) -> Path:
    return path.with_name(path.name + ".wal")


def _script(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _batches(entries: Iterable[tuple[int, bytes]]) -> Iterator[list[tuple[str, str, str, str]]]:
    batch, size = [], 0
    for index, body in entries:
        kind = msgspec.json.decode(body, type=_Kind).kind
        batch.append((str(index), kind, merkle.leaf_hash(body).hex(), body.decode()))
        size += len(body)
        if size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
