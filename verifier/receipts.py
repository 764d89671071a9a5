"""Signs a pass, and checks such a signature later, offline."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from ..attest import dsse, keyless
from ..attest.keys import SigningKey, log_key
from ..attest.notes import sign_checkpoint
from ..attest.policy import authenticate, has_role, signed_entry
from ..attest.retirement import under_pinned_checkpoint
from ..ledger.files import prepare_output, write_atomically
from ..ledger.git import Commit, Git
from ..ledger.hashing import printable
from ..ledger.store import Ledger
from ..schemas.config import Policy
from ..schemas.decoding import convert, parse_json, read_file
from ..schemas.entries import ReceiptEntry
from ..schemas.errors import InputError, WfledgerError
from ..schemas.records import Result, now, pretty, sha256
from ..schemas.statements import Envelope, PassedCase, Receipt
from .evidence import Attested
from .planner import Plan
from .trust import ambient_policy, trusted_policy, with_revocations
from .verdict import CaseVerdict, Verdict


class ReceiptCheck(Result, kw_only=True, frozen=True):
    """`receipt` is what was signed, if a trusted verifier signed it."""

    status: Literal["valid", "rejected"]
    problems: list[str]
    base_checked: bool
    notes: list[str]
    signer: str | None = None
    receipt: Receipt | None = None


def describe(
    verdict: Verdict,
    head: Commit,
    policy: Policy,
    evidence: Sequence[Attested],
    all_cases: bool,
    reference_index: str | None,
) -> Receipt:
    from importlib.metadata import version

    assert verdict.status != "rejected"
    return Receipt(
        repository=head.git.name(),
        base=verdict.base,
        head=verdict.head,
        tree=head.tree,
        policy_sha256=policy.sha256,
        reference_index=reference_index and reference_index.strip().lower(),
        status=verdict.status,
        scope="all" if all_cases else "diff",
        cases={case_id: _passed(case) for case_id, case in verdict.cases.items()},
        checks=tuple(check.name for check in verdict.checks),
        policy_changes=tuple(verdict.policy_changes),
        producers=tuple(sorted({k.signer for file in evidence for k in file.signers.values()})),
        checkpoints=tuple(file.evidence.proof.checkpoint for file in evidence),
        verified_at=now(),
        verifier_version=version("wfledger"),
    )


class ReceiptWriter:
    def __init__(
        self, path: Path, key: SigningKey | None, evidence: Sequence[str | Path], policy: Policy
    ) -> None:
        """With no key it signs through Sigstore. Fails at once if it could not write."""
        if any(path.resolve() == Path(other).resolve() for other in evidence):
            raise InputError(f"the receipt would overwrite {path}", hint="name another file")
        self._path, self._key, self._policy = path, key, policy
        if key is None:
            keyless.require_credentials()
            # An identity is known only once it has signed. This claims the least that any could.
            able = [k for k in policy.keys.values() if k.identity and "verifier" in k.roles]
            self.trusted_signers = {k.signer for k in able if k.status == "active"}
        else:
            self.trusted_signers = (
                {key.public.text} if has_role(policy, key.public, "verifier") else set()
            )
        prepare_output(path)

    def write(
        self, receipt: Receipt, plan: Plan, files: dict[str, bytes], ledger: Ledger
    ) -> list[str]:
        """Returns warnings."""
        subjects = [(printable(Path(name).name), sha256(data)) for name, data in files.items()]
        subjects.append(("plan", sha256(pretty(plan))))
        entry: ReceiptEntry | None = None
        if self._key is not None:
            envelope = dsse.sign(receipt, subjects, self._key)
            write_atomically(self._path, pretty(envelope))
            entry = dsse.log_entry(ReceiptEntry, envelope, self._key.public)
        else:
            write_atomically(
                self._path, pretty(keyless.sign_keyless(dsse.statement_of(receipt, subjects)))
            )
            with suppress(dsse.UntrustedError):
                entry = open_receipt(self._path, self._policy, None).entry
        warnings = []
        if entry is None or not self.trusted_signers:
            warnings.append(
                "this signer is not a trusted verifier, so `receipt check` will refuse the receipt"
            )
        if entry and ledger.journal.exists():
            try:
                ledger.prepare()
                ledger.append([entry], partial(sign_checkpoint, key=self._key or log_key(ledger)))
                warnings += filter(None, [ledger.catch_up()])
            except (WfledgerError, OSError) as error:
                warnings.append(f"the receipt was written, but not to the ledger: {error}")
        return warnings


class Opened(NamedTuple):
    signer: str
    receipt: Receipt
    entry: ReceiptEntry


def read_receipt(path: Path) -> tuple[Envelope, keyless.Bundle | None]:
    """Its envelope, and the Sigstore bundle around that if there is one. Nothing is checked."""
    value = parse_json(read_file(path, hint="`verify --receipt` writes it"), str(path))
    if not isinstance(value, dict) or not value.keys() & {"payload", "dsseEnvelope"}:
        raise InputError(f"{path} is not a receipt", hint="name what `verify --receipt` wrote")
    if "dsseEnvelope" in value:
        return keyless.envelope_of(value, str(path)), value
    return convert(value, Envelope, str(path)), None


def open_receipt(path: Path, policy: Policy, ledger: Ledger | None) -> Opened:
    """Only a retired key takes the ledger. Raises UntrustedError."""
    envelope, bundle = read_receipt(path)
    predates = partial(under_pinned_checkpoint, envelope, ledger)
    authentic = authenticate(envelope, Receipt, policy, bundle=bundle, predates=predates)
    name = min(authentic.signers)
    entry = signed_entry(ReceiptEntry, envelope, authentic.signers[name], bundle)
    return Opened(name, authentic.statement.predicate, entry)


def check_receipt(
    path: str | Path,
    base: str | None = None,
    head: str = "HEAD",
    *,
    policy: str | Path | None = None,
    reference_index: str | None = None,
    repo: str | Path = ".",
    ledger: str | Path | None = None,
) -> ReceiptCheck:
    """Whether a trusted verifier passed `head` and, if it is given, against `base`."""
    read_receipt(Path(path))
    git = Git(repo)
    new = git.commit(head, "head")
    old = git.commit(base, "base") if base is not None else None
    notes = [] if old else ["the base is unchecked; pass --base to demand one"]
    if old:
        trusted = trusted_policy(old, policy)
    else:
        trusted, source = ambient_policy(git, policy)
        notes.append(f"trust comes from {source}")
    result = partial(ReceiptCheck, base_checked=old is not None, notes=notes)
    current = trusted if policy else with_revocations(trusted, git)
    try:
        signer, receipt, _ = open_receipt(Path(path), current, Ledger.locate(ledger, git.root))
    except dsse.UntrustedError as error:
        return result(status="rejected", problems=[f"{path}: {error}"])
    revoked = (
        n
        for n, k in current.keys.items()
        if k.status == "revoked" and k.signer in receipt.producers
    )
    problems = [f"it rests on evidence from {name!r}, who is revoked" for name in revoked]
    if (receipt.head, receipt.tree) != (new.id, new.tree):
        problems.append(f"it is for commit {receipt.head[:12]}, but head is {new.id[:12]}")
    if old and receipt.base != old.id:
        problems.append(f"it was verified against {receipt.base[:12]}, but base is {old.id[:12]}")
    if reference_index is not None and receipt.reference_index != reference_index.strip().lower():
        problems.append(f"its reference pin is {receipt.reference_index}, not {reference_index}")
    if receipt.policy_sha256 != trusted.sha256:
        (problems if old else notes).append("it was verified under a policy other than this one")
    return result(
        status="rejected" if problems else "valid",
        problems=[f"{path}: {problem}; verify again" for problem in problems],
        signer=signer,
        receipt=receipt,
    )


def _passed(case: CaseVerdict) -> PassedCase:
    fields = msgspec.to_builtins(case)
    del fields["reasons"]  # They are in the acceptances that it names.
    return msgspec.convert(fields, PassedCase)
