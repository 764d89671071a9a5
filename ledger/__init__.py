"""Hashing, git snapshots, the object store, the Merkle log and its DuckDB views."""

from .hashing import hash_paths
from .sql import Table, query

__all__ = ["Table", "hash_paths", "query"]
