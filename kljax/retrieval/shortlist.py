"""The smallest few entries in each row of a matrix that arrives in tiles."""

import numpy as np

from kljax.labels import stable_order

MOST_ROOM = 64


class Shortlist:
    """The `k` smallest distances of each row so far, and their columns.

    Each row has room for more than `k`, so that the surplus seldom has to be removed.
    """

    def __init__(self, rows: int, k: int, dtype: np.dtype) -> None:
        self._k = k
        self._distances = np.full((rows, k + min(k, MOST_ROOM)), np.inf, dtype)
        self._indices = np.zeros(self._distances.shape, np.intp)
        self._filled = np.zeros(rows, np.intp)
        self._bounds = np.full(rows, np.inf, dtype)  # Nothing this large can enter a row.

    def offer(self, rows: slice, distances: np.ndarray, first_column: int = 0) -> None:
        """Take what is small enough from a tile of distances."""
        k, bounds = self._k, self._bounds[rows]
        if np.isinf(bounds).any():
            np.minimum(bounds, np.nextafter(_bound_on_kth(distances, k), np.inf), out=bounds)
        if (hits := _few_below(distances, bounds, 4 * k * len(distances))) is None:
            columns = np.argpartition(distances, k - 1, axis=1)[:, :k]
            self._merge(
                rows, np.take_along_axis(distances, columns, axis=1), columns + first_column
            )
        else:
            self._add(rows, hits[0], distances[hits], hits[1] + first_column)

    def best(self, *others: "Shortlist") -> tuple[np.ndarray, np.ndarray]:
        """Each row's `k` smallest distances here or in the others, in order, and their columns."""
        for other in others:
            self._merge(slice(None), other._distances, other._indices)
        return in_order(*_in_any_order(self._distances, self._indices, self._k), self._k)

    def _add(
        self, rows: slice, owners: np.ndarray, distances: np.ndarray, indices: np.ndarray
    ) -> None:
        """Put entries in the free places of their rows, `owners`, which must be sorted."""
        filled = self._filled[rows]
        counts = np.bincount(owners, minlength=len(filled))
        places = np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
        if (filled + counts).max(initial=0) <= self._distances.shape[1]:
            spots = owners, places + filled[owners]
            self._distances[rows][spots], self._indices[rows][spots] = distances, indices
            filled += counts
        else:
            values = np.full((len(filled), counts.max()), np.inf, distances.dtype)
            columns = np.zeros(values.shape, np.intp)
            values[owners, places], columns[owners, places] = distances, indices
            self._merge(rows, values, columns)

    def _merge(self, rows: slice, distances: np.ndarray, indices: np.ndarray) -> None:
        """Keep the `k` smallest of these rows' entries and the given ones."""
        k = self._k
        kept, self._indices[rows, :k] = _in_any_order(
            np.hstack([self._distances[rows], distances]),
            np.hstack([self._indices[rows], indices]),
            k,
        )
        self._distances[rows, :k] = kept
        self._distances[rows, k:], self._filled[rows] = np.inf, k
        self._bounds[rows] = kept[:, -1]


def in_order(distances: np.ndarray, indices: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The first `k` of each row by distance, and by index among equals."""
    order = np.lexsort((indices, distances), axis=1)[:, :k]
    return np.take_along_axis(distances, order, axis=1), np.take_along_axis(indices, order, axis=1)


def _in_any_order(
    distances: np.ndarray, indices: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `k` smallest of each row, with the largest of them last."""
    starts = np.arange(len(distances))[:, None] * distances.shape[1]
    places = starts + np.argpartition(distances, k - 1, axis=1)[:, :k]
    return distances.take(places), indices.take(places)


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


def _few_below(
    distances: np.ndarray, bounds: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """`np.nonzero(distances < bounds[:, None])`, or None if there are more than `most`."""
    is_transposed = not distances.flags.c_contiguous
    tile, limits = (distances.T, bounds) if is_transposed else (distances, bounds[:, None])
    # Nearly all the answers are no, so they are scanned as words of eight.
    words = np.empty(tile.size // 8 + 1, np.uint64)
    words[-1] = 0
    with np.errstate():  # Leaving it restores the buffer's size.
        np.setbufsize(256)  # NumPy copies rows that are shorter than its buffer.
        np.less(tile, limits, out=words.view(bool)[: tile.size].reshape(tile.shape))
    if len(busy := np.flatnonzero(words != 0)) > most:
        return None
    if len(within := np.flatnonzero(words[busy].view(bool))) > most:
        return None
    major, minor = np.divmod(8 * busy[within >> 3] + (within & 7), tile.shape[1])
    if not is_transposed:
        return major, minor
    order = stable_order(minor)
    return minor[order], major[order]
