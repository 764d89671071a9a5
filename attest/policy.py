"""Who may sign what. Each role is bound to one predicate type."""

from dataclasses import dataclass
from typing import Generic

from ..schemas.config import Policy, Role
from ..schemas.statements import Envelope, P, Statement
from .dsse import UntrustedError, read_statement, refuse_newer, signature_by
from .keys import PublicKey


@dataclass(frozen=True)
class Authentic(Generic[P]):
    """A statement, and the keys with the right role that signed it, by name."""

    statement: Statement[P]
    signers: dict[str, PublicKey]


def authenticate(envelope: Envelope, kind: type[P], policy: Policy) -> Authentic[P]:
    """Verifies, checks the type, then parses those same bytes. Raises UntrustedError."""
    keys = {name: PublicKey.from_text(key.public_key) for name, key in policy.keys.items()}
    signed = {name: key for name, key in keys.items() if signature_by(envelope, key)}
    if not signed:
        raise UntrustedError("it was edited, or signed by a key that the policy does not trust")
    entitled = {name: key for name, key in signed.items() if kind.ROLE in policy.keys[name].roles}
    if not entitled:
        raise UntrustedError(f"it is signed by {min(signed)!r}, who lacks the {kind.ROLE} role")
    try:
        return Authentic(read_statement(envelope, kind), entitled)
    except UntrustedError:
        refuse_newer(envelope, kind)
        raise


def has_role(policy: Policy, key: PublicKey, role: Role) -> bool:
    return any(k.public_key == key.text and role in k.roles for k in policy.keys.values())
