"""`wfledger compare` and `wfledger audit`."""

import math
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

from ...ledger.arrays import Stored, unravel
from ...ledger.hashing import hash_file
from ...replay.decoders import DecodeError
from ...schemas.case import Case
from ...schemas.decoding import read_file
from ...schemas.dtypes import is_float, nonfinite
from ...schemas.errors import InputError, some, suggest
from ...schemas.matrix import parse_case, parse_matrix
from ...schemas.paths import names_output, relative_path
from ...verifier.differences import environment_changes, recipe_changes
from ...verifier.numerics import measure
from .manifest import MANIFEST, DirectoryManifest
from .reading import RunDirectory, UnsoundError

Report = dict[str, Any]

_ONE_RUN = "the candidate is a copy of the reference, not another run"


def compare(reference: Path, candidate: Path, atol: float = 0, rtol: float = 0) -> Report:
    if not (0 <= atol < math.inf and 0 <= rtol < math.inf):
        raise InputError("--atol and --rtol must be finite and not negative", hint="correct them")
    old, new = RunDirectory(reference), RunDirectory(candidate)
    report = _compare(old, new, atol, rtol)
    return report | ({"warnings": [_ONE_RUN]} if old.identity == new.identity else {})


def audit(
    matrix: Path, reference: Path, candidate: Path, source_root: Path, case_ids: Sequence[str] = ()
) -> Report:
    cases = parse_matrix(read_file(matrix), str(matrix))
    for name in (name for name in case_ids if name not in cases):
        raise InputError(
            f"{matrix} has no case {name!r}", hint=suggest(name, cases) or f"it has {some(cases)}"
        )
    if not cases:
        raise InputError(f"{matrix} has no cases", hint="name the matrix that was run")
    for folder in (folder for folder in (reference, candidate, source_root) if not folder.is_dir()):
        raise InputError(f"{folder} is not a folder", hint="check the path")
    reports = {}
    for name in case_ids or cases:
        try:
            old, new = RunDirectory(reference / name), RunDirectory(candidate / name)
            _check_candidate(old, new, cases[name], source_root)
            reports[name] = _compare(old, new, 0, 0)
        except (UnsoundError, InputError) as error:
            reports[name] = {"status": "failed", "error": str(error)}
    passed = all(report["status"] == "passed" for report in reports.values())
    return {"status": "passed" if passed else "failed", "cases": reports}


def _check_candidate(old: RunDirectory, new: RunDirectory, case: Case, source_root: Path) -> None:
    if old.identity == new.identity:
        raise UnsoundError(_ONE_RUN)
    if keys := recipe_changes(case.recipe, _case_of(new).recipe):
        raise UnsoundError(f"the candidate's case is not the matrix's: {some(keys)}")
    if new.manifest.status == "passed" and not new.manifest.source_hashes:
        raise UnsoundError("the candidate records no source files")
    for name, digest in (new.manifest.source_hashes or {}).items():
        path = source_root / relative_path(name, "`source_hashes`")
        if not path.is_file() or hash_file(path) != digest:
            raise UnsoundError(
                f"the candidate ran another {name} than {source_root} has; run it again"
            )


def _compare(old: RunDirectory, new: RunDirectory, atol: float, rtol: float) -> Report:
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="wfledger-")))
        try:
            old.check()
            new.check()
            case = _case_of(new)
            _check_alike(old, new, case)
            ignored = list(case.ignore_outputs)
            want = old.arrays(scratch / "reference", ignored, stack)
            got = new.arrays(scratch / "candidate", ignored, stack)
            left_out = _level(want, got, old.manifest, new.manifest)
            _check_shapes(want, got)
            outputs = {
                name: _measure(name, want[name], got[name], case, atol, rtol)
                for name in sorted(want)
            }
        except (UnsoundError, DecodeError) as error:
            return {"status": "failed", "error": str(error)}
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            ValueError,
            RuntimeError,
            TokenError,
        ) as error:
            return {"status": "failed", "error": f"an archive of arrays is damaged: {error}"}
    status = "passed" if all(output["passed"] for output in outputs.values()) else "failed"
    report = {"status": status, "atol": atol, "rtol": rtol, "outputs": outputs}
    return report | ({"not_compared": left_out} if left_out else {})


def _case_of(run: RunDirectory) -> Case:
    # WorldFoundry ignores unknown keys, so its finished runs may have some.
    known = {
        k: v for k, v in run.manifest.case.items() if k in Case.__struct_fields__ and k != "id"
    }
    return parse_case("recorded", known, str(run.folder / MANIFEST))


