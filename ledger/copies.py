"""Reads the log's two copies, however damaged, and works out which entries were signed."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from ..schemas.errors import LedgerError
from . import database, merkle
from .checkpoint import Checkpoint, SignedCheckpoint, parse_checkpoint
from .journal import CHECKPOINT, CHECKPOINTS, ENTRIES, HEADER, NODES, OFFSETS, render
from .sql import copy_database
from .store import Ledger


@dataclass
class Copy:
    """What one copy claims, by position. Nothing in it is believed yet."""

    bodies: dict[int, bytes] = field(default_factory=dict)
    leaves: dict[int, bytes] = field(default_factory=dict)
    heads: list[SignedCheckpoint] = field(default_factory=list)


@dataclass
class Survey:
    journal: Copy
    files: dict[str, bytes]
    database: Copy
    # A private copy of the file, which no other program can be holding.
    database_file: Path | None = None
    database_head: Checkpoint | None = None
    database_error: str | None = None


@dataclass
class SignedLog:
    """The log that the best valid checkpoint commits to. A body that neither copy has is None."""

    head: Checkpoint
    heads: list[tuple[Checkpoint, SignedCheckpoint]]
    leaves: list[bytes]
    bodies: list[bytes | None]

    def journal_files(self) -> dict[str, bytes]:
        bodies = [body or b"" for body in self.bodies]
        return render(self.head.origin, bodies, [signed for _, signed in self.heads])


def survey(scratch: Path, files: dict[str, bytes]) -> Survey:
    journal = Copy(bodies=dict(enumerate(files.get(ENTRIES, b"").split(b"\n")[:-1])))
    nodes = merkle.nodes_in(files.get(NODES, b""))
    while leaf := nodes(0, len(journal.leaves)):
        journal.leaves[len(journal.leaves)] = leaf
    for line in files.get(CHECKPOINTS, b"").split(b"\n")[:-1]:
        with suppress(ValueError):
            journal.heads.append(msgspec.json.decode(line, type=SignedCheckpoint))
    found = Survey(journal, files, Copy())
    if (scratch / "stored.duckdb").exists():
        try:
            _read_database(scratch / "stored.duckdb", found)
        except (database.UnreadableError, TypeError, ValueError, AttributeError) as error:
            reason = error.message if isinstance(error, LedgerError) else "its tables were altered"
            found.database_error = reason.replace(str(scratch / "stored.duckdb"), "it")
    return found


def capture(ledger: Ledger, scratch: Path) -> dict[str, bytes]:
    """Copies the database, then reads the journal, so that the copy is never the newer one."""
    if ledger.database.exists():
        copy_database(ledger.database, scratch / "stored.duckdb")
    names = (HEADER, ENTRIES, OFFSETS, NODES, CHECKPOINTS, CHECKPOINT)
    paths = (ledger.journal.folder / name for name in names)
    return {path.name: path.read_bytes() for path in paths if path.is_file()}


def valid_heads(
    found: Survey, is_signed: Callable[[SignedCheckpoint], bool]
) -> list[tuple[Checkpoint, SignedCheckpoint]]:
    """The checkpoints of both copies whose signatures hold, smallest first."""
    candidates = [*found.journal.heads, *found.database.heads]
    published = found.files.get(CHECKPOINT, b"").decode(errors="replace")
    keys = {signed.public_key for signed in candidates}
    candidates += [SignedCheckpoint(note=published, public_key=key) for key in keys]
    heads = [
        (head, signed)
        for signed in dict.fromkeys(candidates)
        if (head := parse_checkpoint(signed.note)) and is_signed(signed)
    ]
    return sorted(heads, key=lambda pair: pair[0].size)


def reconcile(found: Survey, heads: list[tuple[Checkpoint, SignedCheckpoint]]) -> SignedLog | None:
    """Tries each record of the leaves against the checkpoints. None if not even one is met."""
    records = [
        found.journal.leaves,
        _hashed(found.journal.bodies),
        found.database.leaves,
        _hashed(found.database.bodies),
    ]
    size = min(heads[-1][0].size, max(map(len, records)) * len(records)) if heads else 0
    votes = (Counter(record[at] for record in records if at in record) for at in range(size))
    majority = {at: vote.most_common(1)[0][0] for at, vote in enumerate(votes) if vote}
    best: SignedLog | None = None
    for record in (*records, majority):
        leaves = [record.get(at, b"") for at in range(size)]
        nodes = merkle.nodes_in(merkle.build(leaf.ljust(merkle.HASH_SIZE) for leaf in leaves))
        met = [(h, s) for h, s in heads if h.size <= size and merkle.root(nodes, h.size) == h.root]
        if met and (best is None or met[-1][0].size > best.head.size):
            best = SignedLog(met[-1][0], met, leaves[: met[-1][0].size], [])
        if len(met) == len(heads):
            break
    if best is not None:
        bodies = _by_hash([*found.database.bodies.values(), *found.journal.bodies.values()])
        best.bodies = [bodies.get(leaf) for leaf in best.leaves]
    return best


def empty_log(ledger: Ledger, found: Survey) -> SignedLog | None:
    """The log of a ledger whose first append never finished."""
    if not (b"\n" in found.files.get(CHECKPOINTS, b"") or found.files.get(CHECKPOINT)):
        with suppress(LedgerError):
            if not found.database.bodies:
                return SignedLog(
                    Checkpoint(ledger.journal.origin, 0, merkle.EMPTY_ROOT), [], [], []
                )
    return None


def _read_database(path: Path, found: Survey) -> None:
    with database.connect(path, read_only=False) as db:
        found.database_head = database.stored_head(db, "ledger.duckdb")
        rows = db.execute("select log_index, try(unhex(leaf_hash)), body from entries")
        for index, leaf, body in rows.fetchall():
            found.database.leaves[index] = leaf or b""
            found.database.bodies[index] = (body or "").encode()
        for note, key in db.execute("select note, public_key from checkpoints").fetchall():
            found.database.heads.append(SignedCheckpoint(note=note or "", public_key=key or ""))
    found.database_file = path


def _hashed(bodies: dict[int, bytes]) -> dict[int, bytes]:
    return {at: merkle.leaf_hash(body) for at, body in bodies.items()}


def _by_hash(bodies: Iterable[bytes]) -> dict[bytes, bytes]:
    return {merkle.leaf_hash(body): body for body in bodies}
