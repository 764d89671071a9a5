"""Hashes what a worker left, stores it, and holds it to the case's contracts.

The worker's own account of its bytes is not believed, and nothing here unpickles.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from ..ledger.arrays import Stored
from ..ledger.hashing import hash_file
from ..ledger.objects import ObjectStore
from ..schemas.case import Case
from ..schemas.contracts import broken_contracts
from ..schemas.details import Details
from ..schemas.errors import some
from ..schemas.manifest import Environment, File, Output, by_name
from .execution import Execution, Site
from .outcome import Outcome, RunError
from .outputs import describe_output
from .report import Report


class _Gathered(NamedTuple):
    outputs: dict[str, Output]
    paths: dict[str, Path]
    steps: dict[str, str]
    exports: dict[str, Path]
    problems: list[str]
    decoders: dict[str, str]
    events: tuple[dict[str, str], ...]
    # Returned names of files that the run wrote, and whose content became no output.
    unguarded: list[str]


def note_facts(execution: Execution, outcome: Outcome) -> None:
    """What is known of a run even if it raised."""
    report = execution.report
    outcome.environment = Environment(facts=report.facts, packages=report.packages)
    outcome.installed, outcome.peak_memory = report.installed, report.peak_memory
    outcome.runtime, outcome.events = report.runtime, report.events
    outcome.details = Details(failed_step=report.failed_step, trace=report.trace)


def collect(
    case: Case, execution: Execution, site: Site, objects: ObjectStore, outcome: Outcome
) -> None:
    from .ranges import out_of_range

    report = execution.report
    found = _gather(case, report, site)
    for name, output in found.outputs.items():
        objects.take(found.paths[name], output.sha256)
    outcome.outputs = by_name(found.outputs.values())
    outcome.exports = by_name(keep(objects, name, path) for name, path in found.exports.items())
    outcome.environment = Environment(facts=report.facts, packages=report.packages | found.decoders)
    silent = [event for event in report.events if event["status"] == "no_error"]
    outcome.details = Details(
        steps=found.steps, failed_step=silent[0]["name"] if silent else None, trace=report.trace
    )
    if found.unguarded:
        outcome.warnings.append(
            f"{some(found.unguarded, 3)} names a file whose content is not compared; "
            "add it to `export_artifacts`"
        )
    problems = [f"the step {event['name']} did not raise {event['type']}" for event in silent]
    problems += found.problems + broken_contracts(case, outcome.outputs)
    for name, contract in case.array_contracts.items():
        if held := found.outputs.get(name):
            array = Stored.at(objects.path(held.sha256), held.dtype, held.shape)
            problems += out_of_range(name, array, contract)
    if execution.resumed:
        problems += _resume_faults(case, found, _gather(case, execution.resumed, site.resumed))
    if problems:
        raise RunError("contract", some(problems, 5, "; "))


def keep(objects: ObjectStore, name: str, path: Path) -> File:
    file = File(name=name, sha256=hash_file(path), size=path.stat().st_size)
    objects.copy(path, file.sha256)
    return file


def _gather(case: Case, report: Report, site: Site) -> _Gathered:
    from .exports import Exports
    from .worker.capture import Capture

    (site.work / "decoded").mkdir()
    capture = Capture(site.work / "decoded", list(case.ignore_outputs), site.aliases)
    for raw in report.outputs:
        if Path(raw.file).parent != site.work / "raw":
            raise RunError("crash", f"the worker put {raw.name} outside its folder")
        capture.adopt(msgspec.to_builtins(raw))
    exports = Exports(case, report, site.output_dir, capture)
    exports.decode_all()
    paths = {raw["name"]: Path(raw["file"]) for raw in capture.outputs}
    outputs = {
        raw["name"]: describe_output(
            raw["name"], raw["dtype"], tuple(raw["shape"]), paths[raw["name"]]
        )
        for raw in capture.outputs
    }
    unguarded = []
    for name in (name for name, output in outputs.items() if output.dtype == "path"):
        before, marker, rest = paths[name].read_text(errors="replace").partition("${OUTPUT_DIR}/")
        if marker and not before and (site.output_dir / rest).is_file():
            unguarded += [name] * (site.output_dir / rest not in exports.read)
    steps = {raw["name"]: raw["step"] for raw in capture.outputs if raw["step"]}
    return _Gathered(
        outputs,
        paths,
        steps,
        exports.files,
        exports.problems,
        capture.decoders,
        report.events,
        unguarded,
    )


def _resume_faults(case: Case, whole: _Gathered, resumed: _Gathered) -> Iterator[str]:
    assert case.resume is not None
    names = [step.name for step in case.steps]
    later = names[names.index(case.resume.after) + 1 :]

    def of_later_steps(run: _Gathered) -> dict[str, Output]:
        # Passes are numbered from each process's start, and unused generators are not saved.
        return {
            name: output
            for name, output in run.outputs.items()
            if run.steps.get(name) in later and not name.startswith(("forward.", "rng."))
        }

    want, got = of_later_steps(whole), of_later_steps(resumed)
    steps = resumed.steps | whole.steps
    moved = sorted(
        (name for name in want | got if want.get(name) != got.get(name)),
        key=lambda name: later.index(steps[name]) if steps[name] in later else 0,
    )
    if not want:
        yield f"no step after {case.resume.after} has an output, so `resume` checks nothing"
    if moved:
        yield (
            f"restored after {case.resume.after} in a fresh process, it gave another "
            f"{some(moved)}; {case.resume.save}() must return all the state, generators too"
        )
    for event in (event for event in resumed.events if event["status"] == "no_error"):
        yield f"after resuming, the step {event['name']} did not raise {event['type']}"
