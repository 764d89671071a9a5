"""A pytest plugin that writes down what was collected. It runs in the project's own interpreter."""

import json
import os
from typing import Any

_PROBLEMS: list[str] = []


def pytest_collectreport(report: Any) -> None:
    if report.failed:
        _PROBLEMS.append(
            f"collection error in {report.nodeid}: {str(report.longrepr).splitlines()[-1]}"
        )
    elif report.skipped:
        _PROBLEMS.append(f"{report.nodeid} is skipped as a whole")


def pytest_deselected(items: list[Any]) -> None:
    if items:
        _PROBLEMS.append(
            f"the configuration filters out {len(items)} test(s), such as {items[0].nodeid}"
        )


def pytest_collection_finish(session: Any) -> None:
    found = {
        "nodes": [item.nodeid for item in session.items],
        "files": [str(item.path) for item in session.items],
        "problems": _PROBLEMS,
    }
    with open(os.environ["WFLEDGER_COLLECTION"], "w", encoding="utf-8") as file:
        json.dump(found, file)
