"""The checks of one case: pure functions over authenticated runs and references."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..schemas.case import Case
from ..schemas.contracts import broken_contracts
from ..schemas.errors import some
from ..schemas.manifest import Manifest, Output
from .differences import environment_changes, file_changes, output_changes, recipe_changes
from .evidence import Run
from .references import Reference, accept_hint
from .verdict import CheckName, Problem


class Attempt(NamedTuple):
    """A run of the same computation, whether the evidence gives it in full or in brief."""

    run_id: str
    status: str
    outputs: tuple[Output, ...] | None


class Judgement(NamedTuple):
    problems: list[Problem]
    # The references whose outputs were compared with a run's.
    compared: list[Reference]


def deciding_runs(runs: Sequence[Run]) -> list[Run]:
    """The last run in each environment, and the very last if it left no outputs.

    Earlier runs that left none were retried, and decide nothing.
    """
    last = {run.manifest.environment.id: run for run in runs if run.manifest}
    return [*last.values(), *(run for run in runs[-1:] if run.manifest is None)]


def attempts_like(run: Run, runs: Sequence[Run]) -> list[Attempt]:
    """Every other known run of this case with the same assets and environment."""
    found: dict[tuple[str, str], Attempt] = {}
    for peer in runs:
        if run.manifest is None or (peer.manifest and not _alike(run.manifest, peer.manifest)):
            continue
        outputs = peer.manifest.outputs if peer.manifest else None
        known = [Attempt(peer.claim.run, peer.claim.status, outputs)] * (peer is not run) + [
            Attempt(run_id, other.status, peer.other_outputs.get(other.outputs or ""))
            for other in peer.claim.others
            for run_id in other.runs
        ]
        found.update(((attempt.run_id, attempt.status), attempt) for attempt in known)
    return [attempt for attempt in found.values() if attempt.run_id != run.claim.run]


def judge(
    case_id: str,
    case: Case,
    runs: Sequence[Run],
    references: Sequence[Reference],
    required_environments: Sequence[str] = (),
) -> Judgement:
    found: list[tuple[CheckName, str]] = []
    compared = []
    found += _cases_complete(case_id, runs, references, required_environments)
    for run in deciding_runs(runs):
        manifest = run.manifest
        environment = manifest.environment.id if manifest else None
        reference = next((r for r in references if r.manifest.environment.id == environment), None)
        forgiven = reference.acceptance.forgives if reference else ()
        attempts = [a for a in attempts_like(run, runs) if a.run_id not in forgiven]
        found += _runs_passed(case_id, run, attempts)
        if manifest is None:
            continue
        found += _deterministic(case_id, manifest, attempts)
        found += (("outputs-equal", text) for text in broken_contracts(case, manifest.outputs))
        if not references:
            continue
        nearest = reference or min(references, key=lambda r: len(_distance(r, manifest)))
        mismatches = [
            *_recipe_matches(case_id, case, manifest, nearest),
            *_assets_match(case_id, manifest, nearest),
            *_environment_matches(case_id, manifest, nearest),
        ]
        found += mismatches
        # Other inputs say nothing about the code, so their outputs are never called a regression.
        if not mismatches:
            compared.append(nearest)
            found += _outputs_equal(case_id, manifest, nearest)
    return Judgement([Problem(check, case_id, text) for check, text in found], compared)


_Found = Iterator[tuple[CheckName, str]]


def _cases_complete(
    case_id: str, runs: Sequence[Run], references: Sequence[Reference], required: Sequence[str]
) -> _Found:
    if not runs:
        yield (
            "cases-complete",
            "it is affected, and no trusted evidence has a run of it; run `wfledger replay "
            "--base BASE --out evidence.json` at head, and pass that file with --evidence",
        )
    if not references:
        yield "cases-complete", f"it has no approved reference; {accept_hint(case_id)}"
    seen = {run.manifest.environment.id for run in runs if run.manifest}
    if runs and (absent := [name for name in required if name not in seen]):
        yield "cases-complete", f"the policy requires a run in {some(absent)}; replay it there too"


def _runs_passed(case_id: str, run: Run, attempts: Sequence[Attempt]) -> _Found:
    claim = run.claim
    if claim.status != "passed" or run.manifest is None:
        outcome = {"preflight": "was only a preflight", "started": "never finished"}.get(
            claim.status, f"failed: {claim.error or 'it left no outputs'}"
        )
        yield "runs-passed", f"its last run, {claim.run}, {outcome}; fix that and replay"
    elif broken := [a.run_id for a in attempts if a.outputs is not None and a.status != "passed"]:
        yield (
            "runs-passed",
            f"run {some(broken, 3)} of the same code broke a contract, which a retry does not "
            f"undo; fix the cause, or {accept_hint(case_id)}",
        )


def _deterministic(case_id: str, manifest: Manifest, attempts: Sequence[Attempt]) -> _Found:
    if rivals := [a for a in attempts if a.outputs not in (None, manifest.outputs)]:
        changes = output_changes(rivals[-1].outputs or (), manifest.outputs)
        yield (
            "deterministic",
            f"run {some((a.run_id for a in rivals), 3)} had the same code, assets and environment "
            f"but other outputs: {some(changes)}; a retry does not undo that, so remove the "
            f"randomness, or {accept_hint(case_id)}",
        )


def _recipe_matches(case_id: str, case: Case, manifest: Manifest, reference: Reference) -> _Found:
    for whose, recipe in (("the reference's", reference.manifest.recipe), ("head's", case.recipe)):
        if manifest.recipe != recipe:
            keys = some(recipe_changes(recipe, manifest.recipe)) or "key order"
            yield (
                "recipe-matches",
                f"the run's recipe differs from {whose} in {keys}; undo the edit, or "
                + accept_hint(case_id),
            )
            return


def _assets_match(case_id: str, manifest: Manifest, reference: Reference) -> _Found:
    if manifest.assets != reference.manifest.assets:
        changes = some(file_changes(reference.manifest.assets, manifest.assets), 20)
        yield (
            "assets-match",
            f"the run's assets are not the reference's: {changes}; restore them and replay, or "
            + accept_hint(case_id),
        )


def _environment_matches(case_id: str, manifest: Manifest, reference: Reference) -> _Found:
    if not manifest.environment.agrees_with(reference.manifest.environment):
        here, there = manifest.environment.id, reference.manifest.environment.id
        what = (
            "the run's packages are not the reference's"
            if here == there
            else f"the environment {here} has no reference; unlike in {there}"
        )
        yield (
            "environment-matches",
            f"{what}: {some(_distance(reference, manifest), 20)}; replay in the reference's "
            f"environment, or in this one {accept_hint(case_id)}",
        )


def _outputs_equal(case_id: str, manifest: Manifest, reference: Reference) -> _Found:
    if manifest.outputs != reference.manifest.outputs:
        changes = some(output_changes(reference.manifest.outputs, manifest.outputs), 20)
        yield (
            "outputs-equal",
            f"{changes or 'its outputs differ'}; fix the regression, or if the change is intended, "
            + accept_hint(case_id),
        )


def _alike(one: Manifest, other: Manifest) -> bool:
    return one.assets == other.assets and one.environment.agrees_with(other.environment)


def _distance(reference: Reference, manifest: Manifest) -> list[str]:
    return environment_changes(reference.manifest.environment, manifest.environment)
