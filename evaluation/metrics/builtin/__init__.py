"""One module for each metric. Each has a `METRIC`, and imports heavy libraries only on use."""
