"""What a host's suite costs for each case, beyond running the same function in a fresh Python.

    python benchmarks/overhead.py

It times whole commands, preflight, ledger and signing included, with the weights' hashes cached.
It exits 1 if the target is missed.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

CASES, ROUNDS, TARGET = 20, 3, 0.5
WFLEDGER = Path(sys.executable).with_name("wfledger")
MODEL = """
import numpy as np

def run(weights, row):
    return np.tanh(np.load(weights, mmap_mode="r")[row])
"""


def call(*command):
    subprocess.run(command, check=True, capture_output=True)


def commit():
    call("git", "add", "--all")
    call("git", "-c", "user.name=bench", "-c", "user.email=bench@example.invalid", "commit", "-m.")


def prepare(scratch):
    weights = str(scratch / "weights.npy")
    np.save(weights, np.random.default_rng(0).random((256, 262_144), "float32"))
    call("git", "init", "--initial-branch=main")
    call(WFLEDGER, "init")
    Path("model.py").write_text(MODEL)
    case = {"target": "model:run", "assets": {"weights": weights}}
    cases = {f"case-{n}": case | {"call": {"weights": weights, "row": n}} for n in range(CASES)}
    Path("regression/cases.json").write_text(json.dumps(cases))
    commit()
    call(WFLEDGER, "accept", "--reason", "benchmark")
    commit()
    roots = {"source_root": os.getcwd(), "state_root": str(scratch / "state")}
    (scratch / "profile.json").write_text(json.dumps(roots | {"cuda_visible_devices": ""}))
    return weights


def timed(*commands):
    began = time.perf_counter()
    for command in commands:
        call(*command)
    return (time.perf_counter() - began) / CASES


def main(scratch):
    weights = prepare(scratch)
    suite = (WFLEDGER, "host", "run", "--profile", scratch / "profile.json")
    plain = [
        (sys.executable, "-c", f"import model; model.run({weights!r}, {n})") for n in range(CASES)
    ]
    call(*suite)
    ours, theirs = map(
        min, zip(*((timed(suite), timed(*plain)) for _ in range(ROUNDS)), strict=True)
    )
    met = ours - theirs <= TARGET
    print(
        f"a case takes {ours:.2f} s in a suite of {CASES}, and {theirs:.2f} s alone: "
        f"{ours - theirs:.2f} s over (target {TARGET} s)  {'met' if met else 'MISSED'}"
    )
    return met


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name in [name for name in os.environ if name.startswith("WFLEDGER_")]:
            del os.environ[name]
        os.environ |= {"XDG_CACHE_HOME": f"{folder}/cache", "XDG_CONFIG_HOME": f"{folder}/config"}
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed wheel has its bytecode.
        Path(folder, "repo").mkdir()
        os.chdir(Path(folder, "repo"))
        sys.exit(not main(Path(folder)))
