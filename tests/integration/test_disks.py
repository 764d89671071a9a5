"""A ledger on a disk that is really full, or really read-only, in a mount namespace of its own."""

import os
import subprocess
import sys

SCRIPT = """
w() { "$PYTHON" -P -m wfledger.cli "$@"; }
refused() { ! w "$@" &> "$NOTES/error" && grep -q "$WHY" "$NOTES/error"; }
mount -t tmpfs -o size=48m ledger "$WFLEDGER_LEDGER"
cp -r .wfledger/. "$WFLEDGER_LEDGER"
w log checkpoint > "$NOTES/head"

dd if=/dev/zero of="$WFLEDGER_LEDGER/filler" bs=1M 2> /dev/null || true
WHY="No space left" refused replay net
w sql "select count(*) from runs"
rm "$WFLEDGER_LEDGER/filler"
w replay net --out "$NOTES/evidence.json"
w fsck --deep --repair --checkpoint "$NOTES/head"

mount -o remount,ro "$WFLEDGER_LEDGER"
WHY="Read-only" refused replay net
w sql "select count(*) from runs"
w fsck --deep --checkpoint "$NOTES/head"
w explain net
w log prove 0 > /dev/null
w push "$NOTES/share"
w verify --base main --evidence "$NOTES/evidence.json" --deep --receipt "$NOTES/receipt.json"
"""


def test_a_full_disk_and_a_read_only_ledger(project, tmp_path, as_root):
    project.refactor()
    (tmp_path / "disk").mkdir()
    variables = {
        "PYTHON": sys.executable,
        "NOTES": tmp_path,
        "WFLEDGER_LEDGER": tmp_path / "disk",
        "WFLEDGER_KEY": project.key,
        "XDG_CACHE_HOME": tmp_path / "cache",
        "PATH": os.environ["PATH"],
        "GIT_CONFIG_COUNT": 1,
        "GIT_CONFIG_KEY_0": "safe.directory",
        "GIT_CONFIG_VALUE_0": "*",
    }
    command = [
        "env",
        *(f"{name}={value}" for name, value in variables.items()),
        "bash",
        "-exc",
        SCRIPT,
    ]
    done = subprocess.run(
        [*as_root, "unshare", "--mount", *command], cwd=project.root, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr + (tmp_path / "error").read_text()
