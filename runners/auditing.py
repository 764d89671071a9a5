"""`wfledger fsck`: the ledger's own checks, with signatures and with a word on who signed."""

from contextlib import suppress
from pathlib import Path

from ..attest.policy_file import read_config
from ..attest.signatures import SIGNATURES
from ..ledger.checkpoint import parse_checkpoint
from ..ledger.fsck import Report, fsck
from ..ledger.git import Git
from ..ledger.store import Ledger
from ..schemas.config import CONFIG_FILE
from ..schemas.decoding import decode_text, read_file
from ..schemas.errors import InputError, WfledgerError


def check_ledger(
    ledger: str | None, *, deep: bool, checkpoint: Path | None, repair: bool
) -> Report:
    held = None
    if checkpoint is not None:
        held = decode_text(read_file(checkpoint), str(checkpoint)).strip() + "\n"
        if parse_checkpoint(held) is None:
            raise InputError(
                f"{checkpoint} is not a signed checkpoint",
                hint="name a copy of a ledger's journal/checkpoint",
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
