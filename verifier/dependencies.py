"""What each case depends on, according to one commit: the rules behind plans and fingerprints."""

import posixpath
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from ..schemas.case import Case, strings_in
from ..schemas.config import CONFIG_FILE
from ..schemas.lock import case_of
from ..schemas.manifest import Manifest
from ..schemas.paths import is_bytecode, is_under, matches
from .imports import Closure, ImportGraph, named_module
from .project import Project

# What is ignored when there are no declarations. Not `*.txt`, which would take requirements.txt.
_DOCUMENTATION = (
    *("*.md", "*.MD", "*.mdx", "*.rst", "*.adoc", "docs/*", "doc/*", "CITATION.cff"),
    *("CODEOWNERS", ".github/CODEOWNERS"),
    *(
        folder + name + suffix
        for folder in ("", "*/")
        for name in ("README", "LICENSE", "LICENCE", "NOTICE", "COPYING", "AUTHORS", "CHANGELOG")
        for suffix in ("", ".txt")
    ),
)

Scope = Literal["all", "owners", "ignored", "unknown"]


class Impact(NamedTuple):
    """What a change to one path selects. `owners` has each case's kinds of dependency on it."""

    scope: Scope
    owners: dict[str, list[str]]


class Dependencies:
    def __init__(self, project: Project, like: "Dependencies | None" = None) -> None:
        self.project = project
        roots = project.layout.source_roots if project.layout else ()
        self._graph: ImportGraph = ImportGraph(project.commit, roots, like._graph if like else None)

    def impact(self, path: str, *, added: bool = False) -> Impact:
        """`added` says that the path is new, so that a case which lists its folder would see it."""
        scope, declared = self._static(path)
        owners = {case_id: list(kinds) for case_id, kinds in declared.items()}
        for case_id, recorded in self.recorded.items():
            if path in recorded or (added and self._discovers[case_id](path)):
                owners.setdefault(case_id, []).append("recorded_import")
        # With declarations, what a reference read is accounted for. With none, it may be anyone's.
        claimed = scope == "ignored" or (scope == "unknown" and self.project.declarations)
        return Impact("owners" if owners and claimed else scope, owners)

    def is_unclassified(self, path: str) -> bool:
        """Whether declarations exist and nothing accounts for this file of the commit."""
        declared = self.project.declarations is not None and path in self.project.commit.files
        return declared and self.impact(path).scope == "unknown"

    def unwatched(self, case_id: str, paths: Iterable[str]) -> list[str]:
        """Those of the paths whose change would not select the case."""
        impacts = ((path, self.impact(path)) for path in paths)
        return [
            p for p, i in impacts if i.scope in ("owners", "ignored") and case_id not in i.owners
        ]

    @cached_property
    def closures(self) -> dict[str, Closure]:
        return {
            case_id: self._graph.closure(
                [case.module, *filter(None, map(named_module, _texts(case)))]
            )
            for case_id, case in self.project.cases.items()
        }

    @cached_property
    def graph_errors(self) -> dict[str, str]:
        found = {
            case_id: [*self._target_errors(case_id, case), *self.closures[case_id].errors]
            for case_id, case in self.project.cases.items()
        }
        return {case_id: "; ".join(errors) for case_id, errors in found.items() if errors}

    def discovery(self, case_id: str, read: Iterable[str]) -> Callable[[str], bool]:
        """Tells the paths that a case could find by listing a folder, were they added.

        They are those beside, and of one type with, a file that it read but that no import leads
        to. With no declarations to say otherwise, a computed import could find any new module.
        """
        closure = self.closures[case_id]
        kin = {_kin(path) for path in read if path not in closure.files}
        anywhere = bool(closure.computed) and self.project.declarations is None
        return lambda path: (anywhere and path.endswith(".py")) or bool(kin and _kin(path) in kin)

    def own_modules(self, case_id: str) -> set[str]:
        """The modules that the case's references took from the repository."""
        roots = self.project.layout.source_roots if self.project.layout else ()
        return {
            posixpath.relpath(path[:-3], root).removesuffix("/__init__").replace("/", ".")
            for path in self.recorded[case_id]
            for root in roots
            if path.endswith(".py") and is_under(path, root)
        }

    def _static(self, path: str) -> Impact:
        rules = self.project.declarations
        if is_bytecode(path):
            return Impact("ignored", {})
        owners: dict[str, list[str]] = {}
        imported = False
        for case_id, closure in self.closures.items():
            kinds = []
            if matches(path, self._patterns[case_id]):
                kinds.append("declared_component")
            if path in closure.files:
                kinds.append("static_import")
                imported = True
            if any(is_under(path, named) for named in self._named[case_id]):
                kinds.append("named_in_recipe")
            if kinds:
                owners[case_id] = kinds
        if path in self.project.own_files:
            return Impact("ignored", {})
        if rules and matches(path, rules.shared_paths):
            return Impact("all", owners)
        ignored = matches(path, rules.ignored_paths if rules else _DOCUMENTATION)
        if imported or (owners and (rules or ignored)):
            return Impact("owners", owners)
        return Impact("ignored" if ignored else "unknown", owners)

    @cached_property
    def classified(self) -> dict[str, Impact]:
        return {path: self._static(path) for path in self.project.commit.files}

    @cached_property
    def _patterns(self) -> dict[str, tuple[str, ...]]:
        rules = self.project.declarations
        return {
            case_id: sum(rules.components_of(case_id).values(), ()) if rules else ()
            for case_id in self.project.cases
        }

    @cached_property
    def _named(self) -> dict[str, set[str]]:
        """The commit's files that a recipe's strings name, and its folders that are assets."""
        commit, named = self.project.commit, {}
        for case_id, case in self.project.cases.items():
            assets = {posixpath.normpath(path) for path in case.assets.values()}
            texts = {posixpath.normpath(text) for text in _texts(case)}
            found = set()
            for text in assets | texts:
                real, links = commit.follow(text)
                if real in commit.files or (text in assets and (links or real in commit.folders)):
                    found.update([real, *links])
            named[case_id] = found
        return named

    @cached_property
    def _references(self) -> dict[str, list[Manifest]]:
        # These need no authentication: they only ever add dependencies to base's.
        found: dict[str, list[Manifest]] = {case_id: [] for case_id in self.project.cases}
        for key, entry in self.project.lock.items():
            if entry.manifest and case_of(key) in found:
                found[case_of(key)].append(entry.manifest)
        return found

    @cached_property
    def recorded(self) -> dict[str, set[str]]:
        return {
            case_id: self.through_links(file.name for m in manifests for file in m.sources)
            for case_id, manifests in self._references.items()
        }

    @cached_property
    def _discovers(self) -> dict[str, Callable[[str], bool]]:
        return {case_id: self.discovery(case_id, read) for case_id, read in self.recorded.items()}

    def through_links(self, paths: Iterable[str]) -> set[str]:
        """A run is seen to read files, not links, so each link that leads to one counts too."""
        commit, found = self.project.commit, set(paths)
        for link in commit.links:
            real, passed = commit.follow(link)
            if any(is_under(path, real) for path in found):
                found.update(passed)
        return found

    def _target_errors(self, case_id: str, case: Case) -> Iterator[str]:
        if self._graph.provides(case.module):
            return
        folders = self._graph.mentions(case.module)
        # A target in an installed package looks like a typo, until a reference shows that it ran.
        top = case.module.partition(".")[0]
        ran_outside = any(
            manifest.recipe == case.recipe
            and not any(
                top in file.name.removesuffix(".py").split("/") for file in manifest.sources
            )
            for manifest in self._references[case_id]
        )
        roots = self.project.layout.source_roots if self.project.layout else ()
        if stray := [folder for folder in folders if folder not in roots]:
            if not ran_outside:
                yield (
                    f"no source root has the module {case.module}; "
                    f"add {stray[0]!r} to `source_roots` in {CONFIG_FILE}"
                )
        elif folders or not ran_outside:
            yield (
                f"no source root has the module {case.module}; correct the target, "
                "or accept the case if that module is an installed one"
            )


def _texts(case: Case) -> Iterator[str]:
    return strings_in([case.load, *(step.call for step in case.steps)])


def _kin(path: str) -> tuple[str, str]:
    folder, _, name = path.rpartition("/")
    return folder, posixpath.splitext(name)[1]
