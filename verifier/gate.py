"""The gate. It believes only base's policy, git's objects and what trusted keys signed.

1. Recompute the plan from the two commits.
2. Authenticate each evidence file, prove that it was logged, and tie it to head.
3. Check that head's lock and matrix follow base's by approved steps alone.
4. Judge each affected case, and each other case that the evidence has, against its reference.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..attest.dsse import UntrustedError
from ..ledger.git import Git
from ..ledger.store import Ledger
from ..schemas.config import LOCK_FILE, Policy
from ..schemas.decoding import read_file
from ..schemas.errors import InputError, some
from ..schemas.evidence import Evidence, parse_evidence
from ..schemas.lock import case_of
from ..schemas.records import sha256
from . import checks, references
from .dependencies import Dependencies
from .evidence import Attested, Run, not_logged, open_evidence, source_mismatches
from .planner import Plan, gaps, make_plan
from .policy_changes import policy_changes
from .project import Project, load_base, load_head, trusted_policy
from .receipts import ReceiptWriter
from .verdict import CHECKS, CaseVerdict, Check, CheckName, Problem, Verdict, why_not


def verify(
    base: str,
    head: str = "HEAD",
    *,
    evidence: Sequence[str | Path] = (),
    receipt: str | Path | None = None,
    policy: str | Path | None = None,
    all_cases: bool = False,
    reference_index: str | None = None,
    deep: bool = False,
    repo: str | Path = ".",
    key: str | Path | None = None,
    ledger: str | Path | None = None,
) -> Verdict:
    """A rejection is returned. If there can be no verdict, this raises WfledgerError."""
    git = Git(repo)
    old, new = git.commit(base, "base"), git.commit(head, "head")
    if old.id == new.id and not all_cases:
        raise InputError(
            f"base and head are both {new.id[:12]}, so there is no change to verify",
            hint="name the branch or commit that the change is to join, or pass --all",
        )
    trusted = trusted_policy(old, policy)
    store = Ledger.locate(ledger, git.root)
    writer = ReceiptWriter(Path(receipt), key, evidence) if receipt is not None else None
    if deep:
        store.require()
    files = {str(path): read_file(Path(path), hint="`replay --out` writes it") for path in evidence}
    parsed = {name: parse_evidence(data, name) for name, data in files.items()}

    before, after = load_base(old), Dependencies(load_head(new))
    plan = make_plan(before, after, everything=all_cases)  # 1
    admitted = admit(parsed, after, trusted)  # 2
    admitted.problems += _wrong_pin(before, reference_index)
    verdict = _decide(before, after, trusted, plan, admitted, store if deep else None)  # 3, 4
    if writer is not None and verdict.passed:
        notes = [attested.evidence.proof.checkpoint for attested in admitted.files]
        warnings = writer.write(verdict, plan, files, notes, trusted, new, store, all_cases)
        verdict.warnings.extend(warnings)
    return verdict


@dataclass
class Admitted:
    """Each case's runs, oldest first, and the checks that the files they came in failed."""

    files: list[Attested] = field(default_factory=list)
    runs: dict[str, list[Run]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    tainted: dict[str, set[CheckName]] = field(default_factory=dict)


def admit(files: dict[str, Evidence], head: Dependencies, policy: Policy) -> Admitted:
    admitted = Admitted()
    opened = {}
    for name, evidence in files.items():
        try:
            opened[name] = open_evidence(evidence, policy)
        except UntrustedError as error:
            fix = "replay with a key that base trusts as a producer, and leave the file as it is"
            admitted.problems.append(Problem("evidence-signed", name, f"{error}; {fix}"))
    # Within one log its order is certain. Across logs there are only clocks.
    one_log = len({attested.replay.origin for attested in opened.values()}) == 1
    stale: dict[str, list[Run]] = {}
    for name, attested in sorted(
        opened.items(),
        key=lambda item: (item[1].evidence.proof.index * one_log, item[1].replay.created_at),
    ):
        admitted.files.append(attested)
        failures: list[tuple[CheckName, Run | None, str]] = [
            ("source-matches", run, text) for run, text in source_mismatches(attested, head, policy)
        ]
        if text := not_logged(attested, policy):
            failures.append(("evidence-logged", None, text))
        for check, only, text in failures:
            about = f"{only.claim.case} in {name}" if only else name
            admitted.problems.append(Problem(check, about, f"{text}; replay at head"))
        for run in attested.runs:
            failed = {check for check, only, _ in failures if only is None or only is run}
            admitted.tainted.setdefault(run.claim.case, set()).update(failed)
            (stale if failed else admitted.runs).setdefault(run.claim.case, []).append(run)
    # The verdict is a rejection already. These only spare it a misleading "no run".
    admitted.runs = stale | admitted.runs
    return admitted


def _decide(
    base: Project,
    after: Dependencies,
    policy: Policy,
    plan: Plan,
    admitted: Admitted,
    objects: Ledger | None,
) -> Verdict:
    head = after.project
    old, new = references.open_lock(base.lock, policy), references.open_lock(head.lock, policy)
    changed = references.changed_keys(base, head)
    problems = [*admitted.problems, *(Problem("plan-covered", None, gap) for gap in gaps(plan))]
    problems += (
        Problem("reference-approved", case_id, text)
        for case_id, text in references.unapproved(base, head, old, new)
    )
    cases, skipped, warnings = {}, [], []
    for case_id in [*head.cases, *references.removed_cases(base, head, old)]:
        runs = admitted.runs.get(case_id, []) if case_id in head.cases else []
        usable = references.references(new, case_id, also=changed)
        affected = case_id in plan.selected_cases
        compared: list[references.Reference] = []
        if case_id in head.cases:
            if not affected and not (runs and usable):
                continue
            required = policy.required_environments if affected else ()
            found, compared = checks.judge(case_id, head.cases[case_id], runs, usable, required)
            problems += found
            problems += _stored_bytes(objects, case_id, runs) if objects else ()
            skipped += [] if compared else [case_id]
            warnings += unwatched_reads(after, case_id, runs)
        failed = {problem.check for problem in problems if problem.about == case_id}
        approvals = [
            new[k].acceptance for k in sorted(changed) if case_of(k) == case_id and k in new
        ]
        edited = case_id not in head.cases or _recipe(base, case_id) != _recipe(head, case_id)
        cases[case_id] = CaseVerdict(
            result=why_not(failed | admitted.tainted.get(case_id, set()))
            or ("approved_change" if approvals or edited else "equal"),
            runs=[run.claim.run for run in checks.deciding_runs(runs)],
            retried=_retried(runs),
            references=[reference.id for reference in compared],
            reasons=list(dict.fromkeys(a.reason for a in approvals if a)),
        )
    something = plan.selected_cases or any(case.result != "equal" for case in cases.values())
    return Verdict(
        status="rejected" if problems else "verified" if something else "no_inference_changes",
        base=base.commit.id,
        head=head.commit.id,
        checks=[_check(name, problems, skipped) for name in CHECKS],
        cases=cases,
        policy_changes=policy_changes(base.config, head.config),
        warnings=warnings
        + ([] if head.cases else ["the matrix has no cases, so nothing is guarded"]),
    )


def unwatched_reads(head: Dependencies, case_id: str, runs: Sequence[Run]) -> list[str]:
    read = {file.name for run in runs if run.manifest for file in run.manifest.sources}
    if not (paths := head.unwatched(case_id, sorted(read))):
        return []
    return [
        f"{case_id} now reads {some(paths)}, and a later change there would not select it; "
        "accept the case again, or declare the path"
    ]


def _check(name: CheckName, problems: Sequence[Problem], skipped: list[str]) -> Check:
    own = list(dict.fromkeys(str(problem) for problem in problems if problem.check == name))
    return Check(
        name=name, passed=not own, problems=own, skipped=skipped if name == "outputs-equal" else []
    )


def _recipe(project: Project, case_id: str) -> str | None:
    return project.cases[case_id].recipe if case_id in project.cases else None


def _retried(runs: Sequence[Run]) -> list[str]:
    attempts = (a for run in checks.deciding_runs(runs) for a in checks.attempts_like(run, runs))
    return list(dict.fromkeys(a.run_id for a in attempts if a.outputs is None))


def _wrong_pin(base: Project, pin: str | None) -> Iterator[Problem]:
    actual = sha256(base.commit.read(LOCK_FILE) or b"")
    if pin is not None and pin.strip().lower() != actual:
        text = f"base's has the SHA-256 {actual}, not the pinned {pin!r}; review it, then pin that"
        yield Problem("reference-approved", LOCK_FILE, text)


def _stored_bytes(ledger: Ledger, case_id: str, runs: Sequence[Run]) -> Iterator[Problem]:
    for run in checks.deciding_runs(runs):
        for output in run.manifest.outputs if run.manifest else ():
            if fault := ledger.objects.fault(output.sha256, deep=True):
                text = f"the stored copy of {output.name} {fault}; use the producer's ledger"
                yield Problem("outputs-equal", case_id, text)
