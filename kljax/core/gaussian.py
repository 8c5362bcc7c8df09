"""Classes as Gaussians: how far apart they are, and how wide (Chen §2)."""

import jax.numpy as jnp

from kljax.core.linalg import Matrix, Rows, Scalar, Vector, exact_jit, log_det, solve


@exact_jit
def gaussian_kl(mean_p: Vector, cov_p: Matrix, mean_q: Vector, cov_q: Matrix) -> Scalar:
    """KL(p ‖ q) for two Gaussians: Chen eq. 4.

    ½ (μp − μq)ᵀ Σq⁻¹ (μp − μq) + ½ (tr(Σq⁻¹ Σp) − n + ln(|Σq| / |Σp|))

    >>> float(gaussian_kl(jnp.zeros(2), jnp.eye(2), jnp.ones(2), jnp.eye(2)))
    1.0
    """
    shape = jnp.trace(solve(cov_q, cov_p)) - len(mean_p) + log_det(cov_q) - log_det(cov_p)
    return shared_covariance_kl(mean_p, mean_q, cov_q) + shape / 2


@exact_jit
def shared_covariance_kl(mean_p: Vector, mean_q: Vector, cov: Matrix) -> Scalar:
    """½ (μp − μq)ᵀ Σ⁻¹ (μp − μq), for two Gaussians of one covariance: Chen eq. 6."""
    difference = mean_p - mean_q
    return difference @ solve(cov, difference) / 2


@exact_jit
def between_scatter(means: Rows) -> Matrix:
    """B, the sum of (μi − μj)(μi − μj)ᵀ over ordered pairs of classes: Chen eq. 22.

    It equals 2N Σi (μi − μ̄)(μi − μ̄)ᵀ, so no pair is listed.

    >>> between_scatter(jnp.array([[0.0], [3.0]])).tolist()
    [[18.0]]
    """
    centred = means - means.mean(axis=0, keepdims=True)
    return 2 * len(means) * (centred.T @ centred)


@exact_jit
def total_divergence(sigma: Matrix, between: Matrix) -> Scalar:
    """The sum of eq. 6 over all ordered pairs of classes, ½ tr(Σ⁻¹B): Chen eq. 7."""
    return jnp.trace(solve(sigma, between)) / 2


@exact_jit
def within_class_distance(sigma: Matrix) -> Scalar:
    """√2 |Σ|^(1/2n): Chen eq. 14.

    It is eq. 9 in one dimension, and eqs. 11 and 12 for independent features. For correlated
    ones it is smaller than eq. 11.
    """
    return 2**0.5 * jnp.exp(log_det(sigma) / (2 * len(sigma)))
