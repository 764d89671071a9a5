"""Finds the processes that a run left, by their parents or by a variable that they inherit."""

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


def stop_children(parent: int) -> None:
    """`parent` adopts orphans, so each child that is killed hands its own children up to it."""
    deadline = time.monotonic() + 5
    while (found := _living_children(parent)) and time.monotonic() < deadline:
        for pid in found:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.005)


def _living_children(parent: int) -> list[int]:
    found = []
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError):
            state, its_parent, _ = (path / "stat").read_bytes().rpartition(b")")[2].split(None, 2)
            if int(its_parent) == parent and state != b"Z":
                found.append(int(path.name))
    return found


def stop_worker(pid: int) -> None:
    """Its descendants first, since they are known only for as long as it lives."""
    with suppress(OSError):
        os.kill(pid, signal.SIGSTOP)
        stop_children(pid)
