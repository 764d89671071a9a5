"""`eval evaluate`: scores rows of results, which exist already or which a case generates."""
