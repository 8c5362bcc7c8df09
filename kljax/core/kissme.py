"""Li's balanced KISSME. At γ = 1 it is Köstinger et al.'s KISSME."""

import jax.numpy as jnp
from jaxtyping import Array, Bool

from kljax.core.linalg import (
    Matrix,
    Number,
    Rows,
    Scalar,
    Vector,
    exact_jit,
    inverse,
    solve,
)
from kljax.core.spectral import eigenpairs, positive_matrix_root


@exact_jit
def pair_covariances(a: Rows, b: Rows, same: Bool[Array, " n"]) -> tuple[Matrix, Matrix]:
    """The mean of (a − b)(a − b)ᵀ over the similar pairs, and over the others: Li eq. 6."""
    differences = a - b

    def mean_outer(chosen: Array) -> Matrix:
        weights = chosen.astype(differences.dtype)
        return (differences * weights[:, None]).T @ differences / jnp.maximum(weights.sum(), 1)

    return mean_outer(same), mean_outer(~same)


@exact_jit
def balanced_kissme_matrix(similar_cov: Matrix, dissimilar_cov: Matrix, gamma: Number) -> Matrix:
    """M = Σ_similar⁻¹ − γ Σ_dissimilar⁻¹: Li eq. 5. It may be indefinite.

    >>> balanced_kissme_matrix(jnp.diag(jnp.array([1.0, 4])), jnp.diag(jnp.array([4.0, 1])), 1.0)
    Array([[ 0.75,  0.  ],
           [ 0.  , -0.75]], dtype=float32)
    """
    return inverse(similar_cov) - gamma * inverse(dissimilar_cov)


@exact_jit
def balanced_kissme_axes(
    similar_cov: Matrix, dissimilar_cov: Matrix, gamma: Number
) -> tuple[Vector, Matrix]:
    """M's eigenvalues, largest first, and its eigenvectors as rows."""
    return eigenpairs(balanced_kissme_matrix(similar_cov, dissimilar_cov, gamma))


@exact_jit
def balanced_kissme_distance(
    x: Vector, z: Vector, similar_cov: Matrix, dissimilar_cov: Matrix, gamma: Number
) -> Scalar:
    """(x − z)ᵀ M (x − z) for one pair: Li eqs. 4 and 5."""
    difference = x - z
    return difference @ (solve(similar_cov, difference) - gamma * solve(dissimilar_cov, difference))


@exact_jit
def project_psd(m: Matrix) -> Matrix:
    """The positive semidefinite matrix nearest to M: its negative eigenvalues become zero."""
    return positive_matrix_root(m, 0.0)
