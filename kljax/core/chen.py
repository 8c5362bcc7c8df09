"""Chen's objectives, the iteration as printed, and the closed form (Chen §2.2 and §4).

Throughout, `between` is B of eq. 22, `sigma0` is the mean class covariance Σ₀, and `m0` is
(Σ₀ + εI)⁻¹.
"""

import jax.numpy as jnp
from jaxtyping import Array, Bool

from kljax.core.gaussian import total_divergence
from kljax.core.linalg import (
    Matrix,
    Number,
    Scalar,
    diagonal_part,
    exact_jit,
    identity_like,
    inverse,
    log_det,
)
from kljax.core.spectral import positive_matrix_root


@exact_jit
def covariance_objective(
    sigma: Matrix, between: Matrix, sigma0: Matrix, lam: Number, gamma: Number
) -> Scalar:
    """−½ tr(Σ⁻¹B) + λ ln |Σ| + (γ/2) ‖Σ − Σ₀‖²: Chen eq. 17, and eq. 15 at γ = 0.

    It falls without bound as Σ shrinks to zero, so any minimum is only local.
    """
    penalty = jnp.square(sigma - sigma0).sum()
    return -total_divergence(sigma, between) + lam * log_det(sigma) + gamma / 2 * penalty


@exact_jit
def precision_objective(
    m: Matrix, between: Matrix, m0: Matrix, lam: Number, gamma: Number
) -> Scalar:
    """−½ tr(MB) − λ ln |M| + (γ/2) ‖M − M₀‖²: Chen eq. 20. It is strictly convex."""
    return -(m * between).sum() / 2 - lam * log_det(m) + gamma / 2 * jnp.square(m - m0).sum()


@exact_jit
def paper_gradient(m: Matrix, between: Matrix, m0: Matrix, lam: Number, gamma: Number) -> Matrix:
    """Chen eq. 21, as printed.

    It falls short of the gradient of eq. 20 over the free entries of M by diag(B)/2.
    """
    return -between - lam * free_entries(inverse(m)) + gamma * free_entries(m - m0)


@exact_jit
def free_entries(gradient: Matrix) -> Matrix:
    """2∇ − diag ∇: a gradient over a symmetric matrix whose mirrored entries are one variable."""
    return 2 * gradient - diagonal_part(gradient)


@exact_jit
def paper_update(
    m: Matrix, between: Matrix, m0: Matrix, lam: Number, gamma: Number, s: Number | Matrix
) -> Matrix:
    """One step of Chen eq. 23, as printed.

    A scalar `s` gives eq. 24's step matrix, and the step is then gradient descent on eq. 20
    with B + diag(B) for B. A matrix `s` is S itself, multiplied entry by entry.
    """
    steps = s * (1 + identity_like(m)) / 2 if jnp.ndim(s) == 0 else s
    return m - steps * paper_gradient(m, between, m0, lam, gamma)


@exact_jit
def step_keeps_definite(m: Matrix, lam: Number, gamma: Number, s: Number) -> Bool[Array, ""]:
    """Whether Theorem 3 promises that eq. 23's next M is positive definite: eq. 25 or eq. 26."""
    largest = jnp.linalg.eigvalsh(m)[-1]
    return (s * gamma <= 1) | (s * lam > (s * gamma - 1) * largest**2)


@exact_jit
def closed_form(between: Matrix, m0: Matrix, lam: Number, gamma: Number) -> Matrix:
    """The minimiser of eq. 20.

    A zero gradient means M − (λ/γ) M⁻¹ = M₀ + B/(2γ), a quadratic in each eigenvalue.

    >>> closed_form(jnp.zeros((1, 1)), jnp.ones((1, 1)), lam=2.0, gamma=1.0).tolist()
    [[2.0]]
    """
    return positive_matrix_root(m0 + between / (2 * gamma), lam / gamma)
