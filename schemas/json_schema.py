"""JSON Schemas for the formats, generated from the records: `make schemas` rewrites them."""

import sys
from pathlib import Path

import msgspec

from .baseline import Baseline
from .config import Config
from .declarations import Declarations
from .entries import Entry
from .evidence import Evidence, Packed
from .host_report import HostReport
from .lock import Lock
from .matrix import Matrix
from .profile import Profile
from .records import pretty
from .scores import Scores, Validation
from .segment import Segment
from .statements import Acceptance, Envelope, Receipt, Replay, Statement, TestRun
from .suite import SuiteManifest

_FORMATS = {
    "config": Config,
    "matrix": Matrix,
    "declarations": Declarations,
    "baseline": Baseline,
    "test-manifest": SuiteManifest,
    "lock": Lock,
    "evidence": Evidence,
    "packed-evidence": Packed,
    "receipt": Envelope,
    "replay-statement": Statement[Replay],
    "acceptance-statement": Statement[Acceptance],
    "receipt-statement": Statement[Receipt],
    "tests-statement": Statement[TestRun],
    "scores-statement": Statement[Scores],
    "validation-statement": Statement[Validation],
    "log-entry": Entry,
    "segment": Segment,
    "profile": Profile,
    "host-report": HostReport,
}


def generate() -> dict[str, bytes]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        f"{name}.json": pretty(dialect | msgspec.json.schema(kind))
        for name, kind in _FORMATS.items()
    }


if __name__ == "__main__":
    for name, text in generate().items():
        Path(sys.argv[1], name).write_bytes(text)
