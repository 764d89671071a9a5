"""`wfledger fsck`: the ledger's own checks, with signatures and with a word on who signed."""

from contextlib import suppress
from pathlib import Path

import msgspec

from ..attest.dsse import UntrustedError, read_statement
from ..attest.signatures import SIGNATURES
from ..ledger.checkpoint import parse_checkpoint
from ..ledger.fsck import Report, fsck
from ..ledger.git import Git
from ..ledger.store import Ledger
from ..schemas.config import CONFIG_FILE, read_config
from ..schemas.decoding import decode_text, parse_json, read_file
from ..schemas.errors import InputError, WfledgerError
from ..schemas.evidence import Evidence
from ..schemas.statements import Envelope, Receipt


def check_ledger(
    ledger: str | None, *, deep: bool, checkpoint: Path | None, repair: bool
) -> Report:
    held = None
    if checkpoint is not None:
        data = read_file(checkpoint)
        held = decode_text(data, str(checkpoint)).strip() + "\n"
        if held.startswith("{"):
            held = _carried(parse_json(data, str(checkpoint)), Ledger.locate(ledger))
        if parse_checkpoint(held) is None:
            raise InputError(
                f"{checkpoint} has no signed checkpoint of this log",
                hint="name a receipt, an evidence file or a copy of journal/checkpoint",
            )
    report = fsck(Ledger.locate(ledger), SIGNATURES, deep=deep, held=held, repair=repair)
    # A ledger that was rewritten and signed anew is consistent. Only its signer gives it away.
    with suppress(WfledgerError):
        trusted = {key.public_key for key in read_config(Git().root / CONFIG_FILE).keys.values()}
        if report.signed_by and report.signed_by not in trusted:
            report.notes.append(
                f"the log is signed by {report.signed_by}, which {CONFIG_FILE} does not trust"
            )
    return report


def _carried(document: object, ledger: Ledger) -> str:
    """This log's latest checkpoint in a receipt or evidence. `fsck` checks its signature."""
    notes: tuple[str, ...] = ()
    with suppress(msgspec.ValidationError):
        notes = (msgspec.convert(document, Evidence).proof.checkpoint,)
    with suppress(msgspec.ValidationError, UntrustedError):
        notes = read_statement(msgspec.convert(document, Envelope), Receipt).predicate.checkpoints
    origin = ledger.journal.origin if len(notes) > 1 and ledger.journal.exists() else None
    heads = ((head, note) for note in notes if (head := parse_checkpoint(note)))
    return max(
        ((head.size, note) for head, note in heads if origin in (None, head.origin)),
        default=(0, ""),
    )[1]
