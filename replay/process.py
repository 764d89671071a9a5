"""Starts the worker, waits for it within a time limit, and leaves none of its processes behind."""

import json
import os
import secrets
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..schemas.errors import InputError
from .reads import ReadWatcher

DEFAULT_TIMEOUT = 1800.0

# Loads the worker under a private name and keeps its folder, and the current one, off sys.path.
_BOOTSTRAP = """
import sys
preloaded = set(sys.modules)
sys.path[:] = filter(None, sys.path)
if sys.version_info < (3, 10):
    sys.exit("the case's Python must be 3.10 or later")
import importlib.util
spec = importlib.util.spec_from_file_location("_wfledger_worker", sys.argv.pop())
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])
importlib.import_module(spec.name + ".main").main(preloaded)
"""

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
_MARKER = "WFLEDGER_RUN"


def find_python(given: str | Path | None) -> str:
    chosen = os.path.expanduser(given or os.environ.get("WFLEDGER_PYTHON") or sys.executable)
    if not (found := shutil.which(chosen)):
        raise InputError(f"{chosen} is not a program", hint="give --python the model's interpreter")
    # Not resolved: a virtual environment's interpreter is a link, and is known by its place.
    return os.path.abspath(found)


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{secrets.token_hex(4)}"


def thread_counts() -> dict[str, str]:
    """One thread, unless the user asked otherwise: a sum's rounding depends on its split."""
    count = os.environ.get("OMP_NUM_THREADS") or "1"
    return {name: os.environ.get(name) or count for name in _THREAD_VARIABLES}


def worker_environment(run_id: str, *, deterministic: bool) -> dict[str, str]:
    defaults = {"HF_HUB_OFFLINE": "1", "TRANSFORMERS_OFFLINE": "1", "PYTHONHASHSEED": "0"}
    if deterministic:
        defaults["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"  # Read once, when cuBLAS starts.
    # A bytecode cache outside the snapshot would outlive it; the last three name the checkout.
    dropped = ("WFLEDGER_KEY", "PYTHONPYCACHEPREFIX", "GIT_DIR", "GIT_WORK_TREE", "PWD")
    inherited = {name: value for name, value in os.environ.items() if name not in dropped}
    return defaults | inherited | thread_counts() | {_MARKER: run_id, "PYTHONUNBUFFERED": "1"}


def run_worker(
    python: str,
    request: Mapping[str, Any],
    environment: Mapping[str, str],
    log: Path,
    timeout: float,
    watcher: ReadWatcher,
) -> int | None:
    """The worker's exit status, or None if its time ran out."""
    worker = Path(__file__).with_name("worker") / "__init__.py"
    deadline = time.monotonic() + timeout
    # The request may hold secrets from the environment, so it goes in a file with no name.
    with log.open("ab") as output, tempfile.TemporaryFile() as stdin:
        stdin.write(json.dumps({**request, "launcher": os.getpid()}).encode())
        stdin.seek(0)
        process = subprocess.Popen(
            [python, "-c", _BOOTSTRAP, worker],
            cwd=request["cwd"],
            env=environment,
            stdin=stdin,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        while process.poll() is None and time.monotonic() < deadline:
            select.select(watcher.descriptors, [], [], 0.01)
            watcher.drain()
        return process.poll()
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        _stop_strays(environment[_MARKER])
        watcher.drain()


def _stop_strays(run_id: str) -> None:
    """Kills descendants that left the process group. They still carry the run's marker."""
    marker = f"\0{_MARKER}={run_id}\0".encode()
    for _ in range(500):
        found = False
        for path in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if marker in b"\0" + (path / "environ").read_bytes():
                    os.kill(int(path.name), signal.SIGKILL)
                    found = True
        if not found:
            return
        time.sleep(0.01)
