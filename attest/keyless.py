"""Keyless signatures, through the `sigstore` client. Verifying never uses the network."""

import base64
import json
import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from ..schemas.decoding import convert, decode_text, parse_json, read_file
from ..schemas.errors import InputError, WfledgerError
from ..schemas.statements import PAYLOAD_TYPE, Envelope
from .dsse import UntrustedError

if TYPE_CHECKING:
    from sigstore.models import ClientTrustConfig
    from sigstore.oidc import IdentityToken
    from sigstore.verify import Verifier

Bundle = dict[str, Any]

_TOKEN, _CONFIG = "SIGSTORE_ID_TOKEN", "WFLEDGER_SIGSTORE_CONFIG"


def require_client() -> None:
    if find_spec("sigstore") is None:
        raise InputError("this takes the Sigstore client", hint="install the `sigstore` extra")
    logging.getLogger("sigstore").setLevel(logging.ERROR)


def require_credentials() -> None:
    """Fails now, rather than after hours of runs, if nobody could sign."""
    require_client()
    if not (os.environ.get(_TOKEN) or _in_ci() or sys.stdin.isatty()):
        raise _no_credentials()
    if os.environ.get(_CONFIG):
        _trust_config()


def sign_keyless(statement: bytes) -> Bundle:
    require_credentials()
    from sigstore.dsse import Statement
    from sigstore.sign import SigningContext

    try:
        config = _trust_config()
        token = _identity_token(config)
        print(
            f"Signing as {token.identity!r} ({token.federated_issuer!r}). Sigstore's log is public "
            "and permanent, and will show that identity.",
            file=sys.stderr,
            flush=True,
        )
        with SigningContext.from_trust_config(config).signer(token) as signer:
            bundle: Bundle = json.loads(signer.sign_dsse(Statement(statement)).to_json())
    except WfledgerError:
        raise
    except Exception as error:  # Its errors, and its HTTP client's, share no base class.
        raise InputError(
            f"Sigstore did not sign: {_first_line(error)}",
            hint="check the network and the identity token, and try again",
        ) from None
    return bundle


def verify_statement(bundle: Bundle, identity: str, issuer: str, root: str) -> bytes:
    """The in-toto statement that this identity signed. Raises UntrustedError."""
    verifier = _verifier(root)
    from sigstore import models
    from sigstore.verify.policy import Identity

    with _as_untrusted():
        parsed = models.Bundle.from_json(json.dumps(bundle))
        kind, payload = verifier.verify_dsse(parsed, Identity(identity=identity, issuer=issuer))
    if kind != PAYLOAD_TYPE:
        raise UntrustedError(f"its payload type is {kind!r}")
    return payload


def verify_digest(bundle: Bundle, sha256: str, identity: str, issuer: str, root: str) -> None:
    """For a bundle that signs a file itself, with no statement. Raises UntrustedError."""
    verifier = _verifier(root)
    from sigstore import models
    from sigstore.hashes import Hashed
    from sigstore.verify.policy import Identity
    from sigstore_models.common.v1 import HashAlgorithm

    with _as_untrusted():
        verifier.verify_artifact(
            Hashed(algorithm=HashAlgorithm.SHA2_256, digest=bytes.fromhex(sha256)),
            models.Bundle.from_json(json.dumps(bundle)),
            Identity(identity=identity, issuer=issuer),
        )


def read_root(path: Path | None) -> str:
    """A trusted root on one line. By default, the public instance's as the client ships it."""
    require_client()
    if path is None:
        from importlib.resources import files

        from sigstore._internal.tuf import DEFAULT_TUF_URL

        folder = files("sigstore._store") / quote(DEFAULT_TUF_URL, safe="")
        path = Path(str(folder / "trusted_root.json"))
    value = parse_json(read_file(path, hint="name Sigstore's trusted_root.json"), str(path))
    root = json.dumps(value, separators=(",", ":"))
    _verifier(root, str(path))
    return root


def envelope_of(bundle: Bundle, where: str) -> Envelope:
    return convert(bundle.get("dsseEnvelope"), Envelope, f"{where}, `dsseEnvelope`")


def certificate_key(bundle: Bundle) -> str:
    """The short-lived key of a bundle that has been verified, as the ledger writes keys."""
    from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
    from sigstore import models

    key = models.Bundle.from_json(json.dumps(bundle)).signing_certificate.public_key()
    return base64.b64encode(
        key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    ).decode()


@cache
def _verifier(root: str, where: str = "the policy's `sigstore_root`") -> "Verifier":
    require_client()
    from sigstore.models import TrustedRoot
    from sigstore.verify import Verifier

    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.write(root)
        file.flush()
        try:
            return Verifier(trusted_root=TrustedRoot.from_file(file.name))
        except Exception as error:
            raise InputError(
                f"{where} is not a Sigstore trusted root: {_first_line(error)}",
                hint="use the instance's trusted_root.json",
            ) from None


@contextmanager
def _as_untrusted() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # A malformed bundle can fail in any of the client's libraries.
        raise UntrustedError(_first_line(error)) from None


def _trust_config() -> "ClientTrustConfig":
    from sigstore.models import ClientTrustConfig

    if not (path := os.environ.get(_CONFIG)):
        return ClientTrustConfig.production()
    text = decode_text(read_file(Path(path), hint=f"correct {_CONFIG}"), path)
    try:
        return ClientTrustConfig.from_json(text)
    except Exception as error:
        raise InputError(
            f"{path} is not a Sigstore client trust config: {_first_line(error)}",
            hint=f"correct {_CONFIG}",
        ) from None


def _identity_token(config: "ClientTrustConfig") -> "IdentityToken":
    from sigstore.oidc import IdentityToken, Issuer, detect_credential

    if raw := os.environ.get(_TOKEN, "").strip() or (_in_ci() and detect_credential()):
        return IdentityToken(raw)
    if not sys.stdin.isatty():
        raise _no_credentials()
    return Issuer(config.signing_config.get_oidc_url()).identity_token()


def _in_ci() -> bool:
    # Only there is the client asked, since it may go on to ask a cloud's metadata service.
    return bool(os.environ.get("CI") or os.environ.get("GITHUB_ACTIONS"))


def _no_credentials() -> InputError:
    return InputError(
        "there is no identity to sign with",
        hint=f"set {_TOKEN}, sign from a terminal, or in GitHub Actions grant `id-token: write`",
    )


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:500] or type(error).__name__
