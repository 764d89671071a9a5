"""Whole jobs: replay a commit, accept its outputs."""

from .accepting import AcceptResult, accept
from .replaying import ReplayResult, replay

__all__ = ["AcceptResult", "ReplayResult", "accept", "replay"]
