"""Signs a statement, logs it, and packs it with its proof as evidence."""

import base64
from collections.abc import Sequence
from functools import partial

from ..attest import dsse
from ..attest.keys import SigningKey
from ..attest.notes import sign_checkpoint
from ..ledger.git import Commit
from ..ledger.store import Ledger
from ..schemas.entries import AttestationEntry, TestsEntry
from ..schemas.evidence import Evidence, Lists, Proof
from ..schemas.records import now
from ..schemas.statements import Replay, TestRun
from ..verifier.evidence import Run
from .recorder import Recorder


def attest(recorder: Recorder, runs: Sequence[Run]) -> Evidence:
    commit, lists = recorder.head.project.commit, Lists.empty()
    for run in runs:
        lists.outputs.update(run.other_outputs)
        if run.manifest:
            lists.add(run.manifest)
    statement = Replay(
        origin=recorder.ledger.journal.origin,
        commit=commit.id,
        tree=commit.tree,
        created_at=now(),
        runs=tuple(run.claim for run in runs),
    )
    return publish(statement, lists, commit, recorder.ledger, recorder.key)


def publish(
    statement: Replay | TestRun, lists: Lists, commit: Commit, ledger: Ledger, key: SigningKey
) -> Evidence:
    envelope = dsse.sign(statement, [("commit", commit.sha256)], key)
    entry: AttestationEntry | TestsEntry
    if isinstance(statement, Replay):
        entry = dsse.log_entry(AttestationEntry, envelope, key.public)
    else:
        entry = dsse.log_entry(TestsEntry, envelope, key.public)
    index, head = ledger.append([entry], partial(sign_checkpoint, key=key))
    hashes = (base64.b64encode(value).decode() for value in ledger.journal.prove(index, index + 1))
    proof = Proof(index=index, hashes=tuple(hashes), checkpoint=head.note)
    return Evidence(
        format="wfledger.evidence", version=1, envelope=envelope, proof=proof, lists=lists
    )
