"""What raw bytes mean, for each dtype that an output can have."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

# One element each, of any length.
TEXT_DTYPES = ("str", "path", "bytes", "bigint")

# The unsigned integer that holds one real number, and a mask: it is non-finite if
# `bits & mask == pattern`. This needs no library that knows the type.
_NONFINITE = {
    "float16": ("<u2", 0x7C00, 0x7C00),
    "bfloat16": ("<u2", 0x7F80, 0x7F80),
    "float32": ("<u4", 0x7F80_0000, 0x7F80_0000),
    "float64": ("<u8", 0x7FF << 52, 0x7FF << 52),
    "float8_e5m2": ("u1", 0x7C, 0x7C),
    "float8_e4m3": ("u1", 0x78, 0x78),
    "float8_e3m4": ("u1", 0x70, 0x70),
    "float8_e4m3fn": ("u1", 0x7F, 0x7F),
    "float8_e4m3fnuz": ("u1", 0xFF, 0x80),
    "float8_e5m2fnuz": ("u1", 0xFF, 0x80),
    "float8_e4m3b11fnuz": ("u1", 0xFF, 0x80),
    "float8_e5m3fnu": ("u1", 0xFF, 0xFF),
    "float8_e8m0fnu": ("u1", 0xFF, 0xFF),
}
_COMPLEX = {"complex32": "float16", "complex64": "float32", "complex128": "float64"}
_SIZES = {"bool": 1} | {f"{u}int{8 * n}": n for u in ("", "u") for n in (1, 2, 4, 8)}


def item_size(dtype: str) -> int | None:
    """None for a dtype that is not known here."""
    if dtype in _COMPLEX:
        return int(dtype.removeprefix("complex")) // 8
    if dtype in _NONFINITE:
        return int(_NONFINITE[dtype][0][-1])
    # Types of under a byte take one each, and have no infinity or NaN.
    narrow = dtype.startswith(("float4_", "float6_")) or dtype in ("int2", "int4", "uint2", "uint4")
    return 1 if narrow else _SIZES.get(dtype)


def nonfinite(dtype: str, data: bytes | memoryview) -> "NDArray[Any] | None":
    """A flag for each element, or None if the dtype is always finite."""
    if (real := _COMPLEX.get(dtype, dtype)) not in _NONFINITE:
        return None
    import numpy as np

    storage, mask, pattern = _NONFINITE[real]
    bits = np.frombuffer(data, storage)
    flags: NDArray[Any] = bits & bits.dtype.type(mask) == bits.dtype.type(pattern)
    return flags[::2] | flags[1::2] if dtype in _COMPLEX else flags


def is_float(dtype: str) -> bool:
    return dtype in _NONFINITE or dtype in _COMPLEX


def numbers(dtype: str, data: bytes | memoryview) -> "NDArray[Any]":
    """The elements' exact values, in a type that NumPy has. Text and narrow types give bytes."""
    import numpy as np

    if dtype == "bfloat16":
        return np.asarray(np.frombuffer(data, "<u2").astype("u4") << 16).view("f4")
    if dtype == "complex32":
        return np.frombuffer(data, "<f2").astype("f4").view("c8")
    if dtype.startswith("float8_"):
        return np.take(_float8_values(dtype), np.frombuffer(data, "u1"))
    plain = is_float(dtype) or dtype in _SIZES
    return np.frombuffer(data, np.dtype(dtype).newbyteorder("<") if plain else "u1")


def ulps_apart(dtype: str, left: bytes, right: bytes) -> "NDArray[Any]":
    """For each pair of floats, how many steps of that type lie between them. The zeros are none."""
    import numpy as np

    real = _COMPLEX.get(dtype, dtype)
    storage = np.dtype(_NONFINITE[real][0])
    sign = np.uint64(0 if real.endswith("fnu") else 1 << 8 * storage.itemsize - 1)
    one, other = (np.frombuffer(data, storage).astype("u8") for data in (left, right))
    near, far = np.minimum(one & ~sign, other & ~sign), np.maximum(one & ~sign, other & ~sign)
    steps: NDArray[Any] = np.where((one ^ other) & sign, far + near, far - near)
    return np.maximum(steps[::2], steps[1::2]) if dtype in _COMPLEX else steps


def _float8_values(dtype: str) -> "NDArray[Any]":
    import numpy as np

    width, digits = int(dtype[8]), int(dtype[10])
    bias = 11 if "b11" in dtype else 2 ** (width - 1) - (not dtype.endswith("uz"))
    bits = np.arange(256)
    exponent, fraction = bits >> digits & 2**width - 1, (bits & 2**digits - 1) / 2**digits
    normal = (exponent > 0) | (digits == 0)
    values = np.where(
        normal, (1 + fraction) * 2.0 ** (exponent - bias), fraction * 2.0 ** (1 - bias)
    )
    infinite = (fraction == 0) & ("fn" not in dtype)
    special = nonfinite(dtype, bits.astype("u1").tobytes())
    values = np.where(np.asarray(special), np.where(infinite, np.inf, np.nan), values)
    return np.where(bits >> width + digits, -values, values)
