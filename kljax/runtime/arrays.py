"""Users' arrays of numbers in a form that the arithmetic can take."""

from typing import Any

import numpy as np

from kljax.errors import InputError
from kljax.runtime.blocks import row_blocks
from kljax.runtime.memory import require_memory
from kljax.runtime.namespaces import Array, holds_jax, is_traced, namespace, on_host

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


def as_array(values: Any) -> Array:
    """A JAX array or a tracer as it is, and anything else as a NumPy array."""
    return values if holds_jax(values) and not isinstance(values, tuple) else as_numbers(values)


def checked_features(values: Any, width: int) -> Array:
    """Rows of `width` finite floats, or an error that says what is wrong. JAX arrays stay so."""
    rows = as_array(values)
    if not rows.ndim or rows.shape[-1] != width or (rows.ndim != 2 and not holds_jax(rows)):
        raise InputError(
            f"The model takes {width} features for each sample, but the data has "
            f"{rows.shape[-1] if rows.ndim == 2 else f'shape {rows.shape}'}."
        )
    if holds_jax(rows):
        # Inside a caller's `jit`, even this check of a constant is traced.
        finite = namespace(rows).isfinite(rows).all()
        if not is_traced(finite) and not is_traced(rows) and not on_host(finite):
            raise InputError("The input contains NaN or infinity.")
        return rows
    rows = rows if rows.dtype in (np.float16, np.float32, np.float64) else rows.astype(np.float64)
    for block in row_blocks(rows.shape, numbers=2**20):
        if not (finite := np.isfinite(rows[block])).all():
            row, column = np.argwhere(~finite)[0] + (block.start, 0)
            what = "NaN" if np.isnan(rows[row, column]) else "infinity"
            raise InputError(f"The input contains {what}, first at row {row}, column {column}.")
    return within_range(rows)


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
