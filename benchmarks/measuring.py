"""What the benchmarks share: time and peak memory, and a project to measure."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

WFLEDGER = (str(Path(sys.executable).with_name("wfledger")),)

# Linux hands a parent's peak down to its child, so a small process starts the command.
_STARTER = """
import os, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as file:
    print(time.perf_counter() - began, usage.ru_maxrss, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    seconds: float
    peak: int


def measure(command: Sequence[object], cwd: Path, **variables: str) -> Cost:
    with tempfile.NamedTemporaryFile("r") as note:
        done = subprocess.run(
            [sys.executable, "-SIc", _STARTER, note.name, *map(str, command)],
            cwd=cwd,
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise SystemExit(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        seconds, peak = note.read().split()
    return Cost(float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024))


def in_turn(*runs: Callable[[], Cost], rounds: int = 5) -> list[Cost]:
    """Each one's quickest round and highest peak. They take turns, so noise hits all alike."""
    table = [[run() for run in runs] for _ in range(rounds)]
    return [
        Cost(min(c.seconds for c in own), max(c.peak for c in own))
        for own in zip(*table, strict=True)
    ]


def inside(python: object, source: str, cwd: Path, *arguments: object) -> Cost:
    """The time that a script prints for its own work, so that start-up is left out."""
    with tempfile.NamedTemporaryFile("r") as note:
        script = f"import sys, time\n{source}\nopen({note.name!r}, 'w').write(str(seconds))"
        peak = measure([python, "-c", script, *arguments], cwd).peak
        return Cost(float(note.read()), peak)


class Row(NamedTuple):
    """The target is met if our time over the peer's is at most `most`."""

    job: str
    peer: str
    ours: Cost
    theirs: Cost
    most: float
    memory: int | None = None

    @property
    def ratio(self) -> float:
        return self.ours.seconds / self.theirs.seconds

    @property
    def met(self) -> bool:
        return self.ratio <= self.most and self.ours.peak <= (self.memory or self.ours.peak)


def git(folder: Path, *arguments: str) -> None:
    identity = ("-c", "user.name=bench", "-c", "user.email=bench@example.invalid")
    measure(["git", *identity, *arguments], folder)


def commit(folder: Path) -> None:
    git(folder, "add", "--all")
    git(folder, "commit", "--allow-empty", "--message", "change")


def start_project(folder: Path, source: str, cases: dict[str, object]) -> Path:
    folder.mkdir()
    git(folder, "init", "--initial-branch=main")
    measure([*WFLEDGER, "init"], folder)
    (folder / "model.py").write_text(source)
    (folder / "regression/cases.json").write_text(json.dumps(cases))
    commit(folder)
    return folder


@contextmanager
def isolated() -> Iterator[Path]:
    """A scratch folder, with no key, cache or setting of the user's."""
    with tempfile.TemporaryDirectory() as folder:
        for name in [name for name in os.environ if name.startswith("WFLEDGER_")]:
            del os.environ[name]
        os.environ |= {"XDG_CACHE_HOME": f"{folder}/cache", "XDG_CONFIG_HOME": f"{folder}/config"}
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed wheel has its bytecode.
        yield Path(folder)
