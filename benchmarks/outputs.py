"""Recording and comparing a large output."""

import json
import os
import shutil
import subprocess
import sys

from measuring import WFLEDGER, Cost, Row, in_turn, inside, measure, start_project

MODEL = """
import numpy as np

def run(size):
    return np.arange(size // 4, dtype="float32")
"""
ONE_PASS = """
import hashlib
began = time.perf_counter()
for side in ("reference", "candidate"):
    with open(f"{side}/arrays.npz", "rb", buffering=0) as file:
        hashlib.file_digest(file, "sha256")
seconds = time.perf_counter() - began
"""
WRITE = """
import hashlib, os, model
data = model.run(int(sys.argv[1])).data
began = time.perf_counter()
with open("../written", "wb") as file:
    file.write(data)
    file.flush()
    os.fsync(file.fileno())
hashlib.sha256(data)
seconds = time.perf_counter() - began
os.remove("../written")
"""
# Its worker is a child, whose peak would hide its own.
LAUNCHER = """
import resource
from wfledger.runners import replay
replay(["big"])
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
"""


def compare(folder, scale, peers):
    (folder / "source").mkdir()
    (folder / "source/model.py").write_text(MODEL)
    (folder / "case.json").write_text(
        json.dumps({"target": "model:run", "call": {"size": int(2**30 * scale)}})
    )
    for side in ("reference", "candidate"):
        measure(
            [
                *WFLEDGER,
                "run",
                "--case",
                "case.json",
                "--source-root",
                "source",
                "--output-dir",
                side,
            ],
            folder,
        )
    os.sync()
    command = [*WFLEDGER, "compare", "--reference", "reference", "--candidate", "candidate"]
    costs = in_turn(
        lambda: measure(command, folder), lambda: inside(sys.executable, ONE_PASS, folder), rounds=3
    )
    return [Row("`compare`, two 1 GiB runs", "SHA-256 of both", *costs, 1.5, 200 * 10**6)]


def record(folder, scale, peers):
    """The whole `replay`, less the model alone. Our peak is what we add to the model's."""
    size = int(2**30 * scale)
    repo = start_project(
        folder / "repo", MODEL, {"big": {"target": "model:run", "call": {"size": size}}}
    )

    def replay():
        shutil.rmtree(repo / ".wfledger/objects", ignore_errors=True)
        return measure([*WFLEDGER, "replay", "big"], repo)

    launcher = int(subprocess.check_output([sys.executable, "-c", LAUNCHER], cwd=repo))
    whole, model, written = in_turn(
        replay,
        lambda: measure([sys.executable, "-Bc", f"import model; model.run({size})"], repo),
        lambda: inside(sys.executable, "sys.dont_write_bytecode = True" + WRITE, repo, size),
        rounds=3,
    )
    ours = Cost(whole.seconds - model.seconds, max(0, whole.peak - model.peak) + launcher)
    return [
        Row("Recording 1 GiB", "writing, syncing and hashing it", ours, written, 2, 300 * 10**6)
    ]
