"""Exact nearest neighbours, in tiles that stay in the cache."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from kljax.errors import InputError
from kljax.retrieval.distances import as_vectors, extended, paired_distances
from kljax.runtime.arrays import suits
from kljax.runtime.blocks import THREADS, in_threads, slices
from kljax.runtime.products import product, products_on_threads, working_dtype

SPARE = 4  # Candidates beyond k, so that rounding in the product rarely leaves the k-th in doubt.
QUERY_TILE, GALLERY_TILE = 1024, 2048


def search(queries: ArrayLike, gallery: ArrayLike, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Each query's `k` nearest gallery rows, nearest first: squared distances, and indices.

    A gallery shorter than `k` gives all its rows. It may be memory-mapped, and is never copied.

    >>> search([[0.0]], [[3.0], [-1.0], [2.0]], k=2)
    (array([[1., 4.]]), array([[1, 2]]))
    """
    a, b = as_vectors(queries, gallery)
    check_count("k", k)
    k = min(k, len(b))
    dtype = np.promote_types(working_dtype(a), working_dtype(b))
    rough = np.dtype(np.float32 if suits(b, np.dtype(np.float32)) else np.float64)
    with products_on_threads():
        distances, indices, doubtful = _search(a, b, k, rough, dtype)
        if doubtful.any():
            distances[doubtful], indices[doubtful], _ = _search(
                a[doubtful], b, k, np.dtype(float), dtype
            )
    return distances, indices


def check_count(name: str, value: int) -> None:
    if not isinstance(value, Integral) or value < 1:
        raise InputError(f"`{name}` must be a positive whole number, not {value!r}.")


class Shortlist:
    """The `k` smallest distances of each row so far, and their columns."""

    def __init__(self, rows: int, k: int, dtype: np.dtype) -> None:
        self.distances = np.full((rows, k), np.inf, dtype)
        self.indices = np.zeros((rows, k), np.intp)

    def offer(self, rows: slice, distances: np.ndarray, first_column: int = 0) -> None:
        """Take what is small enough from a tile of distances."""
        k = self.distances.shape[1]
        bounds = self.distances[rows].max(axis=1)
        if np.isinf(bounds).any():
            bounds = np.minimum(bounds, np.nextafter(_bound_on_kth(distances, k), np.inf))
        better = distances < bounds[:, None]
        if np.count_nonzero(better) > 4 * k * len(distances):
            columns = np.argpartition(distances, k - 1, axis=1)[:, :k]
            values = np.take_along_axis(distances, columns, axis=1)
        else:
            values, columns = _packed(distances, better)
        self.merge(rows, values, columns + first_column)

    def merge(self, rows: slice, distances: np.ndarray, indices: np.ndarray) -> None:
        k = self.distances.shape[1]
        distances = np.hstack([self.distances[rows], distances])
        best = np.argpartition(distances, k - 1, axis=1)[:, :k]
        self.distances[rows] = np.take_along_axis(distances, best, axis=1)
        self.indices[rows] = np.take_along_axis(
            np.hstack([self.indices[rows], indices]), best, axis=1
        )


def in_order(distances: np.ndarray, indices: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The first `k` of each row by distance, and by index among equals."""
    order = np.lexsort((indices, distances), axis=1)[:, :k]
    return np.take_along_axis(distances, order, axis=1), np.take_along_axis(indices, order, axis=1)


def smallest(distances: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The `k` smallest entries of each row of a matrix, in order, and their columns."""
    shortlist = Shortlist(len(distances), min(k, distances.shape[1]), distances.dtype)
    shortlist.offer(slice(None), distances)
    return in_order(shortlist.distances, shortlist.indices, k)


def _search(
    queries: np.ndarray, gallery: np.ndarray, k: int, rough: np.dtype, exact: np.dtype
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Shortlist by products in `rough`, then measure the shortlist directly in `exact`.

    Last comes whether rounding could have kept a true neighbour off each query's shortlist.
    """
    length = min(k + SPARE, len(gallery))
    with np.errstate(invalid="ignore"):
        centre = gallery[:: len(gallery) // 1024 + 1].mean(axis=0, dtype=np.float64).astype(exact)
    left = extended(queries, centre, rough, is_query=True)

    def shortlist_of(tiles: list[slice]) -> Shortlist:
        shortlist = Shortlist(len(queries), length, rough)
        for tile in tiles:
            right = extended(gallery[tile], centre, rough, is_query=False)
            for rows in slices(len(queries), QUERY_TILE):
                shortlist.offer(rows, product(left[rows], right), tile.start)
        return shortlist

    tiles = slices(len(gallery), min(GALLERY_TILE, max(-(-len(gallery) // THREADS), 512)))
    best, *others = in_threads(
        shortlist_of, [tiles[n::THREADS] for n in range(min(THREADS, len(tiles)))]
    )
    for other in others:
        best.merge(slice(None), other.distances, other.indices)

    rows = np.repeat(np.arange(len(queries)), length)
    measured = paired_distances(queries, rows, gallery, best.indices.ravel(), exact)
    distances, indices = in_order(measured.reshape(-1, length), best.indices, k)
    cutoff = best.distances.max(axis=1)
    rounding = 16 * np.finfo(rough).eps * (left[:, -2] + cutoff)
    return distances, indices, (cutoff - rounding <= distances[:, -1]) & (length < len(gallery))


def _bound_on_kth(distances: np.ndarray, k: int) -> np.ndarray:
    """A value that at least k entries of each row do not exceed, and few others."""
    groups = max(4 * k, 128)
    if (depth := distances.shape[1] // groups) < 2:
        minima = distances
    else:
        minima = distances[:, : depth * groups].reshape(len(distances), depth, groups).min(axis=1)
    if minima.shape[1] < k:
        return np.full(len(distances), np.inf, distances.dtype)
    return np.partition(minima, k - 1, axis=1)[:, k - 1]


def _packed(distances: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The chosen entries of each row, moved to its start, and their columns."""
    if chosen.flags.c_contiguous:
        rows, columns = np.divmod(np.flatnonzero(chosen), distances.shape[1])
    else:  # Scanning a transposed tile in its own order, then sorting the few hits, is far faster.
        columns, rows = np.divmod(np.flatnonzero(chosen.T), len(distances))
        order = np.argsort(rows, kind="stable")
        rows, columns = rows[order], columns[order]
    counts = np.bincount(rows, minlength=len(distances))
    places = np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
    values = np.full((len(distances), counts.max()), np.inf, distances.dtype)
    indices = np.zeros(values.shape, np.intp)
    values[rows, places], indices[rows, places] = distances[rows, columns], columns
    return values, indices
