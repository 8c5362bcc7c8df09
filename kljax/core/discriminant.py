"""The directions that carry Chen's total divergence (eq. 7) under a shrunk Σ₀.

This is kljax's extension of the paper. It equals a regularised Fisher discriminant, with classes
weighted by their size. Both forms give directions in falling order, with unit variance within
classes, and both ignore rows of zeros, so callers can pad to a few shapes. They read
only the lower triangle of their symmetric argument.
"""

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Array, Float

from kljax.core.derivatives import with_unknown_dependence
from kljax.core.linalg import Matrix, Number, exact_jit, identity_like
from kljax.core.spectral import eigenpairs, rounding


@exact_jit
def discriminant_directions(
    within: Matrix, spread: Float[Array, "classes d"]
) -> tuple[Float[Array, " k"], Float[Array, "k d"]]:
    """The directions that best separate the classes, computed from their moments.

    These are Fisher's directions: they carry the most of Chen's total divergence (eq. 7). Use this
    form where samples outnumber features, and `discriminant_coefficients` otherwise.

    Args:
        within: the within-class covariance with its ridge, (d, d). Only its lower triangle is read.
        spread: each class's mean minus the overall mean, times the square root of its count,
            (classes, d).

    Returns:
        The divergence along each direction, largest first, (k,), and the directions as rows,
        (k, d), where k is the smaller of `classes` and d. Each has unit variance within classes.

    Example:
        >>> import jax.numpy as jnp
        >>> from kljax import core
        >>> spread = jnp.array([[-2.0], [2.0]])
        >>> divergences, directions = core.discriminant_directions(4 * jnp.eye(1), spread)
        >>> divergences.tolist(), abs(directions).tolist()
        ([2.0], [[0.5]])
    """
    return _directions(_cholesky(within), spread)


@exact_jit
def discriminant_coefficients(
    gram: Float[Array, "n n"], indicators: Float[Array, "n classes"], ridge: Number
) -> tuple[Float[Array, " classes"], Float[Array, "classes n"]]:
    """The directions that best separate the classes, as weights on the training samples.

    This form needs only the samples' inner products, so it serves wide data and kernels. The class
    indicators are ridge-regressed on the samples. Each direction is then divided by √(w (1 − w)),
    where w is the share of its variance that lies between classes. That makes the scatter within
    classes, plus the ridge, the identity.

    Args:
        gram: the inner products of the centred samples, (n, n). Only its lower triangle is read.
        indicators: a column for each class that is 1 for its samples and 0 for the rest, divided
            by the square root of the class's count and then centred, (n, classes).
        ridge: the amount added to the diagonal of `gram`, above zero.

    Returns:
        Each direction's share w, largest first, (classes,), and the directions as weights on the
        samples, (classes, n).

    Example:
        >>> import jax.numpy as jnp
        >>> from kljax import core
        >>> X = jnp.array([[-1.0], [1.0]])  # Two classes of one sample each.
        >>> shares, weights = core.discriminant_coefficients(X @ X.T, jnp.eye(2) - 0.5, ridge=2.0)
        >>> round(float(shares[0]), 3)
        0.5
    """
    factor = _cholesky(gram + ridge * identity_like(gram))
    return mixed_coefficients(cho_solve((factor, True), indicators), indicators, ridge)


@exact_jit
def directions_and_leverage(
    within: Matrix, spread: Array, ridge: Number, probes: Array
) -> tuple[Array, Array, Array]:
    """`discriminant_directions`, and how much of `within` is not its ridge: the mean of
    Σ₀ (Σ₀ + εI)⁻¹ along the unit columns of `probes`."""
    factor = _cholesky(within)
    inverse = jnp.square(solve_triangular(factor, probes, lower=True)).sum(axis=0).mean()
    return *_directions(factor, spread), 1 - ridge * inverse


def _directions(factor: Matrix, spread: Array) -> tuple[Array, Array]:
    whitened = solve_triangular(factor, spread.T, lower=True)
    few_classes = len(spread) < len(factor)

    def directions(values: Array, axes: Array) -> Array:
        if few_classes:
            axes = _scaled(whitened @ axes, values, _is_zero(values))
        return solve_triangular(factor, axes, lower=True, trans="T")

    scatter = whitened.T @ whitened if few_classes else whitened @ whitened.T
    values, rows = eigenpairs(scatter, directions)
    empty = _is_zero(values)
    # A divergence cannot fall below zero, so those at zero move as one, with a slope of zero.
    values = jnp.where(empty, values.sum(where=empty) / jnp.maximum(empty.sum(), 1), values)
    return values, with_unknown_dependence(rows, empty[:, None] & few_classes, spread)


@exact_jit
def mixed_coefficients(weights: Array, indicators: Array, ridge: Number) -> tuple[Array, Array]:
    """`discriminant_coefficients`, from the regression's `weights`: (gram + ridge)⁻¹ indicators."""

    def coefficients(shares: Array, mixtures: Array) -> Array:
        columns = weights @ mixtures
        # 1 − w, without the cancellation that a small ridge would cause.
        rest = ridge * ((indicators @ mixtures) * columns).sum(axis=0)
        return _scaled(columns, shares * rest, _is_zero(shares) | (rest <= 0))

    shares, rows = eigenpairs(indicators.T @ (indicators - ridge * weights), coefficients)
    return shares, with_unknown_dependence(rows, _is_zero(shares)[:, None], (weights, indicators))


@jax.custom_jvp
def _cholesky(matrix: Matrix) -> Matrix:
    """From the lower triangle alone: averaging with the transpose would take longer than this."""
    return jax.lax.linalg.cholesky(matrix, symmetrize_input=False)


@_cholesky.defjvp
def _(primals: tuple, tangents: tuple) -> tuple:
    return jax.jvp(
        lambda a: jnp.linalg.cholesky(jnp.tril(a) + jnp.tril(a, -1).T), primals, tangents
    )


def _is_zero(values: Array) -> Array:
    return values <= rounding(values)


def _scaled(columns: Array, variances: Array, empty: Array) -> Array:
    """Columns at unit variance. One that carries nothing has no direction, and becomes zeros."""
    return jnp.where(empty[None], 0, columns / jnp.sqrt(jnp.where(empty, 1, variances))[None])
