"""Runs the worker on the far side of a launcher prefix, where the launcher cannot signal it.

The request is the first line of standard input. When that input closes, the run is over.
"""

import json
import os
import select
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress

from .strays import RUN_MARKER, stop_marked, stop_worker


def main(preloaded: set[str]) -> None:
    request = json.loads(sys.stdin.buffer.readline())
    request["launcher"] = os.getpid()
    request["isolated"] = _is_isolated(request["key_file"], request["user"])
    with tempfile.TemporaryFile() as stdin:
        stdin.write(json.dumps(request).encode())
        stdin.seek(0)
        worker = subprocess.Popen(
            [sys.executable, *request["arguments"]],
            cwd=request["cwd"],
            env={**os.environ, **request["variables"]},
            stdin=stdin,
            start_new_session=True,
        )
    while worker.poll() is None and not select.select([sys.stdin], [], [], 0.01)[0]:
        pass
    if worker.poll() is None:
        stop_worker(worker.pid)
    with suppress(OSError):
        os.killpg(worker.pid, signal.SIGKILL)
    status = worker.wait()
    stop_marked(RUN_MARKER, request["variables"][RUN_MARKER])
    _open_up(request["work"])
    sys.exit(128 - status if status < 0 else status)


def _is_isolated(key_file: str | None, signer: int | None) -> bool:
    if not key_file:
        return signer is not None and os.geteuid() not in (0, signer)
    try:
        open(key_file, "rb").close()
    except OSError:
        return True
    return False


def _open_up(top: str) -> None:
    """So that the launcher can read and remove what another user wrote."""
    for folder, folders, files in os.walk(top):
        for name in (*folders, *files):
            with suppress(OSError):
                if not os.path.islink(path := os.path.join(folder, name)):
                    os.chmod(path, 0o777 if name in folders else 0o644)
