"""Exact nearest neighbours, in tiles that stay in the cache."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from kljax.errors import InputError
from kljax.retrieval.distances import NOT_FINITE, as_vectors, extended, paired_distances
from kljax.retrieval.shortlist import Shortlist, in_order
from kljax.runtime.arrays import suits
from kljax.runtime.blocks import THREADS, consecutive_slices, in_threads, row_blocks, slices
from kljax.runtime.devices import place_of, sent, worth_sending
from kljax.runtime.namespaces import Array, holds_jax, is_traced, on_host
from kljax.runtime.products import products_on_threads, working_dtype

SPARE = 4  # Candidates beyond k, so that rounding in the product rarely leaves the k-th in doubt.
QUERY_TILE, GALLERY_TILE = 2000, 2048  # Rows of 2,048 numbers would collide in the cache.
NUMBERS_SENT_AT_ONCE = 2**28


def search(queries: ArrayLike, gallery: ArrayLike, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Find each query's `k` nearest gallery rows, exactly, by Euclidean distance.

    A gallery that is a JAX array is searched on its device, and only the answers come back.

    Args:
        queries: A table with one vector in each row, or a single vector.
        gallery: A table of the vectors to search. It may be memory-mapped, and is never copied.
        k: How many neighbours to find. A gallery shorter than this gives all its rows.

    Returns:
        The squared distances and the gallery's row numbers. Both have a row for each query,
        with the nearest first.

    Example:
        >>> import kljax
        >>> kljax.search([[0.0]], [[3.0], [-1.0], [2.0]], k=2)
        (array([[1., 4.]]), array([[1, 2]]))
    """
    a, b = as_vectors(queries, gallery, keep_jax=True)
    check_search(a, b, k)
    if not len(a):
        return _search_on_host(on_host(a), on_host(b), k)
    if holds_jax(b):
        return _search_on_device(a, b, k)
    if not worth_sending(a.size * len(b)):
        return _search_on_host(on_host(a), b, k)
    import jax

    parts, place = row_blocks(b.shape, NUMBERS_SENT_AT_ONCE), jax.local_devices()[0]
    with jax.enable_x64():
        a = sent(a, place)
        found = [
            _search_on_device(a, sent(b if not parts[1:] else b[rows], place), k) for rows in parts
        ]
    return joined_searches(found, [rows.stop - rows.start for rows in parts], k)


def joined_searches(
    found: Sequence[tuple[np.ndarray, np.ndarray]], sizes: Sequence[int], k: int
) -> tuple[np.ndarray, np.ndarray]:
    """One answer from the searches of a gallery's consecutive parts, of these sizes."""
    distances, indices = zip(*found, strict=True)
    shifted = [
        own + part.start for own, part in zip(indices, consecutive_slices(sizes), strict=True)
    ]
    return in_order(np.hstack(distances), np.hstack(shifted), k)


def _search_on_device(queries: Array, gallery: Array, k: int) -> tuple[np.ndarray, np.ndarray]:
    from kljax.retrieval import traced

    k, length = min(k, len(gallery)), min(k + SPARE, len(gallery))
    found = traced.nearest(sent(queries, place_of(gallery)), gallery, k, length)
    distances, indices, finite = on_host(found)
    if not finite:
        raise InputError(NOT_FINITE)
    return in_order(distances, indices.astype(np.intp), k)


def _search_on_host(a: np.ndarray, b: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """`search` in NumPy, for queries and a gallery that have been checked."""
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


def check_search(queries: Array, gallery: Array, k: int) -> None:
    check_count("k", k)
    if is_traced(queries, gallery):
        raise InputError(
            "`predict`, `nearest` and `search` give NumPy arrays, so they cannot be traced. Under "
            "`jit`, use `decision_function` or `pairwise_distances`, and then `jax.lax.top_k`."
        )


def check_count(name: str, value: int) -> None:
    if not isinstance(value, Integral) or value < 1:
        raise InputError(f"`{name}` must be a positive whole number, not {value!r}.")


def smallest(distances: Array, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The `k` smallest entries of each row of a matrix, in order, and their columns."""
    if holds_jax(distances):
        from kljax.retrieval import traced

        return on_host(traced.smallest(distances, min(k, distances.shape[1])))
    shortlist = Shortlist(len(distances), min(k, distances.shape[1]), distances.dtype)
    shortlist.offer(slice(None), distances)
    return shortlist.best()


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
    # BLAS is fastest with the queries as columns, and so is the comparison with their bounds.
    blocks = [(rows, left[rows].T.copy()) for rows in slices(len(queries), QUERY_TILE)]
    width = min(GALLERY_TILE, max(-(-len(gallery) // THREADS), 512))

    def shortlist_of(tiles: list[slice]) -> Shortlist:
        shortlist = Shortlist(len(queries), length, rough)
        space = _aligned(width * min(len(queries), QUERY_TILE), rough)
        for tile in tiles:
            right = extended(gallery[tile], centre, rough, is_query=False)
            for rows, block in blocks:
                out = space[: len(right) * block.shape[1]].reshape(len(right), -1)
                shortlist.offer(rows, np.matmul(right, block, out=out).T, tile.start)
        return shortlist

    tiles = slices(len(gallery), width)
    first, *others = in_threads(
        shortlist_of, [tiles[n::THREADS] for n in range(min(THREADS, len(tiles)))]
    )
    estimates, candidates = first.best(*others)

    rows = np.repeat(np.arange(len(queries)), length)
    measured = paired_distances(queries, rows, gallery, candidates.ravel(), exact)
    distances, indices = in_order(measured.reshape(-1, length), candidates, k)
    cutoff = estimates.max(axis=1)
    rounding = 16 * np.finfo(rough).eps * (left[:, -2] + cutoff)
    return distances, indices, (cutoff - rounding <= distances[:, -1]) & (length < len(gallery))


def _aligned(size: int, dtype: np.dtype) -> np.ndarray:
    """Room for `size` numbers that starts on a cache line, where wide stores are fastest."""
    space = np.empty(size + 64, dtype)
    return space[-space.ctypes.data % 64 // dtype.itemsize :]
