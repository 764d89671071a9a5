"""`wfledger host schedule`: one marked block of the user's crontab, and a pinned controller."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

from ...attest.keys import PASSPHRASE
from ...ledger.files import write_atomically
from ...ledger.hashing import printable
from ...schemas.errors import InputError
from ...schemas.profile import read_profile
from ...schemas.records import Result, sha256
from ..controller import controller_digest, controller_files

# Cron starts with next to no environment. None of these holds a secret.
_KEPT = (
    *("PATH", "LD_LIBRARY_PATH", "TMPDIR", "HF_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"),
    *("WFLEDGER_KEY", f"{PASSPHRASE}_FILE", "WFLEDGER_LEDGER", "WFLEDGER_LEASE_DIR"),
    *("WFLEDGER_PYTHON", "WFLEDGER_LAUNCHER"),
)
_PATHS = ("WFLEDGER_KEY", f"{PASSPHRASE}_FILE", "WFLEDGER_LEDGER", "WFLEDGER_LEASE_DIR")


class Schedule(Result, kw_only=True, frozen=True):
    """`current` says that the pinned controller is the same as this wfledger."""

    status: Literal["installed", "absent"]
    block: str | None
    current: bool
    log: str


class Scheduler:
    def __init__(self, profile_file: Path) -> None:
        self._profile = profile_file.absolute()
        self._root = Path(read_profile(profile_file).state_root)
        self._folder = self._root / "schedule"
        self._name = f"wfledger {sha256(os.fsencode(self._root.resolve()))[:12]}"

    def install(self, hour: int, minute: int, zone: str | None) -> Schedule:
        before, _, after = self._split()
        script, log = (_for_cron(self._folder / name) for name in ("run.sh", "last.log"))
        lines = [
            f"# BEGIN {self._name}",
            f"{_timing(hour, minute, zone)}/bin/sh {script} run >{log} 2>&1",
            f"@reboot /bin/sh {script} status >/dev/null 2>&1",
            f"# END {self._name}",
        ]
        self._root.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._folder.mkdir(exist_ok=True)
        write_atomically(self._folder / "run.sh", os.fsencode(self._script(self._pin())))
        self._write(before + "\n" * (before[-1:] not in "\n") + "\n".join(lines) + "\n" + after)
        return self.status()

    def remove(self) -> Schedule:
        before, block, after = self._split()
        if block:
            self._write(before + after)
        return self.status()

    def status(self) -> Schedule:
        block, script = self._split()[1], self._folder / "run.sh"
        current = script.is_file() and controller_digest().encode() in script.read_bytes()
        return Schedule(
            status="installed" if block else "absent",
            block=printable(block) or None,
            current=bool(block) and current,
            log=printable(str(self._folder / "last.log")),
        )

    def _pin(self) -> Path:
        """Older copies stay, since a suite may be running from one."""
        final = self._folder / controller_digest()
        if not final.exists():
            with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
                package = Path(scratch, "copy", "wfledger")
                for name, path in controller_files().items():
                    (package / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(path, package / name)
                # A regular package, so that no installed part of the namespace can join it.
                (package / "__init__.py").touch()
                package.parent.rename(final)
        return final

    def _script(self, controller: Path) -> str:
        start = "import sys; sys.path.insert(0, sys.argv.pop(1)); import wfledger.cli.__main__"
        kept = {name: value for name in _KEPT if (value := os.environ.get(name))}
        kept |= {
            name: os.path.abspath(os.path.expanduser(kept[name])) for name in _PATHS if name in kept
        }
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in kept.items())
        command = shlex.join([sys.executable, "-P", "-c", start, str(controller), "host"])
        return f'{exports}exec {command} "$1" --profile {shlex.quote(str(self._profile))}\n'

    def _split(self) -> tuple[str, str, str]:
        """The crontab before our block, the block, and the rest."""
        done = _crontab("-l", None)
        if done.returncode and b"no crontab" not in done.stderr.lower():
            raise InputError(f"`crontab -l` failed: {_said(done)}", hint="nothing was changed")
        text = "" if done.returncode else os.fsdecode(done.stdout)
        marks = list(re.finditer(rf"^# (BEGIN|END) {self._name}[ \t\r]*$\n?", text, re.M))
        if not marks:
            return text, "", ""
        if [mark[1] for mark in marks] != ["BEGIN", "END"]:
            raise InputError(
                f"the crontab's marks for `{self._name}` do not pair up",
                hint="mend them with `crontab -e`",
            )
        start, end = marks[0].start(), marks[1].end()
        return text[:start], text[start:end], text[end:]

    def _write(self, text: str) -> None:
        if (done := _crontab("-", os.fsencode(text))).returncode:
            raise InputError(
                f"`crontab` refused the change: {_said(done)}", hint="check cron.allow"
            )


def _timing(hour: int, minute: int, zone: str | None) -> str:
    """Debian's cron has no CRON_TZ, so the job wakes each hour and looks at that zone's clock."""
    if zone is None:
        return f"{minute} {hour} * * * "
    try:
        if not re.fullmatch(r"[\w+/-]+", zone, re.ASCII):
            raise ValueError(zone)
        there = datetime.now(UTC).astimezone(ZoneInfo(zone))
    except (KeyError, ValueError, OSError):
        raise InputError(
            f"there is no time zone {zone!r}", hint="write one like Asia/Shanghai"
        ) from None
    local = there.replace(minute=minute).astimezone().minute
    return f'{local} * * * * test "$(TZ={zone} date +\\%H)" = {hour:02} && '


def _for_cron(path: Path) -> str:
    if re.search(r"[\\\n\r]", str(path)):
        raise InputError(
            f"cron cannot be given the path {path}", hint="choose another `state_root`"
        )
    return shlex.quote(str(path)).replace("%", r"\%")


def _crontab(argument: str, given: bytes | None) -> subprocess.CompletedProcess[bytes]:
    if not shutil.which("crontab"):
        raise InputError("there is no `crontab` program", hint="install cron")
    environment = os.environ | {"LC_ALL": "C"}
    return subprocess.run(["crontab", argument], input=given, capture_output=True, env=environment)


def _said(done: subprocess.CompletedProcess[bytes]) -> str:
    return done.stderr.decode(errors="replace").strip() or f"status {done.returncode}"
