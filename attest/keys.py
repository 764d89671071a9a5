"""Ed25519 keys, in PEM files."""

import base64
import hashlib
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from ..ledger.files import create_exclusively, sync
from ..ledger.store import Ledger
from ..schemas.decoding import decode_text, read_file
from ..schemas.errors import InputError

PASSPHRASE = "WFLEDGER_KEY_PASSPHRASE"
_LOG_KEY = "log-key.pem"

# RFC 8410: an Ed25519 SubjectPublicKeyInfo is this header and the 32 bytes of the key.
_SPKI = bytes.fromhex("302a300506032b6570032100")


@dataclass(frozen=True)
class PublicKey:
    raw: bytes

    @classmethod
    def from_text(cls, text: str) -> "PublicKey":
        """Raises ValueError."""
        data = base64.b64decode(text, validate=True)
        if not data.startswith(_SPKI) or len(data) != len(_SPKI) + 32:
            raise ValueError("not an Ed25519 public key")
        return cls(data.removeprefix(_SPKI))

    @property
    def text(self) -> str:
        """The middle line of its PEM file, which is how policies and ledgers write it."""
        return base64.b64encode(_SPKI + self.raw).decode()

    @property
    def pem(self) -> bytes:
        return f"-----BEGIN PUBLIC KEY-----\n{self.text}\n-----END PUBLIC KEY-----\n".encode()

    @property
    def fingerprint(self) -> str:
        """OpenSSH's, the one DSSE `keyid` that both cosign and securesystemslib can use."""
        wire = b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + self.raw
        return "SHA256:" + base64.b64encode(hashlib.sha256(wire).digest()).decode().rstrip("=")

    def verifies(self, signature: bytes, data: bytes) -> bool:
        try:
            Ed25519PublicKey.from_public_bytes(self.raw).verify(signature, data)
        except InvalidSignature:
            return False
        return True


def verifies_under(text: str, signature: bytes, data: bytes) -> bool:
    """For a key as the ledger writes it: one of ours, or the ECDSA key of a certificate."""
    with suppress(ValueError):
        return PublicKey.from_text(text).verifies(signature, data)
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    with suppress(ValueError, UnsupportedAlgorithm, InvalidSignature):
        key = serialization.load_der_public_key(base64.b64decode(text, validate=True))
        if isinstance(key, ec.EllipticCurvePublicKey):
            key.verify(signature, data, ec.ECDSA(hashes.SHA256()))
            return True
    return False


class SigningKey:
    def __init__(self, private: Ed25519PrivateKey, path: Path) -> None:
        self._private = private
        self.path = path.resolve()
        self.public = PublicKey(private.public_key().public_bytes_raw())

    def sign(self, data: bytes) -> bytes:
        return self._private.sign(data)


def key_path(given: str | Path | None) -> Path:
    if chosen := given or os.environ.get("WFLEDGER_KEY"):
        if "PRIVATE KEY-----" in str(chosen):
            raise InputError(
                "--key and WFLEDGER_KEY take a file's name, and this is a key's text",
                hint="write the key to a file with mode 0600, and name that",
            )
        return Path(chosen).expanduser()
    home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Path(home, "wfledger", "key.pem")


def without_credentials(environ: Mapping[str, str]) -> dict[str, str]:
    """What the code under test may see."""
    signing = ("WFLEDGER_KEY", "SIGSTORE_ID_TOKEN", "ACTIONS_ID_TOKEN_")
    return {name: value for name, value in environ.items() if not name.startswith(signing)}


def public_path(path: Path) -> Path:
    return path.with_name(path.name + ".pub")


def create_key(path: Path, *, encrypt: bool = False) -> SigningKey:
    from cryptography.hazmat.primitives import serialization

    for taken in (path, public_path(path)):
        if os.path.lexists(taken):
            raise InputError(f"{taken} exists, and keys are never overwritten", hint="name another")
    private = Ed25519PrivateKey.generate()
    pem = private.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(_passphrase(path, twice=True))
        if encrypt
        else serialization.NoEncryption(),
    )
    key = SigningKey(private, path)
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    create_exclusively(path, pem, mode=0o600)
    create_exclusively(public_path(path), key.public.pem)
    sync(path.parent)
    return key


