"""The directions that carry Chen's total divergence (eq. 7) under a shrunk Σ₀.

This is kljax's extension of the paper. It equals a regularised Fisher discriminant, with classes
weighted by their size. Both forms give directions in falling order, with unit variance within
classes, and both ignore rows of zeros, so callers can pad to a few shapes.
"""

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Array, Float

from kljax.core.linalg import Matrix, Number, exact_jit, identity_like


@exact_jit
def discriminant_directions(
    within: Matrix, spread: Float[Array, "classes d"]
) -> tuple[Float[Array, " k"], Float[Array, "k d"]]:
    """From moments: the divergence along each direction, and the directions as rows.

    `spread` holds each class's mean less the overall mean, times the root of its count.
    """
    factor = jax.lax.linalg.cholesky(within, symmetrize_input=False)
    whitened = solve_triangular(factor, spread.T, lower=True)
    if len(spread) < len(within):
        values, mixtures = jnp.linalg.eigh(whitened.T @ whitened)
        axes = whitened @ mixtures / jnp.sqrt(jnp.where(values > 0, values, 1))[None]
    else:
        values, axes = jnp.linalg.eigh(whitened @ whitened.T)
    return values[::-1], solve_triangular(factor, axes, lower=True, trans="T").T[::-1]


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
    factor = jax.lax.linalg.cholesky(gram + ridge * identity_like(gram), symmetrize_input=False)
    weights = cho_solve((factor, True), indicators)
    shares, mixtures = jnp.linalg.eigh(indicators.T @ (indicators - ridge * weights))
    coefficients = weights @ mixtures
    # 1 − w, without the cancellation that a small ridge would cause.
    rest = ridge * ((indicators @ mixtures) * coefficients).sum(axis=0)
    variances = jnp.where(shares * rest > 0, shares * rest, 1)
    return shares[::-1], (coefficients / jnp.sqrt(variances)[None]).T[::-1]
