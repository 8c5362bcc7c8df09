"""Sums over groups of rows. JAX arrays get fixed shapes, and NumPy's get bounded memory."""

from collections.abc import Callable

import numpy as np

from kljax.runtime import blocks
from kljax.runtime.blocks import row_blocks
from kljax.runtime.namespaces import Array, holds_jax, namespace, on_host
from kljax.runtime.products import product, scatter, working_dtype


def renumbered(*labels: Array) -> tuple[Array, int]:
    """A code for each distinct combination of some codes, and a bound on how many there are."""
    if (xp := namespace(labels)) is np:
        joint = np.ravel_multi_index(labels, [int(codes.max()) + 1 for codes in labels])
        distinct, codes = np.unique(joint, return_inverse=True)
    else:
        table = xp.stack([codes.astype(int) for codes in labels], axis=1)
        distinct, codes = xp.unique(table, axis=0, return_inverse=True, size=len(table))
    return codes.ravel(), len(distinct)


def mean_row(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Summed in float64, and given in the precision that the rows are multiplied in."""
    total = sum(weights[part] @ rows[part] for part in row_blocks(rows.shape, numbers=2**18))
    return np.divide(total, weights.sum()).astype(working_dtype(rows))


def group_means(
    rows: Array,
    groups: Array,
    count: int | None = None,
    weights: Array | None = None,
    through: Callable[[Array], Array] | None = None,
) -> tuple[Array, Array]:
    """Each group's total weight, and its mean row, or its mean of `through(rows)`.

    NumPy sums in float64. An empty group has zeros.
    """
    xp = namespace(rows, groups, weights)
    count = int(on_host(groups).max()) + 1 if count is None else count
    if xp is np:
        totals = np.bincount(groups, weights, count)
        sums = _sums_in_blocks(rows, groups, count, weights, through)
    else:
        values = xp.asarray(through(rows) if through else rows)
        dtype = xp.promote_types(values.dtype, xp.float32)
        each = xp.ones(len(rows), dtype) if weights is None else weights
        totals = xp.zeros(count, dtype).at[groups].add(each)
        sums = xp.zeros((count, values.shape[1]), dtype).at[groups].add(values * each[:, None])
    sums /= xp.where(totals > 0, totals, 1)[:, None]
    return totals, sums


def group_scatter(rows: Array, groups: Array, means: Array, weights: Array) -> Array:
    """Σ w (x − μ)(x − μ)ᵀ, with each row's weight w ≥ 0 and its group's mean μ."""
    if holds_jax(rows, means, weights):
        residuals = rows - means[groups]
        return product(residuals.T * weights[None], residuals.T)
    dtype = working_dtype(rows)
    centres, roots = means.astype(dtype), np.sqrt(weights).astype(dtype)
    counted = np.flatnonzero((np.bincount(groups)[groups] > 1) & (weights > 0))
    total = np.zeros((rows.shape[1], rows.shape[1]))
    for block in row_blocks((len(counted), len(total)), max(total.size, blocks.BLOCK_NUMBERS)):
        residuals = np.empty((block.stop - block.start, rows.shape[1]), dtype)
        for part in row_blocks(residuals.shape, numbers=2**16):
            chosen = counted[block][part]
            np.subtract(rows.take(chosen, 0), centres.take(groups[chosen], 0), out=residuals[part])
            residuals[part] *= roots[chosen, None]
        total += scatter(residuals)
    return total


def _sums_in_blocks(
    rows: np.ndarray,
    groups: np.ndarray,
    count: int,
    weights: np.ndarray | None,
    through: Callable[[np.ndarray], np.ndarray] | None,
) -> np.ndarray:
    sums = np.zeros((count, 0))
    for block in row_blocks(rows.shape, numbers=2**25 if through else 2**19):
        values = (through(rows[block]) if through else rows[block]).astype(np.float64, copy=False)
        sums = sums if block.start else np.zeros((count, values.shape[1]))
        codes, length = groups[block], len(values)
        each = np.ones(length) if weights is None else weights[block].astype(np.float64)
        if count * values.size <= 2**20:  # Making a sparse matrix would take longer.
            sums += ((codes == np.arange(count)[:, None]) * each) @ values
            continue
        from scipy import sparse  # Slow to import, and most uses of a stored model never need it.

        present, local = np.unique(codes, return_inverse=True) if count > length else (..., codes)
        shape = (len(sums[present]), length)
        sums[present] += sparse.csc_array((each, local, np.arange(length + 1)), shape) @ values
    return sums
