"""Conditions of the verifier that no whole story reaches."""

import base64

import pytest

from wfledger.attest import dsse
from wfledger.attest.keys import create_key
from wfledger.attest.notes import open_checkpoint, sign_checkpoint
from wfledger.attest.retirement import is_by
from wfledger.ledger.checkpoint import Checkpoint
from wfledger.schemas import statements
from wfledger.schemas.case import Case
from wfledger.schemas.config import Policy, TrustedKey
from wfledger.schemas.contracts import broken_contracts
from wfledger.schemas.entries import Signed
from wfledger.schemas.errors import InputError
from wfledger.schemas.manifest import Output
from wfledger.verifier import check_receipt
from wfledger.verifier.evidence import Attested, not_isolated
from wfledger.verifier.suites import suite_problems

PRODUCED = {"origin": "log", "commit": "0" * 40, "tree": "0" * 40, "created_at": ""}
NO_TESTS = statements.TestRun(
    **PRODUCED,
    clean=True,
    selection=(),
    nodes="0" * 64,
    files={},
    report_sha256="0" * 64,
    problems=(),
)
STRANGER = "— other " + base64.b64encode(bytes(68)).decode() + "\n"


@pytest.fixture
def key(tmp_path):
    return create_key(tmp_path / "key.pem")


@pytest.mark.parametrize(
    "extra",
    ["no newline", "not a signature\n", STRANGER * 100, STRANGER.replace("other", "ot\x01her")],
    ids=range(4),
)
def test_a_malformed_note_counts_for_nothing_even_with_a_good_signature(key, extra):
    note = sign_checkpoint(head := Checkpoint("log", 1, bytes(32)), key).note
    assert (
        open_checkpoint(note + STRANGER, key.public),
        open_checkpoint(note + extra, key.public),
    ) == (head, None)


def test_a_logged_statement_is_a_retired_signers_only_if_it_is_theirs():
    entry = Signed(
        version=1, public_key="a", signature="", statement="", identity="me", issuer="here"
    )
    signers = [
        {"public_key": "a"},
        {"public_key": "b"},
        {"identity": "me", "issuer": "here"},
        {"identity": "me", "issuer": "there"},
    ]
    assert [is_by(entry, TrustedKey(roles=("producer",), **s)) for s in signers] == [
        True,
        False,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("isolated", "passes"), [([], True), ([True, None], True), ([True, False], False)]
)
def test_every_run_that_left_outputs_must_have_been_isolated(isolated, passes):
    runs = tuple(
        statements.RunClaim(
            run="r",
            case="c",
            status="passed",
            fingerprint="",
            isolated=bool(flag),
            roots=None if flag is None else "roots",
        )
        for flag in isolated
    )
    attested = Attested(None, statements.Replay(**PRODUCED, runs=runs), {}, [])
    ways = ("launcher",) if isolated else ("separate_signing",)
    assert (not_isolated(attested, Policy(require_isolation=ways)) is None) == passes


def test_a_suite_with_no_tests_is_read_and_is_no_pass(key):
    assert dsse.read_produced(dsse.sign(NO_TESTS, [("commit", "0" * 64)], key)) == NO_TESTS
    assert [problem.text for problem in suite_problems([NO_TESTS], [], Policy())] == [
        "there are none"
    ]


@pytest.mark.parametrize(
    ("keys", "size", "problem"),
    [({"required_outputs": ("result.b",)}, 1, "result.b"), ({}, 0, "empty")],
)
def test_an_output_that_is_required_or_empty(keys, size, problem):
    outputs = [
        Output(name=f"result.{n}", dtype="uint8", shape=(s,), sha256="", size=s, elements=s)
        for n, s in (("a", size), ("c", 1))
    ]
    (found,) = broken_contracts(Case(target="a:b", **keys), outputs)
    assert problem in found


def test_a_receipt_is_for_one_head_and_one_pin(project, tmp_path):
    project.commit({"README.md": "more"})
    project.verify(receipt=(path := tmp_path / "receipt.json"))
    assert (
        "reference pin"
        in check_receipt(path, reference_index="0" * 64, repo=project.root).problems[0]
    )
    project.commit()
    assert "but head is" in check_receipt(path, repo=project.root).problems[0]
    path.write_text("7")
    with pytest.raises(InputError, match="not a receipt"):
        check_receipt(path, repo=project.root)


def test_what_verify_cannot_be_asked(project):
    with pytest.raises(InputError, match="no change to verify"):
        project.verify()
    project.commit()
    with pytest.raises(InputError, match="signs a receipt"):
        project.verify(sigstore=True)
