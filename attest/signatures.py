"""The signature checks that `ledger.fsck` is handed."""

from ..ledger.checkpoint import SignedCheckpoint
from ..ledger.fsck import Signatures
from .dsse import entry_is_signed
from .keys import PublicKey
from .notes import open_checkpoint


def _checkpoint(signed: SignedCheckpoint) -> bool:
    key = _key(signed.public_key)
    return key is not None and open_checkpoint(signed.note, key) is not None


def _key(text: str) -> PublicKey | None:
    try:
        return PublicKey.from_text(text)
    except ValueError:
        return None


SIGNATURES = Signatures(_checkpoint, entry_is_signed)
