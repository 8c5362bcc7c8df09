"""k-reciprocal re-ranking (Zhong et al., CVPR 2017), sparse and in blocks."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from kljax.errors import InputError
from kljax.retrieval.distances import PreparedRows, as_vectors, paired_distances
from kljax.retrieval.search import check_count
from kljax.retrieval.shortlist import Shortlist
from kljax.runtime.blocks import THREADS, in_threads, row_blocks, slices, stacked
from kljax.runtime.memory import require_memory
from kljax.runtime.products import products_on_threads, working_dtype

TILE = 1024
WORKING_BYTES = 400e6  # For blocks of distances.
BYTES_PER_VECTOR = 4000 + 500 * THREADS  # For its neighbours, and each thread's shortlist.


def rerank(
    queries: ArrayLike, gallery: ArrayLike, k1: int = 20, k2: int = 6, lam: float = 0.3
) -> np.ndarray:
    """Compute distances that also reflect how many neighbours two vectors share.

    This is k-reciprocal re-ranking (Zhong et al., CVPR 2017). The queries count as neighbours too,
    so each query's result depends on the other queries.

    Args:
        queries: A table with one vector in each row, or a single vector.
        gallery: A table of the vectors to rank.
        k1: How many nearest neighbours are examined. Those that also have the vector among their
            own `k1` nearest form its set.
        k2: Each vector's set is averaged over this many nearest vectors, itself included.
        lam: The weight, from 0 to 1, of the squared distance as a share of the query's largest.
            The Jaccard distance between the sets has the rest.

    Returns:
        The distances, with a row for each query and a column for each gallery row.

    Example:
        >>> import kljax
        >>> kljax.rerank([[0.0]], [[5.0], [0.1], [5.1]], k1=1, k2=1).argmin(axis=1)
        array([1])
    """
    a, b = as_vectors(queries, gallery)
    require_memory(
        WORKING_BYTES
        + working_dtype(b).itemsize * (len(a) * len(b) + 2 * (a.size + b.size))
        + BYTES_PER_VECTOR * (len(a) + len(b)),
        f"Re-ranking {len(a)} queries against {len(b)} items",
        "Use fewer queries",
    )
    return stacked(reranked_blocks(a, b, k1, k2, lam), len(a))


def reranked_blocks(
    queries: np.ndarray, gallery: np.ndarray, k1: int = 20, k2: int = 6, lam: float = 0.3
) -> Iterator[np.ndarray]:
    """`rerank`'s rows, a block at a time."""
    check_count("k1", k1)
    check_count("k2", k2)
    if not 0 <= lam <= 1:
        raise InputError(f"`lam` must be between 0 and 1, not {lam}.")
    items = np.concatenate([queries, gallery])
    items = items.astype(working_dtype(items), copy=False)
    neighbours, farthest = _neighbours(items, min(max(k1 + 1, k2), len(items)))
    encodings = _encodings(items, _expanded_sets(neighbours, k1), farthest)
    if k2 > 1:
        encodings = (
            _members(neighbours[:, :k2], items.dtype) @ encodings / neighbours[:, :k2].shape[1]
        )
    by_feature, prepared = encodings[len(queries) :].T.tocsr(), PreparedRows(items[len(queries) :])

    def block(rows: slice) -> np.ndarray:
        distances = prepared.distances_from(items[rows])
        distances *= lam / farthest[rows, None]
        shared = _shared_weight(encodings[rows], by_feature)
        # 1 − s/(2 − s) = 2 + 2/(s − 2), in place.
        shared -= 2
        np.divide(2 * (1 - lam), shared, out=shared)
        shared += 2 * (1 - lam)
        return np.add(distances, shared, out=distances)

    with products_on_threads():
        yield from in_threads(block, row_blocks((len(queries), len(gallery)), numbers=2**22))


def _neighbours(items: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Each item's k nearest, itself first, and its largest distance. Each pair is measured once."""
    everything = PreparedRows(items)
    tiles = slices(len(items), TILE)
    # Diagonal tiles go first, since they give every row a bound.
    pairs = [
        (tiles[i], tiles[i + gap]) for gap in range(len(tiles)) for i in range(len(tiles) - gap)
    ]

    def survey(share: list[tuple[slice, slice]]) -> tuple[Shortlist, np.ndarray]:
        shortlist = Shortlist(len(items), k, items.dtype)
        farthest = np.zeros(len(items), items.dtype)
        for rows, columns in share:
            distances = everything.distances_from(items[rows], columns)
            if rows == columns:
                np.fill_diagonal(distances, -1)
            else:
                shortlist.offer(columns, distances.T, rows.start)
                np.maximum(farthest[columns], distances.max(axis=0), out=farthest[columns])
            shortlist.offer(rows, distances, columns.start)
            np.maximum(farthest[rows], distances.max(axis=1), out=farthest[rows])
        return shortlist, farthest

    with products_on_threads():
        shares = [pairs[n::THREADS] for n in range(min(THREADS, len(pairs)))]
        (first, *others), reaches = zip(*in_threads(survey, shares), strict=True)
    farthest = np.max(reaches, axis=0)
    return first.best(*others)[1], np.where(farthest > 0, farthest, 1)


def _members(lists: np.ndarray, dtype: np.dtype) -> sparse.csr_array:
    """The 0/1 matrix whose row i marks the items in `lists[i]`."""
    count, length = lists.shape
    starts = np.arange(count + 1) * length
    return sparse.csr_array(
        (np.ones(lists.size, dtype), lists.flatten(), starts), shape=(count, count)
    )


def _expanded_sets(neighbours: np.ndarray, k1: int) -> sparse.csr_array:
    """Each item's reciprocal neighbours, with those of theirs that mostly agree."""

    def reciprocal(length: int) -> sparse.csr_array:
        near = _members(neighbours[:, :length], np.dtype(np.int32))
        return near.multiply(near.T).tocsr()

    full, half = reciprocal(k1 + 1), reciprocal(round(k1 / 2) + 1)
    overlaps = (full @ half).multiply(full).tocsr()  # `half` is symmetric.
    overlaps.data = (3 * overlaps.data > 2 * np.diff(half.indptr)[overlaps.indices]).astype(
        np.int32
    )
    overlaps.eliminate_zeros()
    return (full + overlaps @ half).tocsr()


def _encodings(items: np.ndarray, sets: sparse.csr_array, farthest: np.ndarray) -> sparse.csr_array:
    """Each set as weights that fall with distance and sum to 1."""
    rows = np.repeat(np.arange(len(items)), np.diff(sets.indptr))
    weights = np.exp(
        -paired_distances(items, rows, items, sets.indices, items.dtype) / farthest[rows]
    )
    weights /= np.bincount(rows, weights)[rows].astype(weights.dtype)
    return sparse.csr_array((weights, sets.indices, sets.indptr), shape=sets.shape)


def _shared_weight(queries: sparse.csr_array, by_feature: sparse.csr_array) -> np.ndarray:
    """Σₗ min(Vᵢₗ, Vⱼₗ) for each query i and gallery item j."""
    touched = by_feature[queries.indices]
    np.minimum(touched.data, np.repeat(queries.data, np.diff(touched.indptr)), out=touched.data)
    # Joining each query's rows leaves duplicate entries, which `toarray` sums.
    joined = (touched.data, touched.indices, touched.indptr[queries.indptr])
    return sparse.csr_array(joined, shape=(queries.shape[0], by_feature.shape[1])).toarray()
