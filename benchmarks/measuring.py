"""A whole command's time and peak memory."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

WFLEDGER = (str(Path(sys.executable).with_name("wfledger")),)

# Linux hands a parent's peak down to its child, so a small process starts the command.
_STARTER = """
import os, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as file:
    print(time.perf_counter() - began, usage.ru_maxrss, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    seconds: float
    peak: int


def measure(command: Sequence[object], cwd: Path, **variables: str) -> Cost:
    with tempfile.NamedTemporaryFile("r") as note:
        done = subprocess.run(
            [sys.executable, "-SIc", _STARTER, note.name, *map(str, command)],
            cwd=cwd,
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise SystemExit(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        seconds, peak = note.read().split()
    return Cost(float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024))
