"""Which cases a diff affects: the union of what base's rules and head's rules select."""

from pathlib import Path
from typing import Literal

from ..ledger.git import Git
from ..schemas.config import CONFIG_FILE, LOCK_FILE
from ..schemas.declarations import Declarations
from ..schemas.errors import some
from ..schemas.lock import case_of
from ..schemas.paths import matches, relative_path
from ..schemas.records import Record, Result, sha256
from .dependencies import Dependencies
from .fingerprints import fingerprint
from .project import Project, load_base, load_head

_SHARED = "shared_component_or_case_matrix"
_FALLBACK = "conservative_fallback"


class Reason(Record, kw_only=True, frozen=True):
    kind: str
    path: str | None = None
    components: tuple[str, ...] = ()
    paths: tuple[str, ...] | None = None
    graph_errors: dict[str, str] | None = None


class Plan(Result, kw_only=True, frozen=True):
    """The cases that a diff affects, each with its reasons. The keys include WorldFoundry's."""

    schema_version: int = 1
    status: Literal["planned", "no_inference_changes", "uncovered"]
    base_revision: str
    head_revision: str
    source_revision: str
    source_tree: str
    matrix_sha256: str | None
    dependencies_sha256: str | None
    changed_paths: list[str]
    selected_cases: list[str]
    removed_cases: list[str]
    reasons: dict[str, list[Reason]]
    ignored_paths: list[str]
    uncovered_paths: list[str]
    graph_errors: dict[str, str]
    computed_imports: list[str]
    fingerprints: dict[str, str]
    proven_relocations: tuple[()] = ()
    cpu_only_changes: tuple[()] = ()
    required_cpu_contracts: tuple[()] = ()
    required_checks: list[str]
    coverage_scope: str


def plan(
    base: str,
    head: str = "HEAD",
    *,
    repo: str | Path = ".",
    matrix: str | Path | None = None,
    dependencies: str | Path | None = None,
) -> Plan:
    """Plans from git objects. `matrix` and `dependencies` stand in for wfledger.toml's."""
    git = Git(repo)
    paths = {
        "matrix": in_repository(git, matrix, "--matrix"),
        "dependencies": in_repository(git, dependencies, "--dependencies"),
    }
    after = Dependencies(load_head(git.commit(head, "head"), any_lock=False, **paths))
    return make_plan(load_base(git.commit(base, "base"), **paths), after)


def in_repository(git: Git, path: str | Path | None, flag: str) -> str | None:
    """A path as typed: from the current folder if it is there, else from the repository's root."""
    if path is None:
        return None
    full = Path(path).parent.resolve() / Path(path).name
    if full.is_relative_to(git.root) and (Path(path).is_absolute() or full.exists()):
        return full.relative_to(git.root).as_posix()
    return relative_path(str(path), f"{flag} must be inside the repository")


