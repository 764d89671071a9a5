"""`make test-mutation`: disables each condition in turn, and demands that a test fails.

killers.json has the test that failed for each. One whose test no longer does, or that is new, is
tried against the tests in which it decided something. With `--new`, only new ones are tried.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mutation.conditions import ROOT, conditions

KILLERS = Path(__file__).with_name("killers.json")
SUITE = [
    f"tests/test_{name}.py"
    for name in (
        "rejections",
        "receipts",
        "keys",
        "keyless",
        "reuse",
        "compact",
        "testgate",
        "workflows",
        "sequences",
        "claims",
        "journal",
        "merkle",
        "mirroring",
        "declarations",
        "pinned",
        "conditions",
    )
]


def pytest(*arguments, **variables):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "mutation.conditions",
        "-q",
        "--tb=no",
        *arguments,
    ]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")} | variables
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def killer(name, tests):
    done = pytest("-x", "-rfE", *tests, MUTANT=name, COLUMNS="500") if tests else None
    lines = done.stdout.splitlines() if done and done.returncode == 1 else ()
    return next((t for t in tests for line in lines if f" {t} " in f"{line} "), None)


def deciding_tests():
    with tempfile.NamedTemporaryFile("r") as notes:
        done = pytest("-n", "auto", *SUITE, FIRED=notes.name)
        if done.returncode:
            sys.exit(f"the tests fail with nothing disabled:\n{done.stdout}")
        tests = defaultdict(list)
        for name, test in map(json.loads, notes):
            tests[name].insert(0 if "test_conditions" in test else len(tests[name]), test)
        return tests


def main(only_new):
    known, names = json.loads(KILLERS.read_text()), conditions()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        listed = [name for name in names if name in known]
        again = pool.map(
            lambda name: known[name] if only_new else killer(name, [known[name]]), listed
        )
        found = {name: test for name, test in zip(listed, again, strict=True) if test}
        if left := [name for name in names if name not in found]:
            tests = deciding_tests()
            found |= zip(
                left, pool.map(lambda name: killer(name, tests[name][:40]), left), strict=True
            )
    KILLERS.write_text(
        json.dumps({name: found[name] for name in names if found[name]}, indent=1) + "\n"
    )
    survivors = [name for name in names if not found[name]]
    print(*(f"no test fails without {name}" for name in survivors), sep="\n")
    print(f"{len(names) - len(survivors)} of {len(names)} conditions are needed by a test")
    return bool(survivors)


if __name__ == "__main__":
    sys.exit(main("--new" in sys.argv))
