"""Turns an evidence file into runs that can be believed: signed, logged, and of head's source."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass

from ..attest.dsse import UntrustedError, claimed_type, log_entry
from ..attest.keys import PublicKey
from ..attest.notes import open_checkpoint
from ..attest.policy import authenticate
from ..ledger import merkle
from ..ledger.git import Commit
from ..ledger.snapshot import describe_files
from ..schemas.config import Policy
from ..schemas.entries import AttestationEntry, TestsEntry, encode_entry
from ..schemas.errors import some
from ..schemas.evidence import Evidence, Lists
from ..schemas.manifest import Manifest, Output
from ..schemas.statements import Replay, RunClaim, Source, TestRun
from .dependencies import Dependencies
from .fingerprints import fingerprint


@dataclass(frozen=True)
class Run:
    """A claim with its lists. `other_outputs` has those of the claim's other runs, by root."""

    claim: RunClaim
    manifest: Manifest | None
    other_outputs: dict[str, tuple[Output, ...]]
    # The log that it is in, and the trusted keys that signed for it.
    origin: str = ""
    producers: tuple[str, ...] = ()


@dataclass(frozen=True)
class Attested:
    evidence: Evidence
    statement: Replay | TestRun
    signers: dict[str, PublicKey]
    runs: list[Run]


def _attach(claim: RunClaim, lists: Lists, origin: str, producers: tuple[str, ...]) -> Run:
    """Raises KeyError with the root of a list that is absent."""
    others = {
        other.outputs: lists.outputs[other.outputs] for other in claim.others if other.outputs
    }
    return Run(
        claim, lists.manifest(claim.roots) if claim.roots else None, others, origin, producers
    )


def open_evidence(evidence: Evidence, policy: Policy) -> Attested:
    """`evidence-signed`. Raises UntrustedError."""
    if claimed_type(evidence.envelope) == TestRun.TYPE:
        tests = authenticate(evidence.envelope, TestRun, policy)
        return Attested(evidence, tests.statement.predicate, tests.signers, [])
    authentic = authenticate(evidence.envelope, Replay, policy)
    replay = authentic.statement.predicate
    if altered := evidence.lists.altered():
        raise UntrustedError(f"{some(altered, 3)} was edited after signing")
    producers = tuple(key.text for key in authentic.signers.values())
    try:
        runs = [_attach(claim, evidence.lists, replay.origin, producers) for claim in replay.runs]
    except KeyError as error:
        raise UntrustedError(f"the signed list {error.args[0]} was removed from it") from None
    return Attested(evidence, replay, authentic.signers, runs)


def not_logged(attested: Attested, policy: Policy) -> str | None:
    """`evidence-logged`. One of its signers must have signed a log that holds it."""
    problems = [
        _not_in_log(attested, key, policy.keys[name].origins)
        for name, key in attested.signers.items()
    ]
    return problems[0] if all(problems) else None


def is_of(source: Source, head: Commit, policy: Policy) -> bool:
    """Whether what was done at `source` was done at head, as far as the policy cares."""
    return source.tree == head.tree and (
        source.commit == head.id or policy.evidence_matches != "commit"
    )


def source_mismatches(
    attested: Attested, head: Dependencies, policy: Policy
) -> Iterator[tuple[Run | None, str]]:
    """`source-matches`: each problem, with the run it concerns or None for all."""
    statement, commit = attested.statement, head.project.commit
    stated = Source(commit=statement.commit, tree=statement.tree)
    widened = policy.evidence_matches == "fingerprint" and isinstance(statement, Replay)
    if not widened and not is_of(stated, commit, policy):
        yield None, f"it is for commit {stated.commit[:12]}, but head is {commit.id[:12]}"
        return
    manifests = [run.manifest for run in attested.runs if run.manifest]
    actual = describe_files(commit, {file.name for m in manifests for file in m.sources})
    for run in attested.runs:
        case_id, sources = run.claim.case, run.manifest.sources if run.manifest else ()
        source = run.claim.reused_from or stated
        # A submodule's files are not in this clone. Its pinned id is in the tree and fingerprint.
        wrong = [
            f.name for f in sources if actual.get(f.name) != f and not commit.submodule_of(f.name)
        ]
        if wrong:
            yield run, f"its run read source files that are not head's: {some(wrong)}"
        elif is_of(source, commit, policy) or case_id not in head.project.cases:
            continue
        elif not widened:
            yield run, f"its run is from commit {source.commit[:12]}, but head is {commit.id[:12]}"
        elif run.claim.fingerprint != fingerprint(head, case_id, (file.name for file in sources)):
            yield run, f"what it depends on changed since commit {source.commit[:12]}"


def _not_in_log(attested: Attested, key: PublicKey, origins: tuple[str, ...]) -> str | None:
    proof, origin = attested.evidence.proof, attested.statement.origin
    checkpoint = open_checkpoint(proof.checkpoint, key)
    if checkpoint is None:
        return "its checkpoint is not signed by its producer"
    if checkpoint.origin != origin:
        return f"its checkpoint is of the log {checkpoint.origin}, not {origin}"
    if origins and origin not in origins:
        return f"it comes from the log {origin}, and the policy pins {some(origins)}"
    kind = AttestationEntry if isinstance(attested.statement, Replay) else TestsEntry
    entry = log_entry(kind, attested.evidence.envelope, key)
    leaf = merkle.leaf_hash(encode_entry(entry))
    try:
        hashes = [base64.b64decode(value, validate=True) for value in proof.hashes]
    except ValueError:
        return "its inclusion proof is not base64"
    if not merkle.verify_inclusion(leaf, proof.index, checkpoint.size, hashes, checkpoint.root):
        return "its inclusion proof does not lead to the signed root"
    return None
