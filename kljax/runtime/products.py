"""Large matrix products, on whatever JAX has: one CPU, an accelerator, or several devices."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from threadpoolctl import ThreadpoolController

from kljax.runtime.blocks import bucket, padded, row_blocks, slices

GRAM_STRIP = 2048


def working_dtype(array: np.ndarray) -> np.dtype:
    """Float64 data is multiplied in float64, and anything narrower in float32."""
    return np.promote_types(array.dtype, np.float32)


def on_one_cpu() -> bool:
    """Whether BLAS should multiply. It matches XLA there, compiles nothing, and uses symmetry."""
    return jax.default_backend() == "cpu" and jax.local_device_count() == 1


def products_on_threads() -> AbstractContextManager:
    """While the caller's own threads multiply, keep BLAS from starting more."""
    return _thread_pools().limit(limits=1, user_api="blas")


_thread_pools = cache(ThreadpoolController)


def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """a @ b.T"""
    if on_one_cpu():
        return a @ b.T
    with jax.enable_x64():
        result = _product(_across_devices(a), padded(b, bucket(len(b))))
    return np.array(np.asarray(result)[: len(a), : len(b)])


def add_product(total: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    """total += a @ b.T, in strips, since a second matrix of that size is costly."""
    for rows in row_blocks(total.shape):
        total[rows] += product(a[rows], b)


def add_gram(total: np.ndarray, rows: np.ndarray) -> None:
    """total += rows @ rows.T in the lower triangle. `mirror_lower` completes it."""
    for strip in slices(len(rows), GRAM_STRIP):
        own = rows[strip]
        total[strip, strip] += product(own, own)
        if strip.start:
            add_product(total[strip, : strip.start], own, rows[: strip.start])


def mirror_lower(matrix: np.ndarray) -> np.ndarray:
    """Copy the lower triangle of what `add_gram` summed to the upper one, in place."""
    for strip in slices(len(matrix), GRAM_STRIP)[1:]:
        for tile in slices(strip.start, 256):
            matrix[tile, strip] = matrix[strip, tile].T
    return matrix


def scatter(rows: np.ndarray) -> np.ndarray:
    """rows.T @ rows, summed over the devices' shares of the rows."""
    if on_one_cpu():
        return rows.T @ rows
    with jax.enable_x64():
        return np.array(_scatter(_across_devices(rows)))


def project(rows: np.ndarray, centre: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """(rows - centre) @ directions.T in the centre's dtype, without a centred copy of all rows."""
    weights = directions.astype(centre.dtype, copy=False)
    result = np.empty((len(rows), len(weights)), centre.dtype)
    for block in row_blocks(rows.shape):
        result[block] = product((rows[block] - centre).astype(centre.dtype, copy=False), weights)
    return result


def in_float64(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call the core with float64 allowed for this call alone, and give back NumPy arrays."""
    with jax.enable_x64():
        return jax.tree.map(np.asarray, function(*args, **kwargs))


def _across_devices(rows: np.ndarray) -> jax.Array:
    devices = jax.local_devices()
    share = bucket(-(-len(rows) // len(devices)))
    sharding = NamedSharding(Mesh(devices, ("rows",)), PartitionSpec("rows"))
    return jax.device_put(padded(rows, share * len(devices)), sharding)


@jax.jit
def _product(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.matmul(a, b.T, precision="highest")


@jax.jit
def _scatter(rows: jax.Array) -> jax.Array:
    return jnp.matmul(rows.T, rows, precision="highest")
