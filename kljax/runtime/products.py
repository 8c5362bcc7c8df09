"""Matrix products at full precision, for either kind of array. Large ones use an accelerator."""

from contextlib import AbstractContextManager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from kljax.runtime.blocks import bucket, padded, slices
from kljax.runtime.devices import across_devices, call_in_float64, place_of, sent, worth_sending
from kljax.runtime.namespaces import Array, holds_jax, namespace

GRAM_STRIP = 2048


def working_dtype(array: np.ndarray) -> np.dtype:
    """Float64 data is multiplied in float64, and anything narrower in float32."""
    return np.promote_types(array.dtype, np.float32)


def products_on_threads() -> AbstractContextManager:
    """While the caller's own threads multiply, keep BLAS from starting more."""
    return _thread_pools().limit(limits=1, user_api="blas")


_thread_pools = cache(ThreadpoolController)


def product(a: Array, b: Array) -> Array:
    """a @ b.T"""
    if holds_jax(a, b):
        return namespace(a, b).matmul(a, b.T, precision="highest")
    if not worth_sending(a.size * len(b)):
        return a @ b.T

    def on_devices() -> Array:
        shares = across_devices(a)
        return product(shares, sent(padded(b, bucket(len(b))), place_of(shares)))

    return np.array(call_in_float64(on_devices)[: len(a), : len(b)])


def add_gram(total: np.ndarray, rows: np.ndarray) -> None:
    """total += rows @ rows.T in the lower triangle. `mirror_lower` completes it."""
    for strip in slices(len(rows), GRAM_STRIP):
        own = rows[strip]
        total[strip, strip] += product(own, own)
        if strip.start:
            total[strip, : strip.start] += product(own, rows[: strip.start])


def mirror_lower(matrix: np.ndarray) -> np.ndarray:
    """Copy the lower triangle of what `add_gram` summed to the upper one, in place."""
    for strip in slices(len(matrix), GRAM_STRIP)[1:]:
        for tile in slices(strip.start, 256):
            matrix[tile, strip] = matrix[strip, tile].T
    return matrix


def scatter(rows: np.ndarray) -> np.ndarray:
    """rows.T @ rows, summed over the devices' shares of the rows."""
    if not worth_sending(rows.size * rows.shape[1]):
        return rows.T @ rows
    return np.array(call_in_float64(lambda: product(columns := across_devices(rows).T, columns)))


def squared_norms(rows: Array) -> Array:
    return namespace(rows).vecdot(rows, rows)


def as_squared_distances(inner: Array, row_norms: Array, column_norms: Array) -> Array:
    """Squared distances from inner products, which are overwritten if they are NumPy's."""
    inner *= -2
    inner += row_norms[:, None]
    inner += column_norms[None]
    return inner
