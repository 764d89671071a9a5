"""Tests over public files, which are kept outside the project."""

import os
from pathlib import Path

import pytest

from support import CHECKOUT


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("WFLEDGER_TEST_DATA", CHECKOUT.parent / "shared" / "data"))
    assert folder.is_dir(), f"{folder} is missing: see docs/contributing.md"
    return folder
