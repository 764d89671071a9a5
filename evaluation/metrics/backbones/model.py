"""An extractor with its weights. They are digested at once, and loaded only if they must run."""

import inspect
import warnings
from contextlib import suppress
from functools import lru_cache
from importlib import metadata
from pathlib import Path
from typing import Any

from ....ledger.hashing import hash_file
from ....schemas.errors import InputError, WfledgerError
from ....schemas.manifest import root
from ....schemas.records import digest
from ..libraries import Array, first_line, library, version
from ..results import Provenance
from . import weights
from .extractor import Backbone, Extractor


class Model:
    def __init__(
        self, extractor: Extractor, given: Any, device: str, pin: str = "", cache: bool = True
    ) -> None:
        self.extractor, self.device = extractor, device
        ours = isinstance(extractor, Backbone)
        source = weights.choose(extractor, given)
        self.libraries = dict(map(version if ours else _plugin_version, extractor.libraries))
        self.path = weights.locate(extractor, source) if source else None
        files = weights.files_of(extractor, self.path, cache) if self.path else ()
        sha256 = None
        if self.path:
            sha256 = root(files) if self.path.is_dir() else files[0].sha256
        if not (sha256 or "").startswith(pin):
            raise InputError(
                f"the weights of {extractor.name} have the digest {sha256}, not {pin}",
                hint="give the weights that the id names",
            )
        known = extractor.published if isinstance(extractor, Backbone) else None
        usual = source == (str(extractor.weights) if extractor.weights else None) or any(
            known and file.sha256.startswith(known) for file in files
        )
        self.label = extractor.name if usual else f"{extractor.name}@{(sha256 or '')[:12]}"
        self.warnings = [f"{source} is not the published {extractor.name}"] * (
            bool(known) and not usual
        )
        code = _source_digest(extractor)
        self.provenance = Provenance(
            name=extractor.name,
            weights_sha256=sha256,
            preprocessing=extractor.preprocessing,
            # Our own code is named by wfledger's version, so that an upgrade keeps results alike.
            preprocessing_sha256=digest([extractor.preprocessing, None if ours else code]),
        )
        key = [self.provenance, self.libraries, version("wfledger"), code, device.partition(":")[0]]
        self.cache_key = digest(key) if code else None

    @property
    def loaded(self) -> Any:
        return _load(self.extractor, self.path, self.provenance.weights_sha256, self.device)

    def select(self, rows: Array, logits: bool) -> Array:
        if not (count := self.extractor.logits if isinstance(self.extractor, Backbone) else 0):
            return rows
        return rows[:, -count:] if logits else rows[:, :-count]


@lru_cache(maxsize=2)
def _load(extractor: Extractor, path: Path | None, _sha256: str | None, device: str) -> Any:
    if not isinstance(extractor, Backbone):
        return extractor.load(path, device)
    try:
        library("torch").zeros(1, device=device)
    except (AssertionError, RuntimeError) as error:
        raise InputError(
            f"cannot use the device {device!r}: {first_line(error)}", hint="give cpu, or cuda:N"
        ) from None
    try:
        with warnings.catch_warnings(action="ignore"):
            return extractor.load(path, device)
    except WfledgerError:
        raise
    except Exception as error:  # Each library has its own errors for a file that does not fit.
        raise InputError(
            f"cannot load {extractor.name} from {path}: {first_line(error)}",
            hint=f"give {extractor.wanted}",
        ) from None


def _source_digest(extractor: Extractor) -> str | None:
    """Of the file that defines `load`, its place there, and the plain values bound to it.

    None, and so no caching, for code with no file or with a network that may be in training.
    """
    load: Any = extractor.load
    bound = [*getattr(load, "args", ()), *getattr(load, "keywords", {}).values()]
    with suppress(AttributeError, OSError, ValueError):
        function = getattr(load, "func", load)
        function = function.__init__ if inspect.isclass(function) else function
        bound += [cell.cell_contents for cell in function.__closure__ or ()]
        bound += [*(function.__defaults__ or ()), getattr(function, "__self__", None)]
        if not any(hasattr(value, "state_dict") for value in bound):
            plain = [repr(value) for value in bound if isinstance(value, str | int | float)]
            code = function.__code__
            return digest([hash_file(code.co_filename), code.co_firstlineno, plain])
    return None


def _plugin_version(name: str) -> tuple[str, str]:
    try:
        return name, metadata.version(name)
    except metadata.PackageNotFoundError:
        raise InputError(f"the extractor needs {name}", hint="install it") from None
