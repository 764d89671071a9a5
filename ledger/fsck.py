"""Checks the journal, the database and the objects against the signed log."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Literal, NamedTuple, cast

import msgspec

from ..schemas import entries as kinds
from ..schemas.errors import LedgerError, some
from ..schemas.manifest import root
from ..schemas.records import Result
from . import merkle
from .checkpoint import Checkpoint, SignedCheckpoint, parse_checkpoint
from .copies import SignedLog, Survey, capture, empty_log, reconcile, survey, valid_heads
from .index import keys_of
from .journal import ENTRIES
from .repair import rebuild
from .rows import wrong_rows
from .store import Ledger


class Signatures(NamedTuple):
    """Whether each holds under the key that is recorded with it."""

    checkpoint: Callable[[SignedCheckpoint], bool]
    statement: Callable[[kinds.Signed], bool]


class Report(Result, kw_only=True, frozen=True):
    status: Literal["ok", "damaged"]
    origin: str | None
    entries: int
    root: str | None
    signed_by: str | None
    problems: list[str]
    repaired: list[str]
    notes: list[str]


def fsck(
    ledger: Ledger, signatures: Signatures, *, deep: bool, held: str | None, repair: bool
) -> Report:
    """`held` is a signed checkpoint from elsewhere, which the log must extend."""
    ledger.require()
    report = _check(ledger, signatures, deep, held)
    if not (repair and report.problems):
        return report
    rebuild(ledger, signatures.checkpoint)
    after = _check(ledger, signatures, deep, held)
    mended = [problem for problem in report.problems if problem not in after.problems]
    return msgspec.structs.replace(after, repaired=mended)


def _check(ledger: Ledger, signatures: Signatures, deep: bool, held: str | None) -> Report:
    alone = not ledger.journal.folder.exists() and not ledger.objects.folder.exists()
    with suppress(LedgerError):
        _ = ledger.journal.origin  # A newer format is refused before anything is judged.
    with tempfile.TemporaryDirectory(prefix="wfledger-") as scratch:
        with nullcontext() if alone else ledger.database_locked(), ledger.journal.locked():
            index = ledger.index.contents()
            files = capture(ledger, Path(scratch))
        found = survey(Path(scratch), files)
        heads = valid_heads(found, signatures.checkpoint)
        log = reconcile(found, heads) or empty_log(ledger, found)
        problems = list(_check_checkpoints(found, heads, log))
        if log is not None:
            entries = _decode(log)
            problems += _check_entries(entries, signatures)
            problems += _check_database(found, log)
            if not alone:
                problems += _check_journal(found, log)
                problems += _check_index(index, entries)
                problems += _check_objects(ledger, entries, deep)
            if held is not None:
                problems += _check_extends(log, held, signatures)
    return Report(
        status="damaged" if problems else "ok",
        origin=log.head.origin if log else None,
        entries=log.head.size if log else 0,
        root=log.head.root.hex() if log else None,
        signed_by=log.heads[-1][1].public_key if log and log.heads else None,
        problems=problems,
        repaired=[],
        notes=["this is a database alone, so no object was checked"] if alone else [],
    )


def _check_checkpoints(
    found: Survey, heads: list[tuple[Checkpoint, SignedCheckpoint]], log: SignedLog | None
) -> Iterator[str]:
    valid = {signed for _, signed in heads}
    for signed in dict.fromkeys([*found.journal.heads, *found.database.heads]):
        if signed not in valid:
            claim = parse_checkpoint(signed.note)
            yield f"the checkpoint of size {claim.size if claim else '?'} has no valid signature"
    met = set(log.heads) if log else set()
    if unmet := [head for head, signed in heads if (head, signed) not in met]:
        first = max((head.size for head, _ in met if head.size < unmet[0].size), default=0)
        yield (
            f"one of entries {first} to {unmet[0].size - 1} was changed or removed in both copies: "
            f"they no longer give the root that was signed at size {unmet[0].size}"
        )
    elif log is None:
        yield "no validly signed checkpoint is left"


def _decode(log: SignedLog) -> dict[int, kinds.Entry]:
    return {
        at: kinds.decode_entry(body, f"entry {at}")
        for at, body in enumerate(log.bodies)
        if body is not None
    }


def _check_entries(entries: dict[int, kinds.Entry], signatures: Signatures) -> Iterator[str]:
    for at, entry in entries.items():
        if isinstance(entry, kinds.Signed) and not signatures.statement(entry):
            yield f"entry {at} holds a statement with no valid signature"
        if isinstance(entry, kinds.Part) and root(entry.value) != entry.root:
            yield f"entry {at} holds a list that does not hash to its root"


def _check_journal(found: Survey, log: SignedLog) -> Iterator[str]:
    lines = found.journal.bodies
    present = set(lines.values())
    wrong = [at for at, body in enumerate(log.bodies) if body is None or body not in present]
    for at in wrong:
        lost = ", and the database has no copy" if log.bodies[at] is None else ""
        yield f"entry {at} was changed or removed in journal/{ENTRIES}{lost}"
    if None in log.bodies:
        return
    expected = log.journal_files()
    for name, data in expected.items():
        actual = found.files.get(name)
        if actual == data or (name == ENTRIES and wrong):
            continue
        if actual is None:
            yield f"journal/{name} is missing"
        elif actual.startswith(data):
            yield f"journal/{name} ends with {len(actual) - len(data)} bytes that were never signed"
        elif name == ENTRIES:
            at = next(at for at, body in enumerate(log.bodies) if lines.get(at) != body)
            yield f"entry {at} is out of place in journal/{ENTRIES}"
        else:
            yield f"journal/{name} does not match the signed log"


def _check_database(found: Survey, log: SignedLog) -> Iterator[str]:
    stored = found.database_head
    if found.database_error:
        yield f"ledger.duckdb is corrupt: {found.database_error}"
    elif found.database_file is None:
        if log.head.size:
            yield "ledger.duckdb is missing"
    elif stored is None or (stored.size and stored not in [head for head, _ in log.heads]):
        yield "ledger.duckdb: the head in private.logs was never signed"
    elif lost := [str(at) for at in range(stored.size) if log.bodies[at] is None]:
        yield f"ledger.duckdb: changed or removed in main.entries: row log_index {some(lost)}"
    else:
        # It may be behind the journal; what it has must be exact.
        bodies = cast(list[bytes], log.bodies[: stored.size])
        heads = [pair for pair in log.heads if pair[0].size <= stored.size]
        yield from wrong_rows(found.database_file, stored, bodies, heads)


def _check_index(
    index: tuple[int, set[tuple[str, int]]] | None, entries: dict[int, kinds.Entry]
) -> Iterator[str]:
    if index is not None:
        size, rows = index
        keys = {(key, at) for at, entry in entries.items() if at < size for key in keys_of(entry)}
        if wrong := sorted({at for _, at in keys ^ rows if at in entries}):
            yield f"index.sqlite is wrong about entry {some(map(str, wrong))}"


def _check_objects(ledger: Ledger, entries: dict[int, kinds.Entry], deep: bool) -> Iterator[str]:
    listed = kinds.FilesPart | kinds.OutputsPart
    lists = {(type(e), e.root): e.value for e in entries.values() if isinstance(e, listed)}
    objects: dict[str, tuple[int | None, str]] = {}
    for run in entries.values():
        if isinstance(run, kinds.Run):
            for role, stored in (("log", run.log), ("details", run.details)):
                if stored:
                    objects[stored] = (None, f"the {role} of run {run.run_id}")
            for role, kind, key in (
                ("source", kinds.FilesPart, run.sources),
                ("export", kinds.FilesPart, run.exports),
                ("output", kinds.OutputsPart, run.outputs),
            ):
                for item in lists.pop((kind, key or ""), ()):
                    objects[item.sha256] = (item.size, f"{role} {item.name} of run {run.run_id}")
    for digest, (size, use) in objects.items():
        if fault := ledger.objects.fault(digest, size, deep=deep):
            yield f"object {digest} ({use}) {fault}"


def _check_extends(log: SignedLog, note: str, signatures: Signatures) -> Iterator[str]:
    held = parse_checkpoint(note)
    keys = {signed.public_key for _, signed in log.heads}
    nodes = merkle.nodes_in(merkle.build(log.leaves))
    if held is None or held.origin != log.head.origin:
        yield f"the given checkpoint is not of the log {log.head.origin}"
    elif held.size > log.head.size:
        yield f"the log has {log.head.size} entries, and the given checkpoint signed {held.size}"
    elif not any(signatures.checkpoint(SignedCheckpoint(note=note, public_key=k)) for k in keys):
        yield "the given checkpoint is signed by none of the keys that signed this log"
    elif held.size and not merkle.verify_consistency(
        held.size,
        log.head.size,
        merkle.consistency_proof(nodes, held.size, log.head.size),
        held.root,
        log.head.root,
    ):
        yield f"the log has forked: its first {held.size} entries are not the given checkpoint's"
