"""Squared Euclidean distances by one matrix product, without its loss of precision."""

from collections.abc import Callable
from functools import partial
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from kljax.errors import InputError
from kljax.runtime.arrays import as_array, as_numbers, within_range
from kljax.runtime.blocks import in_threads, row_blocks, slices
from kljax.runtime.namespaces import Array, holds_jax
from kljax.runtime.products import product, squared_norms, working_dtype

NOT_FINITE = "The vectors hold NaN, infinity or values too large to square."


def as_vectors(
    queries: ArrayLike, gallery: ArrayLike, keep_jax: bool = False
) -> tuple[Array, Array]:
    """Two tables of numbers with equally long rows, or an error that says what is wrong.

    A lone query may be a vector. Two data frames with the same columns are matched by name.
    """
    ours, theirs = (list(getattr(table, "columns", ())) for table in (queries, gallery))
    if ours != theirs and set(ours) == set(theirs):
        queries = np.asarray(queries)[:, [ours.index(name) for name in theirs]]
    a, b = map(as_array if keep_jax else as_numbers, (queries, gallery))
    a, b = a.reshape(1, -1) if a.ndim == 1 else a, b if holds_jax(b) else within_range(b)
    for name, table in (("queries", a), ("gallery", b)):
        if table.ndim != 2 or not (table.dtype.kind in "fiub" or holds_jax(table)):
            raise InputError(
                f"`{name}` must be a 2-D array of numbers, "
                f"not {table.dtype} of shape {table.shape}."
            )
    if a.shape[1] != b.shape[1]:
        raise InputError(
            f"The queries have {a.shape[1]} features and the gallery has {b.shape[1]}."
        )
    if not len(b):
        raise InputError("The gallery is empty.")
    return a, b


def extended(rows: np.ndarray, centre: np.ndarray, dtype: np.dtype, is_query: bool) -> np.ndarray:
    """Centred rows with two more columns, so that a query times a gallery row is their distance."""
    result = np.empty((len(rows), rows.shape[1] + 2), dtype)
    result[:, -2:] = 1
    with np.errstate(over="ignore", invalid="ignore"):
        for block in row_blocks(rows.shape, numbers=2**18):
            centred = np.subtract(rows[block], centre, out=result[block, :-2], casting="same_kind")
            result[block, -2 if is_query else -1] = squared_norms(centred)
            if is_query:
                centred *= -2
    if not np.isfinite(result[:, -2:]).all():
        raise InputError(NOT_FINITE)
    return result


def paired_distances(
    a: np.ndarray, a_rows: np.ndarray, b: np.ndarray, b_rows: np.ndarray, dtype: np.dtype
) -> np.ndarray:
    """The squared distance of each listed pair, by subtraction."""

    def measure(part: slice) -> np.ndarray:
        differences = b[b_rows[part]].astype(dtype, copy=False)
        return squared_norms(np.subtract(differences, a[a_rows[part]], out=differences))

    def measure_many(share: slice) -> list[np.ndarray]:
        return [measure(part) for part in parts[share]]

    parts = row_blocks((len(a_rows), a.shape[1]), numbers=2**16)
    measured = in_threads(measure_many, slices(len(parts), 32))
    return np.concatenate([np.empty(0, dtype), *chain.from_iterable(measured)])


class PreparedRows:
    """Vectors made ready once for many blocks of queries."""

    def __init__(self, vectors: np.ndarray, dtype: np.dtype | None = None) -> None:
        self.vectors, self.dtype = vectors, dtype or working_dtype(vectors)
        with np.errstate(invalid="ignore"):
            self.centre = vectors.mean(axis=0, dtype=np.float64).astype(self.dtype)
        self.extended = extended(vectors, self.centre, self.dtype, is_query=False)

    def distances_from(self, queries: np.ndarray, columns: slice = slice(None)) -> np.ndarray:
        """The squared distances from the queries to these vectors, or to some of them."""
        left = extended(queries, self.centre, self.dtype, is_query=True)
        distances = product(left, self.extended[columns])
        # Far from the centre, close pairs cancel to noise, so those few are subtracted directly.
        unsafe = left[:, -2] * np.finfo(self.dtype).eps ** 0.5
        suspects = np.flatnonzero(distances.min(axis=1) <= unsafe)
        if len(suspects):
            checked = distances if len(suspects) == len(queries) else distances[suspects]
            close = np.flatnonzero(checked <= unsafe[suspects, None])
            rows, items = suspects[close // distances.shape[1]], close % distances.shape[1]
            distances[rows, items] = paired_distances(
                queries, rows, self.vectors[columns], items, self.dtype
            )
        return distances


def euclidean_to(gallery: Array) -> Callable[[Array], Array]:
    """A function from queries to their squared distances to these rows, of either kind."""
    if not holds_jax(gallery):
        return PreparedRows(gallery).distances_from
    from kljax.retrieval import traced

    return partial(traced.squared_distances, gallery=gallery)


def squared_distances(queries: ArrayLike, gallery: ArrayLike) -> np.ndarray:
    """Squared Euclidean distances, (len(queries), len(gallery)).

    >>> squared_distances(np.float32([[10000]]), np.float32([[0], [10001]])).tolist()
    [[100000000.0, 1.0]]
    """
    a, b = as_vectors(queries, gallery)
    return PreparedRows(b, np.promote_types(working_dtype(a), working_dtype(b))).distances_from(a)
