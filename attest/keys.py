"""Ed25519 keys, in PEM files."""

import base64
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from ..ledger.files import create_exclusively, sync
from ..schemas.decoding import decode_text, read_file
from ..schemas.errors import InputError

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


class SigningKey:
    def __init__(self, private: Ed25519PrivateKey) -> None:
        self._private = private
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


def public_path(path: Path) -> Path:
    return path.with_name(path.name + ".pub")


def create_key(path: Path) -> SigningKey:
    from cryptography.hazmat.primitives import serialization

    for taken in (path, public_path(path)):
        if os.path.lexists(taken):
            raise InputError(f"{taken} exists, and keys are never overwritten", hint="name another")
    private = Ed25519PrivateKey.generate()
    pem = private.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    key = SigningKey(private)
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    create_exclusively(path, pem, mode=0o600)
    create_exclusively(public_path(path), key.public.pem)
    sync(path.parent)
    return key


def load_key(given: str | Path | None) -> SigningKey:
    from cryptography.hazmat.primitives import serialization

    path = key_path(given)
    pem = _read_pem(path, "name your signing key with --key, or make one with `wfledger key new`")
    try:
        private = serialization.load_pem_private_key(pem, password=None)
    except TypeError:
        raise InputError(f"{path} is encrypted", hint="use a key with no passphrase") from None
    except (ValueError, UnsupportedAlgorithm):
        private = None
    if not isinstance(private, Ed25519PrivateKey):
        hint = "name the file without .pub" if b"PUBLIC KEY" in pem else "run `wfledger key new`"
        raise InputError(f"{path} is not an Ed25519 private key in PEM", hint=hint)
    return SigningKey(private)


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
