"""Users' arrays of numbers in a form that the arithmetic can take."""

from typing import Any

import numpy as np

from kljax.errors import InputError
from kljax.runtime.memory import require_memory

SAMPLED_NUMBERS = 2**16


def dense(values: Any) -> Any:
    """A sparse matrix as an array, and anything else as it is."""
    if not hasattr(values, "toarray"):
        return values
    require_memory(
        np.prod(values.shape, dtype=float) * values.dtype.itemsize,
        f"Making a sparse matrix of shape {values.shape} dense",
        "Reduce its columns first, as with TruncatedSVD",
    )
    return values.toarray()


def as_numbers(values: Any) -> np.ndarray:
    """An array, with the short floats that networks give, such as bfloat16, as float32."""
    array = np.asarray(dense(values))
    is_short_float = array.dtype.kind == "V" and "float" in array.dtype.name
    return array.astype(np.float32) if is_short_float else array


def within_range(rows: np.ndarray) -> np.ndarray:
    """The rows, in float64 if they are too large or too small for float32."""
    if rows.dtype not in (np.float32, np.float64) or suits(rows, rows.dtype):
        return rows
    if suits(rows, np.dtype(np.float64)):
        return rows.astype(np.float64)
    raise InputError(
        f"The features are too {'large' if _size(rows) > 1 else 'small'} to compute with, at about "
        f"{_size(rows):.0e}. Multiply them all by one number, to bring them nearer to 1."
    )


def suits(rows: np.ndarray, dtype: np.dtype) -> bool:
    """Whether products of the rows' squared distances neither overflow nor vanish in `dtype`."""
    size, limit = _size(rows), float(np.finfo(dtype).max) ** 0.22
    return size == 0 or 1 / limit < size < limit


def _size(rows: np.ndarray) -> float:
    sample = np.atleast_1d(rows)[:: rows.size // SAMPLED_NUMBERS + 1].astype(np.float64)
    return float(np.abs(sample).max(initial=0, where=np.isfinite(sample)))
