"""Whole jobs: replay a commit, accept its outputs."""

from typing import TYPE_CHECKING

from ..schemas.lazy import lazy_names

if TYPE_CHECKING:
    from .accepting import AcceptResult, accept
    from .replaying import ReplayResult, replay
else:
    __getattr__ = lazy_names(
        __name__,
        AcceptResult=".accepting",
        accept=".accepting",
        ReplayResult=".replaying",
        replay=".replaying",
    )

__all__ = ["AcceptResult", "ReplayResult", "accept", "replay"]
