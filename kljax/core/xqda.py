"""XQDA: cross-view quadratic discriminant analysis (Liao et al., CVPR 2015)."""

import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from kljax.core.linalg import Matrix, Scalar, Vector, exact_jit
from kljax.core.spectral import eigenpairs


@exact_jit
def xqda_objective(w: Vector, similar_cov: Matrix, dissimilar_cov: Matrix) -> Scalar:
    """The ratio of the variances of dissimilar and similar pairs along w, to be maximised."""
    return (w @ dissimilar_cov @ w) / (w @ similar_cov @ w)


@exact_jit
def xqda_directions(similar_cov: Matrix, dissimilar_cov: Matrix) -> tuple[Vector, Matrix]:
    """The stationary ratios, largest first, and their directions as rows.

    Similar pairs have unit variance along each, so KISSME weights a direction by 1 − 1/ratio.
    """
    factor = jnp.linalg.cholesky(similar_cov)
    half = solve_triangular(factor, dissimilar_cov, lower=True)
    return eigenpairs(
        solve_triangular(factor, half.T, lower=True),
        lambda _, vectors: solve_triangular(factor, vectors, lower=True, trans="T"),
    )
