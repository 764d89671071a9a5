"""Benchmark catalogs, metrics, scorecards and readiness."""
