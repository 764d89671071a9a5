"""Finds the processes that a run left, by a variable that they all inherit."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

RUN_MARKER = "WFLEDGER_RUN"


def marked(name: str, value: str) -> list[int]:
    marker, found = f"\0{name}={value}\0".encode(), []
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if marker in b"\0" + (path / "environ").read_bytes():
                found.append(int(path.name))
    return [pid for pid in found if pid != os.getpid()]


def stop_marked(name: str, value: str) -> list[int]:
    """Returns those that are still there after five seconds."""
    deadline = time.monotonic() + 5
    while (found := marked(name, value)) and time.monotonic() < deadline:
        for pid in found:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)
    return found