def make_plan(base: Project, after: Dependencies, *, everything: bool = False) -> Plan:
    head, before = after.project, Dependencies(base, like=after)
    old, new = base.commit.files, head.commit.files
    changed = sorted(path for path in old.keys() | new.keys() if old.get(path) != new.get(path))
    reasons: dict[str, list[Reason]] = {case_id: [] for case_id in head.cases}

    def select(reason: Reason, only: str | None = None) -> None:
        for case_id in reasons if only is None else reasons.keys() & {only}:
            reasons[case_id].append(reason)

    for reason, only in _definition_changes(base, head):
        select(reason, only)
    ignored, unknown = [], []
    own = base.own_files | head.own_files
    for path in changed:
        was, now = (side.impact(path, added=path not in old) for side in (before, after))
        owners = {
            case_id: kinds for impact in (was, now) for case_id, kinds in impact.owners.items()
        }
        if "all" in (was.scope, now.scope):
            select(Reason(kind=_SHARED, path=path))
            continue
        for case_id, kinds in owners.items():
            components = _components(path, case_id, base, head)
            select(Reason(kind="+".join(kinds), path=path, components=components), case_id)
        # A side that lacks a path has no opinion on it, unless the other would have it ignored.
        at_base = was.scope == "unknown" and (path in old or now.scope == "ignored")
        at_head = now.scope == "unknown" and path in new
        if path not in own and (at_base or at_head):
            unknown.append(path)
        elif not owners and path not in own:
            ignored.append(path)

    uncovered = [path for path in unknown if after.is_unclassified(path)]
    errors = {f"{case_id} at base": text for case_id, text in before.graph_errors.items()}
    if base.errors:
        errors["at base"] = base.errors[0].message
    errors |= after.graph_errors
    if unknown or errors:
        select(Reason(kind=_FALLBACK, paths=tuple(unknown), graph_errors=errors))
    if everything:
        select(Reason(kind="requested"))
    selected = [case_id for case_id in reasons if reasons[case_id]]
    assert head.layout is not None
    return Plan(
        status="uncovered"
        if uncovered or after.graph_errors
        else ("planned" if selected else "no_inference_changes"),
        base_revision=base.commit.id,
        head_revision=head.commit.id,
        source_revision=head.commit.id,
        source_tree=head.commit.tree,
        matrix_sha256=_file_digest(head, head.layout.matrix),
        dependencies_sha256=_file_digest(head, head.layout.dependencies),
        changed_paths=changed,
        selected_cases=selected,
        removed_cases=[case_id for case_id in base.cases if case_id not in head.cases],
        reasons={case_id: reasons[case_id] for case_id in selected},
        ignored_paths=ignored,
        uncovered_paths=uncovered,
        graph_errors=after.graph_errors,
        computed_imports=sorted({at for c in after.closures.values() for at in c.computed}),
        fingerprints={case_id: fingerprint(after, case_id) for case_id in head.cases},
        required_checks=["public-cpu", "inference-tensors"]
        + ["real-weight-replays"] * bool(selected),
        coverage_scope=head.declarations.coverage_scope if head.declarations else "",
    )


def gaps(plan: Plan) -> list[str]:
    """Why a plan is `uncovered`, and what to do."""
    problems = [f"{case_id}: {text}" for case_id, text in plan.graph_errors.items()]
    if plan.uncovered_paths:
        problems.append(
            f"the declarations do not classify {some(plan.uncovered_paths, 20)}; "
            "add each to a component, to `shared_paths` or to `ignored_paths`"
        )
    return problems


def _definition_changes(base: Project, head: Project) -> list[tuple[Reason, str | None]]:
    """Edits to wfledger's own files, by meaning, each with the one case it selects or None."""
    assert head.layout is not None
    found: list[tuple[Reason, str | None]] = []
    if base.layout != head.layout:
        found.append((Reason(kind=_SHARED, path=CONFIG_FILE), None))
    elif not _only_appended(base.declarations, head.declarations, head):
        found.append((Reason(kind=_SHARED, path=head.layout.dependencies), None))
    for case_id, case in head.cases.items():
        if case_id not in base.cases or base.cases[case_id].recipe != case.recipe:
            found.append(
                (Reason(kind="committed_case_definition", path=head.layout.matrix), case_id)
            )
        elif _owned(base, case_id) != _owned(head, case_id):
            kind = "committed_additional_case_dependency"
            found.append((Reason(kind=kind, path=head.layout.dependencies), case_id))
    keys = (key for key in base.lock | head.lock if base.lock.get(key) != head.lock.get(key))
    for case_id in dict.fromkeys(map(case_of, keys)):
        found.append((Reason(kind="reference_changed", path=LOCK_FILE), case_id))
    return found


def _only_appended(old: Declarations | None, new: Declarations | None, head: Project) -> bool:
    if old is None or new is None:
        return old is new
    return (
        old.global_rules == new.global_rules
        and all(new.components.get(name) == patterns for name, patterns in old.components.items())
        and all({*old.cases.get(case_id, ())} <= {*new.cases[case_id]} for case_id in head.cases)
    )


def _owned(project: Project, case_id: str) -> dict[str, tuple[str, ...]]:
    return project.declarations.components_of(case_id) if project.declarations else {}


def _components(path: str, case_id: str, *sides: Project) -> tuple[str, ...]:
    owned = [item for side in sides for item in _owned(side, case_id).items()]
    return tuple(sorted({name for name, patterns in owned if matches(path, patterns)}))


def _file_digest(project: Project, path: str | None) -> str | None:
    return sha256(project.commit.read(path) or b"") if path else None
