"""The array type, and the check that every table of inputs passes."""

import base64
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from surrogate_net.errors import InputError

Array = NDArray[Any]


def as_rows(values: ArrayLike, columns: int, what: str = "inputs") -> Array:
    """`values` as a contiguous (n, columns) table: float32 if given so, and float64 otherwise."""
    table = np.asarray(values)
    if table.dtype.kind not in "fiub":
        raise InputError(f"{what} must be real numbers, not {table.dtype}")
    if table.ndim != 2 or table.shape[1] != columns:
        raise InputError(f"{what} must be shaped (n, {columns}), not {table.shape}")
    return np.ascontiguousarray(table, dtype=np.float32 if table.dtype == np.float32 else np.float64)


def require_finite(values: Array, what: str) -> None:
    if not np.isfinite(values).all():
        index = np.argwhere(~np.isfinite(values))[0]
        raise InputError(f"{what} must be finite, but the entry at {index.tolist()} is {values[tuple(index)]}")


def to_base64(values: Array) -> str:
    return base64.b64encode(values.tobytes()).decode()


def from_base64(text: str, what: str, kind: str = "<f4") -> Array:
    values = np.frombuffer(base64.b64decode(text), kind)
    require_finite(values, what)
    return values


def aligned_zeros(size: int, precision: str) -> Array:
    """A flat array that starts a cache line, so that vectors do not straddle two."""
    spare = np.zeros(size + 64, precision)
    skip = -(spare.ctypes.data // spare.itemsize) % (64 // spare.itemsize)
    return spare[skip : skip + size]
