"""Runs one case from a snapshot, and vouches for what it did."""

import json
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from ..ledger.hashing import Hasher, hash_file
from ..ledger.objects import ObjectStore
from ..ledger.snapshot import Snapshot
from ..schemas.case import Case
from ..schemas.contracts import broken_contracts
from ..schemas.entries import Failure
from ..schemas.errors import InputError, some
from ..schemas.manifest import Environment, File, Output, by_name
from ..schemas.paths import names_output
from .assets import hash_assets, locate_assets
from .expansion import expand
from .exports import find_exports
from .outputs import describe_output
from .process import run_worker, thread_counts, worker_environment
from .reads import ReadWatcher
from .redaction import redact
from .report import Report, read_report
from .sources import foreign_code, lfs_pointers, used_sources

DEFAULT_TIMEOUT = 1800.0

_LOG_LIMIT = 4 << 20
_ERROR_LIMIT = 1000


@dataclass
class Outcome:
    """As much as is known of a run. With no `failure` it passed."""

    failure: Failure | None = None
    error: str | None = None
    assets: tuple[File, ...] | None = None
    environment: Environment | None = None
    installed: dict[str, str] | None = None
    sources: tuple[File, ...] | None = None
    outputs: tuple[Output, ...] | None = None
    exports: tuple[File, ...] | None = None
    log: str | None = None
    warnings: list[str] = field(default_factory=list)


class _RunError(Exception):
    def __init__(self, failure: Failure, message: str) -> None:
        super().__init__(message)
        self.failure = failure


def find_python(given: str | Path | None) -> str:
    chosen = os.path.expanduser(given or os.environ.get("WFLEDGER_PYTHON") or sys.executable)
    if not (found := shutil.which(chosen)):
        raise InputError(f"{chosen} is not a program", hint="give --python the model's interpreter")
    # Not resolved: a virtual environment's interpreter is a link, and is known by its place.
    return os.path.abspath(found)


