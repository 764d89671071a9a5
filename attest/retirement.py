"""Shows that a retired key signed something while it was still trusted."""

from ..ledger.checkpoint import Checkpoint
from ..ledger.store import Ledger
from ..schemas.config import TrustedKey
from ..schemas.entries import Signed, decode_entry
from ..schemas.records import canonical
from ..schemas.statements import Envelope
from .dsse import payload_of


def under_pinned_checkpoint(envelope: Envelope, ledger: Ledger | None, key: TrustedKey) -> bool:
    """Whether the ledger has this key's entry for it, under a head that the policy pins."""
    statement = payload_of(envelope).decode(errors="replace")
    quoted, logs = canonical(statement), ledger.logs() if ledger and key.checkpoints else {}
    for pin in key.checkpoints:
        head, log = Checkpoint(pin.origin, pin.size, bytes.fromhex(pin.root)), logs.get(pin.origin)
        if log is None or log.head().size < head.size or log.root(head.size) != head.root:
            continue
        for index in (index for index, body in log.scan(0, head.size) if quoted in body):
            entry = decode_entry(log.read(index, head), f"entry {index}")
            if isinstance(entry, Signed) and entry.statement == statement and is_by(entry, key):
                return True
    return False


def is_by(entry: Signed, key: TrustedKey) -> bool:
    if key.public_key is None:
        return (entry.identity, entry.issuer) == (key.identity, key.issuer)
    return entry.public_key == key.public_key
