"""Gaussians as flat vectors, by the matrix logarithm.

A Gaussian (μ, Σ) is the matrix P = [[Σ + μμᵀ, μ], [μᵀ, 1]], once a ridge is added to Σ. Its vector
is the upper triangle of log P, for P scaled to determinant 1. That scaling removes any multiple
of I from the logarithm, so neither series here has a constant term.
"""

from functools import cache
from itertools import combinations_with_replacement

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

# Many symmetric matrices: each upper entry, row by row, as an array with a lane for each matrix.
Triangle = dict[tuple[int, int], Array]

# With pixel features in [0, 1] and the ridge below, a patch's P has its eigenvalues in this range.
PATCH_SPECTRUM = (2e-6, 8.0)
POLES = np.geomspace(1.6e-6, 9.0, 7)
# A strip takes about 21 squares, and one of a flat image about 38.
MOST_SQUARES, FITTED_SQUARES, SQUARES_A_TURN = 48, 6, 4


def patch_vectors(
    means: Float[Array, "n lanes"], covariances: Triangle
) -> Float[Array, "triangle lanes"]:
    """Thousands of small Gaussians, with log P right to within 0.01.

    The rational function Σⱼ wⱼ (P + sⱼI)⁻¹ needs only arithmetic across the lanes.
    """
    n = len(means)
    ridge = _ridge(sum(covariances[i, i] for i in range(n)))
    regularised = covariances | {(i, i): covariances[i, i] + ridge for i in range(n)}

    def add_pole(sums: Triangle, pole: Array) -> tuple[Triangle, None]:
        shift, weight = pole
        inverse = _shifted_inverse(list(means), regularised, shift)
        return {place: sums[place] + weight * inverse[place] for place in sums}, None

    zeros = dict.fromkeys(upper_places(n + 1), jnp.zeros_like(means[0]))
    log, _ = jax.lax.scan(add_pole, zeros, jnp.asarray(_poles_and_weights()))
    level = sum(log[i, i] for i in range(n + 1)) / (n + 1)
    return jnp.stack([log[i, j] - level if i == j else 2**0.5 * log[i, j] for i, j in log])


def strip_vector(mean: Float[Array, " n"], covariance: Float[Array, "n n"]) -> Array:
    """One large Gaussian, with log P right to within 1e-4."""
    n = len(mean)
    regularised = covariance + _ridge(jnp.trace(covariance)) * np.eye(n, dtype=np.float32)
    border = jnp.append(mean, 1).astype(jnp.float64)
    log = _log_by_squares(jnp.pad(regularised, (0, 1)) + jnp.outer(border, border))
    rows, columns = np.triu_indices(n + 1)
    entries, level = log[rows, columns], jnp.trace(log) / (n + 1)
    return jnp.where(rows == columns, entries - level, 2**0.5 * entries).astype(mean.dtype)


def flattened_order(order: np.ndarray) -> np.ndarray:
    """How the entries of a Gaussian's vector are reordered when its variables are."""
    order = np.concatenate([order, [len(order)]])
    rows, columns = np.triu_indices(len(order))
    positions = np.empty((len(order), len(order)), np.int32)
    positions[rows, columns] = positions[columns, rows] = np.arange(len(rows))
    return positions[order[rows], order[columns]]


def upper_places(n: int) -> list[tuple[int, int]]:
    """The keys of a `Triangle`."""
    return list(combinations_with_replacement(range(n), 2))


def _ridge(trace: Array | float) -> Array:
    """A thousandth of the trace, or a little more where there is none."""
    return 1e-3 * jnp.maximum(trace, 1e-2)


@cache
def _poles_and_weights() -> np.ndarray:
    x = np.geomspace(*PATCH_SPECTRUM, 500)[:, None]
    basis = np.hstack([POLES / (x + POLES), x**0])
    fitted = np.linalg.lstsq(basis, np.log(x[:, 0]))[0]
    return np.stack([POLES, POLES * fitted[:-1]], axis=1).astype(np.float32)


def _shifted_inverse(means: list[Array], covariances: Triangle, shift: Array) -> Triangle:
    """(P + shift I)⁻¹."""
    n = len(means)
    # Eliminating P's last row first avoids adding μμᵀ to Σ, which float32 would swamp.
    scaled = [mean / (1 + shift) for mean in means]
    remainder = {
        (i, j): covariances[i, j] + shift * ((i == j) + scaled[i] * means[j])
        for i, j in upper_places(n)
    }
    inverse = _inverse(remainder, n)
    for i in range(n + 1):
        known = sum(_entry(inverse, i, k) * scaled[k] for k in range(n))
        inverse[i, n] = (i == n) / (1 + shift) - known
    return inverse


def _inverse(a: Triangle, n: int) -> Triangle:
    """Invert positive definite matrices through their Cholesky factors, A = UᵀU.

    Every entry ends in a division or a root, so XLA stores it instead of redoing it for each use.
    """
    u: Triangle = {}
    for i, j in upper_places(n):
        rest = a[i, j] - sum(u[k, i] * u[k, j] for k in range(i))
        u[i, j] = jnp.sqrt(rest) if i == j else rest / u[i, i]
    inverse: Triangle = {}
    for i, j in reversed(upper_places(n)):
        known = sum(u[i, k] * _entry(inverse, k, j) for k in range(i + 1, n))
        inverse[i, j] = ((1 / u[i, i] if i == j else 0) - known) / u[i, i]
    return inverse


def _entry(triangle: Triangle, i: int, j: int) -> Array:
    return triangle[min(i, j), max(i, j)]


def _log_by_squares(matrix: Float[Array, "n n"]) -> Float[Array, "n n"]:
    """The logarithm by matrix products alone, which is quicker than an eigendecomposition.

    Of y, y², y⁴, y⁸, … with y = 1 − x, about −log₂ x are near 1 and the rest are near 0.
    """
    weights = jnp.asarray(_weights_of_squares())

    def has_more(state: tuple[Array, Array, Array]) -> Array:
        turn, _, power = state
        return (turn < len(weights)) & (power.diagonal().max() > 1e-6)

    def add_squares(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        turn, total, power = state
        for weight in weights[turn]:
            total, power = total + weight * power, power @ power
        return turn + 1, total, power

    first = jnp.eye(len(matrix), dtype=matrix.dtype) - matrix / (2 * jnp.trace(matrix))
    return jax.lax.while_loop(has_more, add_squares, (jnp.int32(0), 0 * first, first))[1]


@cache
def _weights_of_squares() -> np.ndarray:
    """−ln 2 each, but for the first few, which are fitted so that the series holds up to x = ½."""
    x = np.geomspace(1e-9, 0.5, 2000)[:, None]
    squares = (1 - x) ** 2.0 ** np.arange(MOST_SQUARES)
    weights = np.full(MOST_SQUARES, -np.log(2))
    basis = np.hstack([squares[:, :FITTED_SQUARES], x**0])
    weights[:FITTED_SQUARES] += np.linalg.lstsq(basis, np.log(x[:, 0]) - squares @ weights)[0][:-1]
    return weights.reshape(-1, SQUARES_A_TURN)
