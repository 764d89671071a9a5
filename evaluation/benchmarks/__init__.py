"""Runs one benchmark of the catalog, or imports its results, and writes its scorecard."""
