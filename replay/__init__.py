"""The worker and its launcher: run one case and capture what it did. Private."""
