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
Triangle = dict[tuple[int, int], Array]  # Of symmetric matrices: the upper entries, row by row.

# With pixel features in [0, 1] and the ridge below, a patch's P has its eigenvalues in this range.
PATCH_SPECTRUM = (2e-6, 8.0)
POLES = np.geomspace(1.6e-6, 9.0, 7)
MOST_SQUARES, SQUARES_A_TURN = 48, 3


def regularised(covariances: Matrices) -> Matrices:
    """Add a thousandth of the trace to the diagonal, or a little more where there is none."""
    ridge = 1e-3 * jnp.maximum(_trace(covariances), 1e-2)
    return covariances + ridge * _identity(len(covariances))


def exact_log(means: Vectors, covariances: Matrices) -> Float[Array, "n+1 n+1 lanes"]:
    """log P less a multiple of I, within 1e-5, for a few large Gaussians.

    Of y, y², y⁴, y⁸, … with y = 1 − x, about −log₂ x are near 1 and the rest are near 0. So their
    sum gives the logarithm by matrix products alone, which is quicker than an eigendecomposition.
    """
    mean = means.astype(jnp.float64)
    matrices = _bordered(covariances + mean[:, None] * mean, mean, jnp.ones_like(mean[0]))
    first = (_identity(len(matrices)) - matrices / (2 * _trace(matrices))).transpose(2, 0, 1)
    weights = jnp.asarray(_weights_of_squares())

    def has_more(state: tuple[Array, Array, Array]) -> Array:
        turn, _, power = state
        return (turn < len(weights)) & (power.diagonal(axis1=1, axis2=2).max() > 1e-6)

    def add_squares(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        turn, total, power = state
        for weight in weights[turn]:
            total, power = total + weight * power, power @ power
        return turn + 1, total, power

    _, total, _ = jax.lax.while_loop(has_more, add_squares, (jnp.int32(0), 0 * first, first))
    return total.astype(means.dtype).transpose(1, 2, 0)


def patch_log(means: Vectors, covariances: Matrices) -> Float[Array, "n+1 n+1 lanes"]:
    """log P less a multiple of I, within 0.01, for thousands of small Gaussians.

    The rational function Σⱼ wⱼ (P + sⱼI)⁻¹ needs only arithmetic across the lanes.
    """

    def add_pole(sums: Triangle, pole: Array) -> tuple[Triangle, None]:
        shift, weight = pole
        inverse = _shifted_inverse(means, covariances, shift)
        return {place: total + weight * inverse[place] for place, total in sums.items()}, None

    order = range(len(means) + 1)
    zeros = {(i, j): jnp.zeros_like(means[0]) for i in order for j in order[i:]}
    sums, _ = jax.lax.scan(add_pole, zeros, jnp.asarray(_poles_and_weights()))
    return jnp.stack(list(sums.values()))[triangle_positions(len(order))]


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


@cache
def _weights_of_squares() -> np.ndarray:
    """−ln 2 for each square, but for the first few, which are fitted to end the series at x = ½."""
    x = np.geomspace(1e-9, 0.5, 2000)[:, None]
    squares = (1 - x) ** 2.0 ** np.arange(MOST_SQUARES)
    weights = np.full(MOST_SQUARES, -np.log(2))
    basis = np.hstack([squares[:, :6], x**0])
    weights[:6] += np.linalg.lstsq(basis, np.log(x[:, 0]) - squares @ weights)[0][:-1]
    return weights.reshape(-1, SQUARES_A_TURN)


def _shifted_inverse(means: Vectors, covariances: Matrices, shift: Array) -> Triangle:
    """(P + shift I)⁻¹."""
    n = len(means)
    # Eliminating P's last row first avoids adding μμᵀ to Σ, which float32 would swamp.
    scaled = [mean / (1 + shift) for mean in means]
    remainder = {
        (i, j): covariances[i, j] + shift * ((i == j) + scaled[i] * means[j])
        for i in range(n)
        for j in range(i, n)
    }
    inverse = _inverse(remainder, n)
    for i in range(n):
        inverse[i, n] = -sum(inverse[min(i, k), max(i, k)] * scaled[k] for k in range(n))
    inverse[n, n] = 1 / (1 + shift) - sum(inverse[k, n] * scaled[k] for k in range(n))
    return inverse


def _inverse(a: Triangle, n: int) -> Triangle:
    """Invert positive definite matrices through their Cholesky factors, A = UᵀU.

    Every entry ends in a division or a root, so XLA stores it instead of redoing it for each use.
    """
    u: Triangle = {}
    for i, j in a:
        rest = a[i, j] - sum(u[k, i] * u[k, j] for k in range(i))
        u[i, j] = jnp.sqrt(rest) if i == j else rest / u[i, i]
    inverse: Triangle = {}
    for i, j in reversed(a):
        known = sum(u[i, k] * inverse[min(j, k), max(j, k)] for k in range(i + 1, n))
        inverse[i, j] = ((1 / u[i, i] if i == j else 0) - known) / u[i, i]
    return inverse


def _bordered(body: Matrices, edge: Vectors, corner: Float[Array, " lanes"]) -> Array:
    top = jnp.concatenate([body, edge[:, None]], axis=1)
    return jnp.concatenate([top, jnp.concatenate([edge, corner[None]])[None]])


def _trace(a: Matrices) -> Float[Array, " lanes"]:
    return sum((a[i, i] for i in range(1, len(a))), a[0, 0])


def _identity(n: int) -> np.ndarray:
    return np.eye(n, dtype=np.float32)[..., None]
