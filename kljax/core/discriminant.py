"""The directions that carry Chen's total divergence (eq. 7) under a shrunk Σ₀.

This is kljax's extension of the paper. It equals a regularised Fisher discriminant, with classes
weighted by their size. Both forms give directions in falling order, with unit variance within
classes, and both ignore rows of zeros, so callers can pad to a few shapes.
"""

import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from kljax.core.derivatives import unknown_dependence
from kljax.core.linalg import Matrix, Number, exact_jit, identity_like, solve
from kljax.core.spectral import eigenpairs, resolution


@exact_jit
def discriminant_directions(
    within: Matrix, spread: Float[Array, "classes d"]
) -> tuple[Float[Array, " k"], Float[Array, "k d"]]:
    """From moments: the divergence along each direction, and the directions as rows.

    `spread` holds each class's mean less the overall mean, times the root of its count.
    """
    factor = jnp.linalg.cholesky(within)
    whitened = solve_triangular(factor, spread.T, lower=True)
    few_classes = len(spread) < len(within)

    def directions(values: Array, axes: Array) -> Array:
        if few_classes:
            axes = _scaled(whitened @ axes, values, _is_zero(values))
        return solve_triangular(factor, axes, lower=True, trans="T")

    scatter = whitened.T @ whitened if few_classes else whitened @ whitened.T
    values, rows = eigenpairs(scatter, directions)
    empty = _is_zero(values)
    # A divergence cannot fall below zero, so those at zero move as one, with a slope of zero.
    values = jnp.where(empty, values.sum(where=empty) / jnp.maximum(empty.sum(), 1), values)
    return values, rows + unknown_dependence(empty[:, None] & few_classes, spread)


@exact_jit
def discriminant_coefficients(
    gram: Float[Array, "n n"], indicators: Float[Array, "n classes"], ridge: Number
) -> tuple[Float[Array, " classes"], Float[Array, "classes n"]]:
    """From a centred Gram matrix: each direction's share w of variance that lies between classes,
    and the directions as weights on the samples.

    `indicators` are the classes' indicator columns, divided by √count and centred. They are
    ridge-regressed on the samples, and dividing by √(w (1 − w)) makes the scatter within
    classes, plus the ridge, the identity.
    """
    weights = solve(gram + ridge * identity_like(gram), indicators)

    def coefficients(shares: Array, mixtures: Array) -> Array:
        columns = weights @ mixtures
        # 1 − w, without the cancellation that a small ridge would cause.
        rest = ridge * ((indicators @ mixtures) * columns).sum(axis=0)
        return _scaled(columns, shares * rest, _is_zero(shares) | (rest <= 0))

    shares, rows = eigenpairs(indicators.T @ (indicators - ridge * weights), coefficients)
    return shares, rows + unknown_dependence(_is_zero(shares)[:, None], (gram, indicators))


def _is_zero(values: Array) -> Array:
    return values <= resolution(values)


def _scaled(columns: Array, variances: Array, empty: Array) -> Array:
    """Columns at unit variance. One that carries nothing has no direction, and becomes zeros."""
    return jnp.where(empty[None], 0, columns / jnp.sqrt(jnp.where(empty, 1, variances))[None])
