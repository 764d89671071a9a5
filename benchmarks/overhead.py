"""What a host's suite costs for each case, beyond running the same function in a fresh Python.

    python benchmarks/overhead.py

It times whole commands, preflight, ledger and signing included, with the weights' hashes cached.
It exits 1 if the target is missed.
"""

import json
import sys

import numpy as np
from measuring import WFLEDGER, commit, in_turn, isolated, measure, start_project

CASES, TARGET = 20, 0.5
MODEL = """
import numpy as np

def run(weights, row):
    return np.tanh(np.load(weights, mmap_mode="r")[row])
"""


def main(scratch):
    weights = str(scratch / "weights.npy")
    np.save(weights, np.random.default_rng(0).random((256, 262_144), "float32"))
    case = {"target": "model:run", "assets": {"weights": weights}}
    cases = {f"case-{n}": case | {"call": {"weights": weights, "row": n}} for n in range(CASES)}
    repo = start_project(scratch / "repo", MODEL, cases)
    measure([*WFLEDGER, "accept", "--reason", "benchmark"], repo)
    commit(repo)
    roots = {"source_root": str(repo), "state_root": str(scratch / "state")}
    (scratch / "profile.json").write_text(json.dumps(roots | {"cuda_visible_devices": ""}))
    suite, alone = in_turn(
        lambda: measure([*WFLEDGER, "host", "run", "--profile", scratch / "profile.json"], repo),
        lambda: measure([sys.executable, "-c", f"import model; model.run({weights!r}, 0)"], repo),
    )
    ours, theirs = suite.seconds / CASES, alone.seconds
    met = ours - theirs <= TARGET
    print(
        f"a case takes {ours:.2f} s in a suite of {CASES}, and {theirs:.2f} s alone: "
        f"{ours - theirs:.2f} s over (target {TARGET} s)  {'met' if met else 'MISSED'}"
    )
    return met


if __name__ == "__main__":
    with isolated() as folder:
        sys.exit(not main(folder))
