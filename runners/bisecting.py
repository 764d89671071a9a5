"""`wfledger bisect`: the first commit that changed a case's outputs. It checks nothing out."""

from pathlib import Path
from typing import Literal

from ..ledger.git import Commit, Git
from ..replay.outcome import Outcome
from ..schemas.case import Case
from ..schemas.config import LOCK_FILE
from ..schemas.errors import HistoryError, InputError
from ..schemas.manifest import Output
from ..schemas.records import Result
from ..verifier.equality import Equality
from ..verifier.project import load_base
from ..verifier.references import claimed_references
from .probing import Prober, probing
from .recorder import RunOptions

Judged = Literal["good", "bad", "skipped"]


class Tested(Result, kw_only=True, frozen=True):
    commit: str
    result: Judged
    detail: str | None


class Bisection(Result, kw_only=True, frozen=True):
    """With `ambiguous`, commits that could not run lie among the `candidates`."""

    status: Literal["found", "ambiguous"]
    first_bad_commit: str | None
    subject: str | None
    candidates: list[str]
    tested: list[Tested]


def bisect(
    case_id: str, options: RunOptions, *, good: str, bad: str = "HEAD", repo: str | Path = "."
) -> Bisection:
    git = Git(repo)
    first, last = git.commit(good, "the good commit"), git.commit(bad, "the bad commit")
    if first.id == last.id or git.ask("merge-base", "--is-ancestor", first.id, last.id) is None:
        raise HistoryError(
            f"{good} does not come before {bad}",
            hint="name an earlier commit as --good; in a shallow clone, `git fetch --unshallow`",
        )
    with probing(options) as prober:
        judge = _Judge(prober, case_id, first, last)
        goods, culprit, skipped = [first.id], last.id, set[str]()
        while True:
            # Git's own order: the commits that split the range most evenly come first.
            listing = git.output("rev-list", "--bisect-all", culprit, "--not", *goods).decode()
            suspects = [line.split()[0] for line in listing.splitlines()]
            pick = next((c for c in suspects if c != culprit and c not in skipped), None)
            if pick is None:
                break
            result = judge.test(Commit(git, pick))
            options.progress.say(f"{pick[:12]}: {result}")
            if result == "good":
                goods.append(pick)
            elif result == "bad":
                culprit = pick
            else:
                skipped.add(pick)
    certain = suspects == [culprit]
    return Bisection(
        status="found" if certain else "ambiguous",
        first_bad_commit=culprit if certain else None,
        subject=git.ask("log", "-1", "--no-show-signature", "--format=%s", culprit)
        if certain
        else None,
        candidates=suspects,
        tested=judge.tested,
    )


class _Judge:
    """Both ends are run here, so that this host's environment is never taken for the fault."""

    def __init__(self, prober: Prober, case_id: str, good: Commit, bad: Commit) -> None:
        self.tested: list[Tested] = []
        self._prober, self._id = prober, case_id
        self._fallback: Case = load_base(bad).cases.get(case_id) or load_base(good).case(case_id)
        self._equality = Equality(self._fallback.tolerances, prober.objects)
        start = self._run(good)
        if start.failure or start.outputs is None:
            raise InputError(f"the good commit fails: {start.error}", hint="name another")
        self._accepted: list[tuple[Output, ...]] = [start.outputs]
        end = self._run(bad)
        # If it only fails to run, then that is what is being looked for.
        self._crashes = end.outputs is None
        if self._judge(end)[0] == "good":
            raise InputError(
                f"{case_id} gives the same outputs at both commits",
                hint="name an earlier --good; `wfledger explain` shows other causes",
            )
        again = self._run(good)
        if self._judge(again)[0] != "good":
            raise InputError(
                f"{case_id} gave two different results at the good commit",
                hint="make it deterministic, or give it a tolerance",
            )
        # A change that was approved on the way is not the fault, unless it is all that changed.
        approved = self._approved(good, bad)
        if all(self._equality.changes(outputs, end.outputs or ()) for outputs in approved):
            self._accepted += approved
        self.tested += [Tested(commit=good.id, result="good", detail=None)]
        self.tested += [Tested(commit=bad.id, result="bad", detail=self._judge(end)[1])]

    def test(self, commit: Commit) -> Judged:
        result, detail = self._judge(self._run(commit))
        self.tested.append(Tested(commit=commit.id, result=result, detail=detail))
        return result

    def _run(self, commit: Commit) -> Outcome:
        case = load_base(commit).cases.get(self._id, self._fallback)
        return self._prober.run(commit, case, f"{self._id} at {commit.id[:12]}")

    def _judge(self, outcome: Outcome) -> tuple[Judged, str | None]:
        if outcome.outputs is None:
            return "bad" if self._crashes else "skipped", outcome.error
        changes = [self._equality.changes(outputs, outcome.outputs) for outputs in self._accepted]
        if outcome.failure or all(changes):
            return "bad", outcome.error or changes[0][0]
        return "good", None

    def _approved(self, good: Commit, bad: Commit) -> list[tuple[Output, ...]]:
        edits = bad.git.output("rev-list", bad.id, "--not", good.id, "--", LOCK_FILE).split()
        locks = (load_base(Commit(bad.git, commit.decode())).lock for commit in edits)
        return [r.manifest.outputs for lock in locks for r in claimed_references(lock, self._id)]
