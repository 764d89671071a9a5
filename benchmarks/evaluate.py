"""Time and peak memory of `eval evaluate`, and of validating what it wrote, as the rows grow.

python benchmarks/evaluate.py [ROWS]
"""

import json
import sys
import tempfile
from pathlib import Path

from measuring import WFLEDGER, measure

LIMIT = 500 * 10**6


def main(rows: int) -> int:
    worst = 0
    for count in (rows // 10, rows):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (folder / "clip.mp4").write_bytes(b"video")
            with (folder / "results.jsonl").open("w") as file:
                for number in range(count):
                    row = {"sample_id": f"{number:032x}", "artifacts": {"video": "clip.mp4"}}
                    print(json.dumps(row | {"metrics": {"reward": number % 7}}), file=file)
            metrics = ("--metric", "numeric:reward", "--metric", "has_artifact:video")
            for command in (
                ("evaluate", "--results-path", "results.jsonl", "--output-dir", "out", *metrics),
                ("validate-artifact", "out", "--strict"),
            ):
                seconds, peak = measure([*WFLEDGER, "eval", *command], folder)
                print(f"{command[0]}, {count:,} rows: {seconds:.1f} s, {peak / 1e6:.0f} MB")
                worst = max(worst, peak)
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000))
