"""Turns an evidence file into runs that can be believed: signed, logged, and of head's source."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass

from ..attest.dsse import UntrustedError, log_entry
from ..attest.keys import PublicKey
from ..attest.notes import open_checkpoint
from ..attest.policy import authenticate
from ..ledger import merkle
from ..ledger.snapshot import describe_files
from ..schemas.config import Policy
from ..schemas.entries import AttestationEntry, encode_entry
from ..schemas.errors import some
from ..schemas.evidence import Evidence, Lists
from ..schemas.manifest import Manifest, Output
from ..schemas.statements import Replay, RunClaim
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
    replay: Replay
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


def source_mismatches(
    attested: Attested, head: Dependencies, policy: Policy
) -> Iterator[tuple[Run | None, str]]:
    """`source-matches`: each problem, with the run it concerns or None for all."""
    replay, commit, scope = attested.replay, head.project.commit, policy.evidence_matches
    same = replay.tree == commit.tree and (replay.commit == commit.id or scope != "commit")
    if not same and scope != "fingerprint":
        yield None, f"it is for commit {replay.commit[:12]}, but head is {commit.id[:12]}"
        return
    manifests = [run.manifest for run in attested.runs if run.manifest]
    actual = describe_files(commit, {file.name for m in manifests for file in m.sources})
    for run in attested.runs:
        case_id, sources = run.claim.case, run.manifest.sources if run.manifest else ()
        if wrong := [file.name for file in sources if actual.get(file.name) != file]:
            yield run, f"its run read source files that are not head's: {some(wrong)}"
        elif not same and case_id in head.project.cases:
            read = (file.name for file in sources)
            if run.claim.fingerprint != fingerprint(head, case_id, read):
                yield run, f"what it depends on changed since commit {replay.commit[:12]}"


def _not_in_log(attested: Attested, key: PublicKey, origins: tuple[str, ...]) -> str | None:
    proof, origin = attested.evidence.proof, attested.replay.origin
    checkpoint = open_checkpoint(proof.checkpoint, key)
    if checkpoint is None:
        return "its checkpoint is not signed by its producer"
    if checkpoint.origin != origin:
        return f"its checkpoint is of the log {checkpoint.origin}, not {origin}"
    if origins and origin not in origins:
        return f"it comes from the log {origin}, and the policy pins {some(origins)}"
    entry = log_entry(AttestationEntry, attested.evidence.envelope, key)
    leaf = merkle.leaf_hash(encode_entry(entry))
    try:
        hashes = [base64.b64decode(value, validate=True) for value in proof.hashes]
    except ValueError:
        return "its inclusion proof is not base64"
    if not merkle.verify_inclusion(leaf, proof.index, checkpoint.size, hashes, checkpoint.root):
        return "its inclusion proof does not lead to the signed root"
    return None
