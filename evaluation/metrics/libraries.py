"""Heavy libraries: imported on use, and named with their versions in each result."""

from functools import cache
from importlib import import_module, metadata
from typing import Any

from numpy.typing import NDArray

from ...schemas.errors import InputError

Array = NDArray[Any]

_DISTRIBUTIONS = {
    "PIL": "pillow",
    "cdfvd": "cd-fvd",
    "pywt": "PyWavelets",
    "skimage": "scikit-image",
    "torch_fidelity": "torch-fidelity",
}
_VISION = {"cdfvd", "dreamsim", "peft", "piq", "torch_fidelity", "torchvision"}


def library(module: str) -> Any:
    top = module.partition(".")[0]
    try:
        return import_module(module)
    except Exception as error:  # A torchvision built for another torch raises RuntimeError.
        if isinstance(error, ModuleNotFoundError):
            raise _missing(top, error.name or top) from None
        raise InputError(
            f"{top} is installed, but does not import: {first_line(error)}",
            hint="install torch and torchvision as a matching pair",
        ) from None


@cache
def version(module: str) -> tuple[str, str]:
    """A distribution's name and version, found without importing it."""
    name = _DISTRIBUTIONS.get(module, module)
    try:
        return name, metadata.version(name)
    except metadata.PackageNotFoundError:
        raise _missing(module, name) from None


def first_line(error: Exception) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__


def _missing(module: str, name: str) -> InputError:
    extras = "metrics,metrics-vision" if module in _VISION else "metrics"
    return InputError(
        f"this metric needs {_DISTRIBUTIONS.get(name, name)}, which is not installed",
        hint=f'run `pip install ".[{extras}]"` in a clone of wfledger',
    )
