"""`replay --ray`: the same launcher and worker, as Ray tasks."""
