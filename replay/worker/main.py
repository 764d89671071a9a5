"""Reads a request on standard input, runs the case, and writes raw outputs and a report."""

import ctypes
import importlib
import json
import os
import signal
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import CaseError, environment
from .strays import stop_children

# These list every folder on the import path, whatever the case wants from it.
_IMPORTERS = ("importlib", "_frozen_importlib", "pkg_resources")


def main(preloaded: set[str]) -> None:
    """`preloaded` has the modules that the interpreter's start-up brought in."""
    request = json.loads(sys.stdin.buffer.read())
    _die_with(request["launcher"])
    pid, search_path, launched = os.getpid(), list(sys.path), dict(os.environ)
    read, written, listed = _record_opens()
    isolated = request.get("isolated", False)
    report = _probe(request["probe"]) if "probe" in request else _run(request)
    # A process that the case forked may find its way back here.
    if os.getpid() == pid:
        report["isolated"] = isolated
        report["opened"] = sorted({*read, *environment.mapped_files()} - written)
        report["listed"] = sorted(listed)
        report["modules"] = environment.loaded_modules(preloaded)
        report |= environment.describe(request, report["modules"], search_path, launched)
        Path(request["report"]).write_text(json.dumps(report))
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    stop_children(os.getpid())
    os._exit(0)  # A thread that the case left running would hold up an ordinary exit.


def _run(request: dict[str, Any]) -> dict[str, Any]:
    capture = execution = None
    try:
        # Imported before the project is on the path, so that it cannot shadow what they need.
        from .capture import Capture
        from .target import Execution

        sys.path[:0] = request["roots"]
        inherited = filter(None, [os.environ.get("PYTHONPATH")])
        os.environ["PYTHONPATH"] = os.pathsep.join([*request["roots"], *inherited])
        ignored = request["case"].get("ignore_outputs", [])
        capture = Capture(Path(request["raw"]), ignored, request["aliases"])
        execution = Execution(request, capture)
        execution.run()
        report: dict[str, Any] = {"selected": capture.selected, "saved": execution.saved}
        report |= {"written": execution.written, "rewritten": execution.rewritten}
    except BaseException as error:
        traceback.print_exc()
        step = capture.step if capture else None
        place = f"in the step {step}, " if step and len(request["steps"]) > 1 else ""
        report = {"error": place + _describe(error, request["source"]), "failed_step": step}
    if capture is not None and execution is not None:
        report["outputs"] = capture.outputs
        report["events"] = execution.events
        report["trace"] = execution.tracer.events if execution.tracer else None
    return report


def _probe(wanted: dict[str, bool]) -> dict[str, Any]:
    """Runs no case. It only brings up what `environment.describe` needs to see."""
    try:
        importlib.import_module("numpy")
        if wanted["cuda"]:
            importlib.import_module("torch").cuda.init()
        return {"build": environment.torch_build()}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


def _die_with(launcher: int) -> None:
    if sys.platform == "linux":
        pr_set_pdeathsig, pr_set_child_subreaper = 1, 36
        ctypes.CDLL(None).prctl(pr_set_child_subreaper, 1)
        ctypes.CDLL(None).prctl(pr_set_pdeathsig, signal.SIGKILL)
        with suppress(PermissionError):
            os.kill(launcher, 0)  # Raises if it died before that call.


def _record_opens() -> tuple[set[str], set[str], set[str]]:
    """From now on, the files that Python reads and makes, and the folders that it lists."""
    read: set[str] = set()
    written: set[str] = set()
    listed: set[str] = set()

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(args[0], int):
            with suppress(Exception):
                path = os.path.abspath(os.fsdecode(args[0]))
                if args[2] & (os.O_TRUNC | os.O_EXCL) and path not in read:
                    written.add(path)
                elif not args[2] & os.O_WRONLY:
                    read.add(path)
        elif event in ("os.listdir", "os.scandir"):
            with suppress(Exception):
                if not sys._getframe(1).f_globals["__name__"].startswith(_IMPORTERS):
                    listed.add(os.path.abspath(os.fsdecode(args[0] or ".")))

    sys.addaudithook(hook)
    return read, written, listed


def _describe(error: BaseException, source: str) -> str:
    if isinstance(error, CaseError):
        return str(error)
    text = f"{type(error).__name__}: {error}"
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename.startswith(source)]
    if frames:
        text += f" (at {os.path.relpath(frames[-1].filename, source)}:{frames[-1].lineno})"
    return text
