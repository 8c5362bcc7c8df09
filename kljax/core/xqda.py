"""XQDA: cross-view quadratic discriminant analysis (Liao et al., CVPR 2015)."""

import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from kljax.core.linalg import Matrix, Scalar, Vector, exact_jit
from kljax.core.spectral import eigenpairs


@exact_jit
def xqda_objective(w: Vector, similar_cov: Matrix, dissimilar_cov: Matrix) -> Scalar:
    """The ratio that XQDA maximises along a direction w: wᵀ Σ_dissimilar w / wᵀ Σ_similar w.

    Args:
        w: the direction, (d,).
        similar_cov, dissimilar_cov: the covariances of the pairs' differences, (d, d).

    Example:
        >>> import jax.numpy as jnp
        >>> from kljax import core
        >>> dissimilar = jnp.diag(jnp.array([1.0, 4.0]))
        >>> float(core.xqda_objective(jnp.array([0.0, 1.0]), jnp.eye(2), dissimilar))
        4.0
    """
    return (w @ dissimilar_cov @ w) / (w @ similar_cov @ w)


@exact_jit
def xqda_directions(similar_cov: Matrix, dissimilar_cov: Matrix) -> tuple[Vector, Matrix]:
    """XQDA's directions: the solutions of Σ_dissimilar w = ratio · Σ_similar w.

    Similar pairs have unit variance along each direction, so KISSME weights it by 1 − 1/ratio.

    Args:
        similar_cov: the covariance of similar pairs' differences, positive definite, (d, d).
        dissimilar_cov: the covariance of dissimilar pairs' differences, (d, d).

    Returns:
        The ratios, largest first, (d,), and their directions as rows, (d, d).

    Example:
        >>> import jax.numpy as jnp
        >>> from kljax import core
        >>> ratios, directions = core.xqda_directions(jnp.eye(2), jnp.diag(jnp.array([1.0, 4.0])))
        >>> ratios.tolist(), abs(directions[0]).tolist()
        ([4.0, 1.0], [0.0, 1.0])
    """
    factor = jnp.linalg.cholesky(similar_cov)
    half = solve_triangular(factor, dissimilar_cov, lower=True)
    return eigenpairs(
        solve_triangular(factor, half.T, lower=True),
        lambda _, vectors: solve_triangular(factor, vectors, lower=True, trans="T"),
    )