def _check_alike(old: RunDirectory, new: RunDirectory, case: Case) -> None:
    a, b = old.manifest, new.manifest
    unknown = [
        k
        for k in a.case | b.case
        if k not in Case.__struct_fields__ and a.case.get(k) != b.case.get(k)
    ]
    for what, changes in (
        ("case", recipe_changes(_case_of(old).recipe, case.recipe) + unknown),
        (
            "assets",
            sorted({name for name, _ in (a.assets or {}).items() ^ (b.assets or {}).items()}),
        ),
        ("runtime", _runtime_changes(a, b)),
        ("exports", sorted({*old.exports()[0]} ^ {*new.exports()[0]})),
    ):
        if changes:
            raise UnsoundError(f"the two runs differ in their {what}: {some(changes)}")


def _runtime_changes(old: DirectoryManifest, new: DirectoryManifest) -> list[str]:
    ours = [m.wfledger.environment for m in (old, new) if m.wfledger and m.wfledger.environment]
    if len(ours) == 2:
        return environment_changes(*ours)
    want, got = (_runtime_facts(manifest) for manifest in (old, new))
    names = want.keys() | got.keys()
    if ours:
        # Ours know nothing of a torch or a GPU that the case never used.
        unused: tuple[str, ...] = (
            () if "torch" in ours[0].packages else ("torch", "cuda", "deterministic")
        )
        unused += () if "gpu" in ours[0].facts else ("gpu", "cudnn", "tf32")
        loaded = {f"package {name}" for name in ours[0].packages} & want.keys() & got.keys()
        names = {n for n in names if n in loaded or not (n.startswith("package ") or n in unused)}
    return [
        f"{n} is {got.get(n)} (was {want.get(n)})"
        for n in sorted(names)
        if want.get(n) != got.get(n)
    ]


def _runtime_facts(manifest: DirectoryManifest) -> dict[str, Any]:
    facts = dict(manifest.runtime or {})
    if isinstance(facts.get("packages"), dict):
        facts |= {
            f"package {re.sub(r'[-_.]+', '-', n)}": v for n, v in facts.pop("packages").items()
        }
    return facts


def _level(
    want: dict[str, Stored], got: dict[str, Stored], old: DirectoryManifest, new: DirectoryManifest
) -> list[str]:
    """Brings one of our runs down to what WorldFoundry records. Returns what that leaves out."""
    if bool(old.wfledger) == bool(new.wfledger):
        return []
    ours, theirs = (want, got) if old.wfledger else (got, want)
    left_out = [
        name
        for name, array in ours.items()
        if name not in theirs
        and not name.startswith("export.")
        and (not array.shape or re.search(r"@\d+$|^artifact\..*\.(deep|times|audio\.\w+)$", name))
    ]
    for name in left_out:
        del ours[name]
    for name, array in ours.items():
        if array.dtype == "bfloat16" and name in theirs and theirs[name].dtype == "float32":
            ours[name] = Stored("float32", array.shape, partial(_widened, array))
    return sorted(left_out)


@contextmanager
def _widened(array: Stored) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as file:
        file.writelines(values.tobytes() for values in array.numbers())
        file.seek(0)
        yield file


def _check_shapes(want: dict[str, Stored], got: dict[str, Stored]) -> None:
    if not want:
        raise UnsoundError("the reference has no outputs")
    if names := sorted(want.keys() ^ got.keys()):
        raise UnsoundError(f"only one of the runs has {some(names)}")
    for name in want:
        old, new = (f"{side[name].dtype}{list(side[name].shape)}" for side in (want, got))
        if old != new:
            raise UnsoundError(f"{name} is {new} (was {old})")


def _measure(name: str, want: Stored, got: Stored, case: Case, atol: float, rtol: float) -> Report:
    if not want.elements and not names_output(name, case.allow_empty):
        raise UnsoundError(f"{name} is empty")
    found = measure(want, got, *((0, 0) if name.startswith("audio.") else (atol, rtol)))
    if not names_output(name, case.allow_nonfinite):
        for array in (want, got) if found.differing else (want,):
            _require_finite(name, array)
    return {
        "passed": not found.outside,
        "exact": not found.differing,
        "shape": want.shape,
        "max_abs_error": found.max_abs_error,
        "differing": found.differing,
        "first_index": found.first_index,
    }


def _require_finite(name: str, array: Stored) -> None:
    start = 0
    for chunk in array.chunks() if is_float(array.dtype) else ():
        flags = nonfinite(array.dtype, chunk)
        assert flags is not None
        if flags.any():
            index = list(unravel(start + int(flags.argmax()), array.shape))
            raise UnsoundError(f"{name} is not finite at index {index}")
        start += len(flags)
