"""Plans changes to a clone of OpenEnvision/WorldFoundry at bc062d7a: for accuracy, then for speed.

    python benchmarks/monorepo.py CLONE DATA

DATA is the folder with that project's matrix, declarations and plans.json. CLONE is only read.
It exits 1 if a plan misses a case or a target is missed.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMMIT = "bc062d7ac08bd911528f6fe7587469f5a6ba21fa"
FILES = ("geometry_regression_cases.json", "geometry_regression_dependencies.json")
PROGRAMS = Path(sys.executable).parent
ONE_MODULE = "worldfoundry/pipelines/cut3r/pipeline_cut3r.py"
ROUNDS = 5
MEMORY_LIMIT = 300e6


def git(*arguments, given=None):
    command = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.invalid", *arguments]
    return subprocess.run(command, input=given, check=True, capture_output=True, text=True).stdout


def prepare(clone, data):
    """A new repository that borrows the clone's objects, less any blobs that it lacks."""
    objects = Path(clone, git("-C", clone, "rev-parse", "--git-path", "objects").strip())
    git("init", "-q")
    Path(".git/objects/info/alternates").write_text(f"{objects}\n")
    git("read-tree", COMMIT)
    rows = [re.split(r"\s", row, maxsplit=3) for row in git("ls-files", "-sz").split("\0")[:-1]]
    answers = git("cat-file", "--batch-check", given="".join(f"{row[1]}\n" for row in rows))
    for row, answer in zip(rows, answers.splitlines(), strict=True):
        if answer.endswith("missing"):
            git("update-index", "--force-remove", row[3])
    git("checkout-index", "--all")
    Path("tests/manual").mkdir(parents=True, exist_ok=True)
    for name in FILES:
        shutil.copyfile(data / name, f"tests/manual/{name}")
    for test in re.findall(r"tests/[\w/]*test_\w+\.py", (data / FILES[1]).read_text()):
        Path(test).parent.mkdir(parents=True, exist_ok=True)
        Path(test).touch()
    git("add", "--force", "tests")
    git("commit", "-qm", "base")
    git("tag", "base")


def change(row):
    git("reset", "-q", "--hard", "base")
    path = Path(row["path"])
    if row["op"] == "delete":
        git("rm", "-q", path)
    elif row["op"] == "rename":
        git("mv", path, row["new_path"])
    else:
        path.parent.mkdir(exist_ok=True)
        with path.open("a") as file:
            file.write("X = 1" if row["op"] == "add" else "\n")
        git("add", "--force", path)
    git("commit", "-qm", "change")


def plan_command():
    paths = ("--matrix", f"tests/manual/{FILES[0]}", "--dependencies", f"tests/manual/{FILES[1]}")
    return [PROGRAMS / "wfledger", "plan", "--base", "base", "--json", *paths]


def accuracy(data):
    sound = True
    for row in json.loads((data / "plans.json").read_text())["changes"]:
        change(row)
        plan = json.loads(subprocess.run(plan_command(), capture_output=True).stdout)
        want = {*row["selected_cases"], *(["depth-anything-v2-large"] if "verdict" in row else [])}
        missed, extra = want - {*plan["selected_cases"]}, {*plan["selected_cases"]} - want
        sound &= not missed
        print(
            f"{row['category']:24} {plan['status']:21} (theirs: {row['status']}) "
            f"{len(plan['selected_cases'])} selected, {len(missed)} missed, {len(extra)} extra"
        )
        for case in sorted(extra)[:2]:
            reason = plan["reasons"][case][0]
            print(f"    {case}: {reason['kind']}: {' -> '.join(reason.get('chain', ()))}")
    return sound


def timed(command):
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - began, usage.ru_maxrss * 1024


def speed(cache):
    jobs = (
        ("one module, warm cache", ONE_MODULE, False, 0.4),
        ("one module, empty cache", ONE_MODULE, True, 2),
        ("README, empty cache", "README.md", True, 0.25),
    )
    met = True
    for label, path, cold, target in jobs:
        change({"op": "edit", "path": path})
        timed(plan_command())
        ours, theirs = [], []
        for _ in range(ROUNDS):
            theirs.append(timed([PROGRAMS / "ruff", "analyze", "graph", "--isolated"])[0])
            if cold:
                shutil.rmtree(cache, ignore_errors=True)
            ours.append(timed(plan_command()))
        seconds, memory = min(ours)[0], max(peak for _, peak in ours)
        ratio = seconds / min(theirs)
        met &= (holds := ratio <= target and memory < MEMORY_LIMIT)
        print(
            f"{label:24} {seconds:.2f} s, ruff {min(theirs):.2f} s: {ratio:.2f}x "
            f"(target {target}x), {memory / 1e6:.0f} MB  {'met' if holds else 'MISSED'}"
        )
    return met


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    clone, data = (Path(path).resolve() for path in sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = f"{scratch}/cache"
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed wheel has its bytecode.
        Path(scratch, "repo").mkdir()
        os.chdir(Path(scratch, "repo"))
        prepare(clone, data)
        results = [accuracy(data), speed(Path(scratch, "cache"))]
    sys.exit(not all(results))
