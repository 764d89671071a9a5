"""Signs a pass, and checks such a signature later, offline."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal

import msgspec

from ..attest import dsse
from ..attest.keys import load_key
from ..attest.notes import sign_checkpoint
from ..attest.policy import authenticate, has_role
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
from .planner import Plan
from .project import ambient_policy, trusted_policy
from .verdict import CaseVerdict, Verdict


class ReceiptCheck(Result, kw_only=True, frozen=True):
    """`receipt` is what was signed, if a trusted verifier signed it."""

    status: Literal["valid", "rejected"]
    problems: list[str]
    base_checked: bool
    notes: list[str]
    signer: str | None = None
    receipt: Receipt | None = None


class ReceiptWriter:
    def __init__(
        self, path: Path, key: str | Path | None, evidence: Sequence[str | Path], policy: Policy
    ) -> None:
        """Fails at once if a receipt could not be written."""
        if any(path.resolve() == Path(other).resolve() for other in evidence):
            raise InputError(f"the receipt would overwrite {path}", hint="name another file")
        self._path = path
        self._key = load_key(key)
        self._policy = policy
        trusted = has_role(policy, self._key.public, "verifier")
        self.trusted_key = self._key.public.text if trusted else None
        prepare_output(path)

    def write(
        self,
        verdict: Verdict,
        plan: Plan,
        files: dict[str, bytes],
        checkpoints: Sequence[str],
        head: Commit,
        ledger: Ledger,
        all_cases: bool,
    ) -> list[str]:
        """Returns warnings."""
        from importlib.metadata import version

        assert verdict.status != "rejected"
        receipt = Receipt(
            repository=head.git.name(),
            base=verdict.base,
            head=verdict.head,
            tree=head.tree,
            policy_sha256=self._policy.sha256,
            status=verdict.status,
            scope="all" if all_cases else "diff",
            cases={case_id: _passed(case) for case_id, case in verdict.cases.items()},
            checks=tuple(check.name for check in verdict.checks),
            policy_changes=tuple(verdict.policy_changes),
            checkpoints=tuple(checkpoints),
            verified_at=now(),
            verifier_version=version("wfledger"),
        )
        subjects = [(printable(Path(name).name), sha256(data)) for name, data in files.items()]
        envelope = dsse.sign(receipt, [*subjects, ("plan", sha256(pretty(plan)))], self._key)
        write_atomically(self._path, pretty(envelope))
        warnings = []
        if self.trusted_key is None:
            warnings.append(
                "this key is not a trusted verifier, so `receipt check` will refuse the receipt"
            )
        if ledger.journal.exists():
            try:
                ledger.prepare()
                entry = dsse.log_entry(ReceiptEntry, envelope, self._key.public)
                ledger.append([entry], partial(sign_checkpoint, key=self._key))
                warnings += filter(None, [ledger.catch_up()])
            except (WfledgerError, OSError) as error:
                warnings.append(f"the receipt was written, but not to the ledger: {error}")
        return warnings


def check_receipt(
    path: str | Path,
    base: str | None = None,
    head: str = "HEAD",
    *,
    policy: str | Path | None = None,
    repo: str | Path = ".",
) -> ReceiptCheck:
    """Whether a trusted verifier passed `head` and, if it is given, against `base`."""
    value = parse_json(read_file(Path(path), hint="`verify --receipt` writes it"), str(path))
    if not isinstance(value, dict) or "payload" not in value:
        raise InputError(f"{path} is not a receipt", hint="name what `verify --receipt` wrote")
    envelope = convert(value, Envelope, str(path))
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
    try:
        authentic = authenticate(envelope, Receipt, trusted)
    except dsse.UntrustedError as error:
        return result(status="rejected", problems=[f"{path}: {error}"])
    receipt, problems = authentic.statement.predicate, []
    if (receipt.head, receipt.tree) != (new.id, new.tree):
        problems.append(f"it is for commit {receipt.head[:12]}, but head is {new.id[:12]}")
    if old and receipt.base != old.id:
        problems.append(f"it was verified against {receipt.base[:12]}, but base is {old.id[:12]}")
    if receipt.policy_sha256 != trusted.sha256:
        (problems if old else notes).append("it was verified under a policy other than this one")
    return result(
        status="rejected" if problems else "valid",
        problems=[f"{path}: {problem}; verify again" for problem in problems],
        signer=min(authentic.signers),
        receipt=receipt,
    )


def _passed(case: CaseVerdict) -> PassedCase:
    fields = msgspec.to_builtins(case)
    del fields["reasons"]  # They are in the acceptances that it names.
    return msgspec.convert(fields, PassedCase)
