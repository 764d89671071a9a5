"""Runs inside the case's own interpreter: Python 3.10 or later with NumPy, and no wfledger.

Nothing here may import from outside this folder, and torch is used only if the case imports it.
"""


class CaseError(Exception):
    """A fault in the case's definition, whose message needs no traceback."""
