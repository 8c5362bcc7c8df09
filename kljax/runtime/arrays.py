"""Users' arrays of numbers in a form that the arithmetic can take."""

from typing import Any

import numpy as np
from scipy import sparse

from kljax.errors import InputError
from kljax.runtime.memory import require_memory

SAMPLED_NUMBERS = 2**16


def dense(values: Any) -> Any:
    """A sparse matrix as an array, and anything else as it is."""
    if not sparse.issparse(values):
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
    """Rows in a dtype in which products of squared distances neither overflow nor vanish."""
    if rows.dtype not in (np.float32, np.float64) or not rows.size:
        return rows
    sample = rows[:: rows.size // SAMPLED_NUMBERS + 1]
    size = float(np.abs(sample).max(initial=0, where=np.isfinite(sample)))
    for dtype in (rows.dtype, np.dtype(np.float64)):
        limit = float(np.finfo(dtype).max) ** 0.22
        if size == 0 or 1 / limit < size < limit:
            return rows.astype(dtype, copy=False)
    raise InputError(
        f"The features are too {'large' if size > 1 else 'small'} to compute with, at about "
        f"{size:.0e}. Multiply them all by one number, to bring them nearer to 1."
    )
