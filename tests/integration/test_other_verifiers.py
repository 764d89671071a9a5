"""Programs that know nothing of wfledger accept what it signs."""

import json
import subprocess

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from securesystemslib.dsse import Envelope
from securesystemslib.signer import SSlibKey


@pytest.fixture
def receipt(project, tmp_path):
    project.refactor()
    assert project.gate(receipt=tmp_path / "receipt.json").passed
    return tmp_path / "receipt.json"


def test_cosign_accepts_a_receipt_for_its_subjects_alone(project, receipt, tmp_path):
    def cosign(subject, key=project.key, kind="urn:wfledger:receipt:v1"):
        command = ["cosign", "verify-blob-attestation", "--key", f"{key}.pub"]
        command += ["--insecure-ignore-tlog", "--signature", receipt, "--type", kind, subject]
        return subprocess.run(command, capture_output=True, text=True)

    project.cli("plan", "--base", "main", "--output", tmp_path / "plan.json")
    for subject in (project.evidence, tmp_path / "plan.json"):
        done = cosign(subject)
        assert (done.returncode, "Verified OK" in done.stderr) == (0, True), done.stderr
    assert cosign(project.root / "net.py").returncode
    assert cosign(project.evidence, key=project.new_key("stranger")).returncode
    assert cosign(project.evidence, kind="urn:wfledger:replay:v1").returncode


def test_securesystemslib_accepts_a_receipt(project, receipt):
    envelope = json.loads(receipt.read_text())
    keyid = envelope["signatures"][0]["keyid"]
    public = load_pem_public_key(project.key.with_name("key.pem.pub").read_bytes())
    key = SSlibKey.from_crypto(public, keyid=keyid)
    assert list(Envelope.from_dict(envelope).verify([key], 1)) == [keyid]
