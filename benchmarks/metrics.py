"""The metrics' three targets. It needs the `metrics` extra, and exits 1 if one is missed.

python benchmarks/metrics.py [frechet] [memory] [cache]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from wfledger.evaluation.metrics import compute_metric

ROUNDS, MEMORY_LIMIT, IMAGES = 3, 2e9, 100


def features(count, width, seed):
    """Correlated, with a decaying spectrum, as a network's are."""
    mixing = np.random.default_rng(0).standard_normal((width, width), "float32")
    mixing /= np.arange(1, width + 1, dtype="float32")[:, None] ** 0.5
    rows = np.random.default_rng(seed).standard_normal((count, width), "float32")
    return rows @ mixing + 0.01 * seed


def timed(function):
    wall, cpu = time.perf_counter(), time.process_time()
    value = function()
    return time.perf_counter() - wall, time.process_time() - cpu, value


def command(name, *args):
    """Its result, its seconds and its peak resident bytes."""
    start = time.perf_counter()
    words = [sys.executable, "-m", "wfledger.cli", "eval", "metric", "compute", name, "--json"]
    with subprocess.Popen([*words, *args], stdout=subprocess.PIPE) as child:
        result = json.load(child.stdout)
        usage = os.wait4(child.pid, 0)[2]
    if "value" not in result:
        sys.exit(1)
    return result, time.perf_counter() - start, usage.ru_maxrss * 1024


def frechet():
    import torch
    from torchmetrics.image.fid import FrechetInceptionDistance

    class Given(torch.nn.Identity):
        num_features = 2048

    def theirs():
        metric = FrechetInceptionDistance(feature=Given())
        metric.update(torch.from_numpy(x).double(), real=True)
        metric.update(torch.from_numpy(y).double(), real=False)
        return metric.compute().item()

    x, y = features(10_000, 2048, 1), features(10_000, 2048, 2)
    sides = {"wfledger": lambda: compute_metric("fid", x, y).value, "torchmetrics": theirs}
    rounds = [{name: timed(run) for name, run in sides.items()} for _ in range(ROUNDS)]
    best = {name: min(found[name] for found in rounds) for name in sides}
    for name, (wall, cpu, value) in best.items():
        print(f"Fréchet, 2 x 10,000 x 2,048, {name}: {wall:.2f} s, {cpu:.2f} s of CPU, {value:.6f}")
    (ours, _, value), (others, _, wanted) = best.values()
    return ours <= others and abs(value / wanted - 1) < 1e-6


def memory():
    for name, seed in (("x", 1), ("y", 2)):
        np.save(name, features(50_000, 768, seed))
    result, wall, peak = command("precision_recall", "--reference", "x.npy", "--generated", "y.npy")
    print(f"Precision and recall, 2 x 50,000 x 768: {peak / 1e9:.2f} GB, {wall:.0f} s")
    print(f"  {result['values']}")
    return peak < MEMORY_LIMIT


def cache():
    rng = np.random.default_rng(0)
    for folder in ("a", "b"):
        Path(folder).mkdir()
        for number in range(IMAGES):
            Image.fromarray(rng.integers(0, 256, (64, 64, 3), "uint8")).save(
                f"{folder}/{number}.png"
            )
    extracted = []
    for name in ("fid", "kid", "precision_recall"):
        result, wall, _ = command(f"{name}:dinov2-small", "--reference", "a", "--generated", "b")
        extracted.append(result["extracted"])
        print(f"{name}, 2 x {IMAGES} images: {result['extracted']} extracted, {wall:.1f} s")
    return extracted == [2 * IMAGES, 0, 0]


def main():
    # A child's peak memory starts at its parent's, so `memory` goes before torch is imported.
    parts = {part.__name__: part for part in (memory, cache, frechet)}
    if unknown := set(sys.argv[1:]) - parts.keys():
        sys.exit(f"no such part: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        shared = os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache"))
        os.environ.setdefault("HF_HOME", f"{shared}/huggingface")
        os.environ["XDG_CACHE_HOME"] = scratch
        os.environ.pop("WFLEDGER_LEDGER", None)
        met = [part() for name, part in parts.items() if name in (sys.argv[1:] or parts)]
    sys.exit(int(not all(met)))


if __name__ == "__main__":
    main()