def load_key(given: str | Path | None) -> SigningKey:
    from cryptography.hazmat.primitives import serialization

    path = key_path(given)
    pem = _read_pem(
        path, "name your key with --key, or make one: `wfledger init` or `wfledger key new FILE`"
    )
    password = _passphrase(path) if b"BEGIN ENCRYPTED PRIVATE KEY" in pem else None
    try:
        private = serialization.load_pem_private_key(pem, password)
    except (TypeError, ValueError, UnsupportedAlgorithm):
        if password:
            raise InputError(
                f"the passphrase does not open {path}", hint=f"check it, and {PASSPHRASE}"
            ) from None
        private = None
    if not isinstance(private, Ed25519PrivateKey):
        hint = "name the file without .pub" if b"PUBLIC KEY" in pem else "run `wfledger key new`"
        raise InputError(f"{path} is not an Ed25519 private key in PEM", hint=hint)
    return SigningKey(private, path)


def log_key(ledger: Ledger) -> SigningKey:
    """The ledger's own key. It signs the log for those who have no other, and nobody trusts it."""
    ledger.prepare()
    with ledger.journal.locked():
        path = ledger.folder / _LOG_KEY
        if not path.exists():
            public_path(path).unlink(missing_ok=True)
            return create_key(path)
    return load_key(path)


def any_key(given: str | Path | None, ledger: Ledger) -> SigningKey:
    """The user's key if there is one, and otherwise the ledger's."""
    named = given or os.environ.get("WFLEDGER_KEY") or key_path(None).exists()
    if named:
        return load_key(given)
    head = ledger.journal.signed_head() if ledger.journal.exists() else None
    own = ledger.folder / _LOG_KEY
    # A new signer would look to an auditor like a stranger.
    if head and not (own.exists() and load_key(own).public.text == head.public_key):
        raise InputError(
            f"this log is signed by {head.public_key}", hint="name that key with --key"
        )
    return log_key(ledger)


def keys_at_hand() -> tuple[str, ...]:
    """The user's own key, if this process could sign with it unasked."""
    with suppress(InputError):
        locked = b"ENCRYPTED" in read_file(path := key_path(None))
        if not locked or any(name.startswith(PASSPHRASE) for name in os.environ):
            return (load_key(path).public.text,)
    return ()


def load_public_key(path: Path) -> PublicKey:
    from cryptography.hazmat.primitives import serialization

    pem = _read_pem(path, "name the .pub file that `wfledger key new` wrote")
    if b"PRIVATE KEY" in pem:
        raise InputError(f"{path} is a private key", hint=f"name {public_path(path)}")
    try:
        public = serialization.load_pem_public_key(pem)
    except (ValueError, UnsupportedAlgorithm):
        public = None
    if not isinstance(public, Ed25519PublicKey):
        raise InputError(
            f"{path} is not an Ed25519 public key in PEM", hint="`wfledger key new` makes one"
        )
    return PublicKey(public.public_bytes_raw())


def _read_pem(path: Path, hint: str) -> bytes:
    lines = decode_text(read_file(path, hint=hint), str(path)).splitlines()
    return "\n".join(filter(None, map(str.strip, lines))).encode()


def _passphrase(path: Path, *, twice: bool = False) -> bytes:
    if file := os.environ.get(f"{PASSPHRASE}_FILE"):
        data = read_file(Path(file), hint=f"correct {PASSPHRASE}_FILE")
        text = decode_text(data, file).partition("\n")[0]
    elif not (text := os.environ.get(PASSPHRASE, "")) and sys.stdin and sys.stdin.isatty():
        from getpass import getpass

        with suppress(EOFError):
            typed = getpass(f"Passphrase for {path}: ")
            if twice and typed != getpass("Again: "):
                raise InputError("the two passphrases differ", hint="try again")
            text = typed
    if not text:
        raise InputError(
            f"{path} is encrypted, and there is no passphrase",
            hint=f"set {PASSPHRASE}_FILE or {PASSPHRASE}, or run this in a terminal",
        )
    return os.fsencode(text)
