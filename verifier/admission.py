"""Puts several evidence files through their three checks, and their runs in order."""

from collections.abc import Container
from dataclasses import dataclass, field
from operator import attrgetter

from ..attest.dsse import UntrustedError, read_produced
from ..ledger.store import Ledger
from ..schemas.config import Policy
from ..schemas.evidence import Evidence
from .compacting import expand
from .dependencies import Dependencies
from .evidence import Attested, Run, not_isolated, not_logged, open_evidence, source_mismatches
from .verdict import CheckName, Problem


@dataclass
class Admitted:
    """Each case's runs, oldest first, and the checks that the files they came in failed."""

    files: list[Attested] = field(default_factory=list)
    runs: dict[str, list[Run]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    tainted: dict[str, set[CheckName]] = field(default_factory=dict)


def admit(
    files: dict[str, Evidence],
    head: Dependencies,
    policy: Policy,
    ledger: Ledger | None = None,
    needed: Container[str] | None = None,
) -> Admitted:
    """By default, every case in the files is `needed`."""
    admitted = Admitted()
    opened = {}
    for name, evidence in files.items():
        try:
            opened[name] = open_evidence(expand(evidence, head.project, name), policy, ledger)
        except UntrustedError as error:
            fix = "replay with a key that base trusts as a producer, and leave the file as it is"
            if _awaits_signature(evidence, name):
                fix = "if it was made with --sign-later, run `wfledger attest sign` on it"
            admitted.problems.append(Problem("evidence-signed", name, f"{error}; {fix}"))
    # Within one log its order is certain. Across logs there are only clocks.
    one_log = len({attested.statement.origin for attested in opened.values()}) == 1
    order = attrgetter("evidence.proof.index" if one_log else "statement.created_at")
    stale: dict[str, list[Run]] = {}
    outdated: dict[Problem, str] = {}
    for name in sorted(opened, key=lambda name: order(opened[name])):
        attested = opened[name]
        admitted.files.append(attested)
        failures: list[tuple[CheckName, Run | None, str]] = [
            ("source-matches", run, text) for run, text in source_mismatches(attested, head, policy)
        ]
        if text := not_isolated(attested, policy):
            failures.append(("evidence-signed", None, text))
        if text := not_logged(attested):
            failures.append(("evidence-logged", None, text))
        for check, only, text in failures:
            about = f"{only.claim.case} in {name}" if only else name
            problem = Problem(check, about, f"{text}; make it again at head")
            if only and policy.evidence_matches == "fingerprint":
                outdated[problem] = only.claim.case
            else:
                admitted.problems.append(problem)
        for run in attested.runs:
            failed = {check for check, only, _ in failures if only is None or only is run}
            admitted.tainted.setdefault(run.claim.case, set()).update(failed)
            (stale if failed else admitted.runs).setdefault(run.claim.case, []).append(run)
    # Old evidence may serve for some cases, while newer evidence makes up for the others.
    for problem, case_id in outdated.items():
        if case_id in admitted.runs:
            admitted.tainted[case_id].discard("source-matches")
        elif needed is not None and case_id not in needed:
            stale.pop(case_id, None)
        else:
            admitted.problems.append(problem)
    # The verdict is a rejection already. These only spare it a misleading "no run".
    admitted.runs = stale | admitted.runs
    return admitted


def _awaits_signature(evidence: Evidence, name: str) -> bool:
    try:
        replay = read_produced(expand(evidence, None, name).envelope)
    except UntrustedError:
        return False
    return bool(replay.log_key) and not evidence.bundle and len(evidence.envelope.signatures) < 2
