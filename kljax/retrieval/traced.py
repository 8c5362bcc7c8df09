"""Distances and nearest neighbours of JAX arrays, in fixed shapes and on their device."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from kljax.core.derivatives import variation
from kljax.core.linalg import exact_jit

DISTANCES_AT_ONCE = 2**27
GROUP = 64


def squared_distances(queries: Array, gallery: Array) -> Array:
    """By one product. Close pairs cancel to noise in it, so they are subtracted directly."""
    rough, lengths = _by_product(queries, gallery)
    a, b, fixed = lax.stop_gradient((queries, gallery, rough))
    unsafe = fixed <= lengths[:, None] * float(jnp.finfo(rough.dtype).eps) ** 0.5

    def mend_nearest() -> Array:
        nearest = jnp.square(a - b[fixed.argmin(axis=1)]).sum(axis=1, keepdims=True)
        return jnp.where(unsafe, nearest, fixed)

    exact = lax.cond(unsafe.sum(axis=1).max() > 1, lambda: _by_subtraction(a, b), mend_nearest)
    return exact + variation(rough)


@partial(exact_jit, static_argnums=(2, 3))
def nearest(queries: Array, gallery: Array, k: int, length: int) -> tuple[Array, ...]:
    """For each query, `length` rows that include its `k` nearest: their distances and indices.

    Last comes whether the vectors were finite.
    """
    dtype = jnp.result_type(queries, gallery, jnp.float32)
    queries, gallery = queries.astype(dtype), gallery.astype(dtype)

    def of_block(block: Array) -> tuple[Array, Array]:
        rough, lengths = _by_product(block, gallery)
        values, indices = smallest(rough, length)
        measured = jnp.square(block[:, None] - gallery[indices]).sum(axis=2)
        rounding = 16 * float(jnp.finfo(dtype).eps) * (lengths + values[:, -1])
        doubtful = values[:, -1] - rounding <= jnp.sort(measured, axis=1)[:, k - 1]
        return lax.cond(
            doubtful.any() & (length < len(gallery)),
            lambda: smallest(_by_subtraction(block, gallery), length),
            lambda: (measured, indices),
        )

    blocks = -(-len(queries) * max(len(gallery), length * gallery.shape[1]) // DISTANCES_AT_ONCE)
    filled = jnp.pad(queries, ((0, -len(queries) % blocks), (0, 0)), mode="edge")
    found = lax.map(of_block, filled.reshape(blocks, -1, queries.shape[1]))
    finite = jnp.isfinite(
        jnp.square(queries).sum(axis=1).max() + jnp.square(gallery).sum(axis=1).max()
    )
    return *(part.reshape(-1, length)[: len(queries)] for part in found), finite


@partial(jax.jit, static_argnums=1)
def smallest(distances: Array, k: int) -> tuple[Array, Array]:
    """The `k` smallest entries of each row, in order, and their columns."""
    count, width = distances.shape
    columns = jnp.broadcast_to(jnp.arange(width), distances.shape)
    if width > 4 * k * GROUP:
        # They lie in the k groups of columns with the smallest minima, so the rest need no sorting.
        filled = jnp.pad(distances, ((0, 0), (0, -width % GROUP)), constant_values=jnp.inf)
        groups = jnp.sort(lax.top_k(-filled.reshape(count, -1, GROUP).min(axis=2), k)[1], axis=1)
        columns = (groups[..., None] * GROUP + jnp.arange(GROUP)[None, None]).reshape(count, -1)
        distances = jnp.take_along_axis(filled, columns, axis=1)
    negated, places = lax.top_k(-distances, k)
    return -negated, jnp.take_along_axis(columns, places, axis=1)


def _by_product(queries: Array, gallery: Array) -> tuple[Array, Array]:
    """The distances, and each query's from the gallery's mean, which their errors grow with."""
    centre = lax.stop_gradient(gallery.mean(axis=0, keepdims=True))
    a, b = queries - centre, gallery - centre
    lengths = jnp.square(a).sum(axis=1)
    return lengths[:, None] + jnp.square(b).sum(axis=1)[None] - 2 * a @ b.T, lengths


def _by_subtraction(queries: Array, gallery: Array) -> Array:
    def from_one(query: Array) -> Array:
        return jnp.square(gallery - query[None]).sum(axis=1)

    return lax.map(from_one, queries, batch_size=max(DISTANCES_AT_ONCE // (gallery.size or 1), 1))
