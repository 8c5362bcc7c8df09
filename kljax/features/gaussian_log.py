"""Gaussians as flat vectors, by the matrix logarithm.

A Gaussian (μ, Σ) is the matrix P = [[Σ + μμᵀ, μ], [μᵀ, 1]]. Arrays here hold many of them
along the last axis, so that each takes one vector lane.
"""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Vectors = Float[Array, "n lanes"]
Matrices = Float[Array, "n n lanes"]

# With pixel features in [0, 1] and the ridge below, a patch's P has its eigenvalues in this range.
PATCH_SPECTRUM = (2e-6, 8.0)
POLES = np.geomspace(1.6e-6, 9.0, 7)


def regularised(covariances: Matrices) -> Matrices:
    """Add a thousandth of the trace to the diagonal, or a little more where there is none."""
    ridge = 1e-3 * jnp.maximum(_trace(covariances), 1e-2)
    return covariances + ridge * _identity(len(covariances))


def exact_log(means: Vectors, covariances: Matrices) -> Float[Array, "n+1 n+1 lanes"]:
    """log P by eigendecomposition, for a few large Gaussians."""
    mean = means.astype(jnp.float64)
    matrices = _bordered(covariances + mean[:, None] * mean, mean, jnp.ones_like(mean[0]))
    # One at a time: jaxlib's batched LAPACK calls deadlock when several threads make them.
    values, vectors = jax.lax.map(jnp.linalg.eigh, matrices.transpose(2, 0, 1))
    logs, vectors = jnp.log(values).astype(means.dtype), vectors.astype(means.dtype)
    return ((vectors * logs[:, None]) @ vectors.mT).transpose(1, 2, 0)


def patch_log(means: Vectors, covariances: Matrices) -> Float[Array, "n+1 n+1 lanes"]:
    """log P less a multiple of I, within 0.01, for thousands of small Gaussians.

    The rational function Σⱼ wⱼ (P + sⱼI)⁻¹ needs only arithmetic across the lanes.
    """

    def add_pole(sums: tuple[Array, ...], pole: Array) -> tuple[tuple[Array, ...], None]:
        shift, weight = pole
        # Eliminating P's last row first avoids adding μμᵀ to Σ, which float32 would swamp.
        scaled = means / (1 + shift)
        body = _inverse(covariances + shift * (_identity(len(means)) + scaled[:, None] * means))
        edge = -_product(body, scaled[:, None])[:, 0]
        corner = 1 / (1 + shift) - sum(edge * scaled)
        parts = zip(sums, (body, edge, corner), strict=True)
        return tuple(total + weight * part for total, part in parts), None

    zeros = tuple(jnp.zeros_like(part) for part in (covariances, means, means[0]))
    return _bordered(*jax.lax.scan(add_pole, zeros, jnp.asarray(_poles_and_weights()))[0])


def flatten(logs: Matrices) -> Float[Array, "triangle lanes"]:
    """The upper triangle of log P for P scaled to determinant 1, with lengths preserved."""
    shift = _trace(logs) / len(logs)
    rows, columns = np.triu_indices(len(logs))
    diagonal = (rows == columns)[:, None]
    return jnp.where(diagonal, logs[rows, columns] - shift, 2**0.5 * logs[rows, columns])


def flattened_order(order: np.ndarray) -> np.ndarray:
    """How `flatten`'s entries are reordered when a Gaussian's variables are."""
    order = np.concatenate([order, [len(order)]])
    rows, columns = np.triu_indices(len(order))
    return triangle_positions(len(order))[order[rows], order[columns]]


def triangle_positions(n: int) -> np.ndarray:
    """Where each entry of a symmetric matrix stands in the list of its upper triangle."""
    rows, columns = np.triu_indices(n)
    positions = np.empty((n, n), np.int32)
    positions[rows, columns] = positions[columns, rows] = np.arange(len(rows))
    return positions


@cache
def _poles_and_weights() -> np.ndarray:
    x = np.geomspace(*PATCH_SPECTRUM, 500)[:, None]
    basis = np.hstack([POLES / (x + POLES), x**0])
    fitted = np.linalg.lstsq(basis, np.log(x[:, 0]))[0]
    return np.stack([POLES, POLES * fitted[:-1]], axis=1).astype(np.float32)


def _inverse(a: Matrices) -> Matrices:
    """Invert symmetric positive definite matrices by halves."""
    if len(a) == 1:
        return 1 / a
    half = len(a) // 2
    first = _inverse(a[:half, :half])
    solved = _product(first, a[:half, half:])
    second = _inverse(a[half:, half:] - _product(a[half:, :half], solved))
    cross = -_product(solved, second)
    top = jnp.concatenate([first - _product(cross, solved.swapaxes(0, 1)), cross], axis=1)
    return jnp.concatenate([top, jnp.concatenate([cross.swapaxes(0, 1), second], axis=1)])


def _bordered(body: Matrices, edge: Vectors, corner: Float[Array, " lanes"]) -> Array:
    top = jnp.concatenate([body, edge[:, None]], axis=1)
    return jnp.concatenate([top, jnp.concatenate([edge, corner[None]])[None]])


def _product(a: Array, b: Array) -> Array:
    return sum((a[:, k, None] * b[k] for k in range(1, len(b))), a[:, 0, None] * b[0])


def _trace(a: Matrices) -> Float[Array, " lanes"]:
    return sum((a[i, i] for i in range(1, len(a))), a[0, 0])


def _identity(n: int) -> np.ndarray:
    return np.eye(n, dtype=np.float32)[..., None]
