"""A digest, from one tree alone, of a case's recipe and of every path that it depends on."""

from collections.abc import Iterable
from functools import lru_cache

from ..schemas.records import digest
from .dependencies import Dependencies


@lru_cache(maxsize=1024)
def declared_fingerprint(side: Dependencies, case_id: str) -> str:
    """Of the recipe, the rules, and each path that they tie to the case; not the lock."""
    project, rules = side.project, side.project.declarations
    # Past a module that cannot be parsed, any other could be imported.
    blind = bool(side.closures[case_id].errors)
    paths = (
        path
        for path, (scope, owners) in side.classified.items()
        if case_id in owners or scope in ("all", "unknown") or (blind and scope == "owners")
    )
    return digest(
        {
            "recipe": project.cases[case_id].recipe,
            "layout": project.layout,
            "rules": rules and [rules.global_rules, rules.components_of(case_id)],
            "paths": _versions(side, paths),
        }
    )


def fingerprint(side: Dependencies, case_id: str, read: Iterable[str] | None = None) -> str:
    """That, with the files that a run read. By default, those that its references read."""
    paths = side.recorded[case_id] if read is None else side.through_links(read)
    discovers = side.discovery(case_id, paths)
    return digest(
        {
            "declared": declared_fingerprint(side, case_id),
            "read": _versions(side, paths),
            "beside": list(filter(discovers, side.project.commit.files)),
        }
    )


def _versions(side: Dependencies, paths: Iterable[str]) -> dict[str, tuple[str, str]]:
    files = side.project.commit.files
    return {path: (files[path].mode, files[path].oid) for path in paths if path in files}
