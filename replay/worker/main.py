"""Reads a request on standard input, runs the case, and writes raw outputs and a report."""

import ctypes
import json
import os
import signal
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import CaseError, environment


def main(preloaded: set[str]) -> None:
    """`preloaded` has the modules that the interpreter's start-up brought in."""
    request = json.loads(sys.stdin.buffer.read())
    _die_with(request["launcher"])
    pid, search_path, opened = os.getpid(), list(sys.path), _record_opens()
    report: dict[str, Any] = {}
    try:
        # Imported before the project is on the path, so that it cannot shadow what they need.
        from .capture import Capture
        from .target import execute

        sys.path[:0] = request["roots"]
        inherited = filter(None, [os.environ.get("PYTHONPATH")])
        os.environ["PYTHONPATH"] = os.pathsep.join([*request["roots"], *inherited])
        case = request["case"]
        capture = Capture(Path(request["raw"]), case.get("ignore_outputs", []), request["aliases"])
        report["exports"] = execute(case, capture, Path(request["output_dir"]))
        report["outputs"] = capture.outputs
    except BaseException as error:
        report = {"error": _describe(error, request["source"])}
        traceback.print_exc()
    # A process that the case forked may find its way back here.
    if os.getpid() == pid:
        report["opened"] = sorted(opened)
        report["modules"] = environment.loaded_modules(preloaded)
        report |= environment.describe(request, report["modules"], search_path)
        Path(request["report"]).write_text(json.dumps(report))
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    os._exit(0)  # A thread that the case left running would hold up an ordinary exit.


def _die_with(launcher: int) -> None:
    if sys.platform == "linux":
        pr_set_pdeathsig = 1
        ctypes.CDLL(None).prctl(pr_set_pdeathsig, signal.SIGKILL)
        with suppress(PermissionError):
            os.kill(launcher, 0)  # Raises if it died before that call.


def _record_opens() -> set[str]:
    opened: set[str] = set()

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(args[0], int) and not args[2] & os.O_WRONLY:
            with suppress(Exception):
                opened.add(os.path.abspath(os.fsdecode(args[0])))

    sys.addaudithook(hook)
    return opened


def _describe(error: BaseException, source: str) -> str:
    if isinstance(error, CaseError):
        return str(error)
    text = f"{type(error).__name__}: {error}"
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename.startswith(source)]
    if frames:
        text += f" (at {os.path.relpath(frames[-1].filename, source)}:{frames[-1].lineno})"
    return text