@dataclass
class Launcher:
    snapshot: Snapshot
    source_roots: Sequence[str]
    objects: ObjectStore
    hasher: Hasher
    python: str
    timeout: float

    def run(self, run_id: str, case: Case) -> Outcome:
        outcome = Outcome()
        # Beside the objects, so that outputs get there by a rename.
        scratch = self.objects.folder.with_name("tmp")
        scratch.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
            work = Path(folder).resolve()
            try:
                self._run(run_id, case, work, outcome)
            except _RunError as error:
                outcome.failure, outcome.error = error.failure, str(error)
            except InputError as error:
                outcome.failure, outcome.error = "setup", str(error)
            finally:
                self.snapshot.restore()
            if (work / "log").exists():
                outcome.log = self.objects.put(redact(_tail(work / "log")).encode())
        if outcome.error:
            text = redact(outcome.error).replace(f"{self.snapshot.root}/", "")
            outcome.error = text.encode(errors="backslashreplace").decode()[:_ERROR_LIMIT]
        return outcome

    def _run(self, run_id: str, case: Case, work: Path, outcome: Outcome) -> None:
        source = self.snapshot.root
        with tempfile.TemporaryDirectory(dir=source.parent) as private:
            assets = locate_assets(case.assets, self.snapshot, Path(private))
            outcome.assets = hash_assets(assets, self.hasher, source.parent)
            with closing(ReadWatcher(source)) as watcher:
                report = self._execute(run_id, case, assets, work, watcher)
            outcome.environment, outcome.installed = report.environment, report.installed
            sources = used_sources(
                self.snapshot, {*watcher.opened, *report.opened, *report.modules.values()}
            )
            if not watcher.complete:
                outcome.warnings.append(
                    "inotify was not available or fell behind, so files that native code or child "
                    "processes read are not recorded; declare them as dependencies"
                )
            faults = [
                *lfs_pointers(sources),
                *foreign_code(report, self.snapshot, case.module, assets.values()),
            ]
            faults += self._changed_assets(assets, outcome.assets)
        if changed := self.snapshot.restore():
            faults.append(f"it changed the committed {some(changed)}; write under ${{OUTPUT_DIR}}")
        else:
            outcome.sources = by_name(self._keep(name, path) for name, path in sources.items())
        if faults:
            raise _RunError("tainted", "; ".join([*faults[:3], *filter(None, [report.error])]))
        if report.error:
            raise _RunError("exception", report.error)
        self._collect(case, report, work, outcome)

    def _execute(
        self, run_id: str, case: Case, assets: dict[str, Path], work: Path, watcher: ReadWatcher
    ) -> Report:
        source = self.snapshot.root
        names = {f"ASSET:{name}": str(path) for name, path in assets.items()}
        names["OUTPUT_DIR"] = str(work / "out")
        recipe = json.loads(case.recipe)
        for key in {"load", "call"} & recipe.keys():
            recipe[key] = expand(recipe[key], names, key)
        for name in ("out", "raw"):
            (work / name).mkdir()
        request = {
            "case": recipe,
            "source": str(source),
            "roots": [str(source / root) for root in self.source_roots],
            "output_dir": names["OUTPUT_DIR"],
            "raw": str(work / "raw"),
            "report": str(work / "report.json"),
            "threads": thread_counts(),
            "aliases": {str(source): "."} | {path: f"${{{name}}}" for name, path in names.items()},
        }
        environment = worker_environment(run_id, deterministic=case.deterministic)
        status = run_worker(self.python, request, environment, work / "log", self.timeout, watcher)
        if status is None:
            raise _RunError("timeout", f"it timed out after {self.timeout:g} s; raise --timeout")
        if status or not (report := read_report(work / "report.json")):
            last = _tail(work / "log").strip().rpartition("\n")[2][-300:]
            raise _RunError("crash", f"the worker {_ending(status)}" + f": {last}" * bool(last))
        return report

    def _changed_assets(self, assets: dict[str, Path], before: tuple[File, ...]) -> list[str]:
        try:
            after = hash_assets(assets, self.hasher, self.snapshot.root.parent)
        except InputError as error:
            return [f"its assets changed while it ran: {error.message}"]
        names = sorted({file.name for file in {*before} ^ {*after}})
        return [f"its assets changed while it ran: {some(names)}; keep them still"] * bool(names)

    def _collect(self, case: Case, report: Report, work: Path, outcome: Outcome) -> None:
        outputs = []
        for position, raw in enumerate(report.outputs):
            path = work / "raw" / str(position)
            outputs.append(describe_output(raw.name, raw.dtype, raw.shape, path))
            self.objects.take(path, outputs[-1].sha256)
        problems = []
        try:
            exports = find_exports(work / "out", report.exports, case.export_artifacts)
        except InputError as error:
            exports, problems = {}, [str(error)]
        outcome.exports = by_name(self._keep(name, path) for name, path in exports.items())
        for file in outcome.exports:
            if not names_output(f"export.{file.name}", case.ignore_outputs):
                stored = self.objects.path(file.sha256)
                outputs.append(describe_output(f"export.{file.name}", "bytes", (), stored))
        outcome.outputs = by_name(outputs)
        if problems := problems + broken_contracts(case, outcome.outputs):
            raise _RunError("contract", some(problems, 5, "; "))

    def _keep(self, name: str, path: Path) -> File:
        file = File(name=name, sha256=hash_file(path), size=path.stat().st_size)
        self.objects.copy(path, file.sha256)
        return file


def _tail(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _LOG_LIMIT))
        return file.read(_LOG_LIMIT).decode(errors="replace")


def _ending(status: int) -> str:
    if status >= 0:
        return f"exited with status {status} before it finished"
    cause = ", perhaps for lack of memory" if -status == signal.SIGKILL else ""
    return f"was killed by signal {-status} ({signal.strsignal(-status)}){cause}"
