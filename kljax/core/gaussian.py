"""Classes as Gaussians: how far apart they are, and how wide (Chen §2)."""

import jax.numpy as jnp

from kljax.core.linalg import Matrix, Rows, Scalar, Vector, exact_jit, log_det, solve
from kljax.core.moments import pairwise_scatter


@exact_jit
def gaussian_kl(mean_p: Vector, cov_p: Matrix, mean_q: Vector, cov_q: Matrix) -> Scalar:
    """The divergence KL(p ‖ q) of two Gaussians in n dimensions: Chen eq. 4.

    ½ (μp − μq)ᵀ Σq⁻¹ (μp − μq) + ½ (tr(Σq⁻¹ Σp) − n + ln(|Σq| / |Σp|))

    Args:
        mean_p, mean_q: the means μp and μq, (n,).
        cov_p, cov_q: the covariances Σp and Σq, positive definite, (n, n).

    Example:
        >>> import jax.numpy as jnp
        >>> from kljax import core
        >>> float(core.gaussian_kl(jnp.zeros(2), jnp.eye(2), jnp.ones(2), jnp.eye(2)))
        1.0
    """
    shape = jnp.trace(solve(cov_q, cov_p)) - len(mean_p) + log_det(cov_q) - log_det(cov_p)
    return shared_covariance_kl(mean_p, mean_q, cov_q) + shape / 2


@exact_jit
def shared_covariance_kl(mean_p: Vector, mean_q: Vector, cov: Matrix) -> Scalar:
    """The KL divergence of two Gaussians that share one covariance: Chen eq. 6.

    ½ (μp − μq)ᵀ Σ⁻¹ (μp − μq)

    Args:
        mean_p, mean_q: the means μp and μq, (d,).
        cov: the shared covariance Σ, positive definite, (d, d).

    Example:
        >>> import jax.numpy as jnp
        >>> from kljax import core
        >>> float(core.shared_covariance_kl(jnp.zeros(2), jnp.ones(2), 4 * jnp.eye(2)))
        0.25
    """
    difference = mean_p - mean_q
    return difference @ solve(cov, difference) / 2


@exact_jit
def between_scatter(means: Rows) -> Matrix:
    """B, the scatter between classes: Chen eq. 22.

    B is the sum of (μi − μj)(μi − μj)ᵀ over ordered pairs of the N classes. It is computed as
    2N Σi (μi − μ̄)(μi − μ̄)ᵀ, so no pair is listed.

    Args:
        means: the class means μi as rows, (N, d).

    Returns:
        B, (d, d).

    Example:
        >>> import jax.numpy as jnp
        >>> from kljax import core
        >>> core.between_scatter(jnp.array([[0.0], [3.0]])).tolist()
        [[18.0]]
    """
    return pairwise_scatter(means, jnp.ones(len(means), bool))


@exact_jit
def total_divergence(sigma: Matrix, between: Matrix) -> Scalar:
    """The sum of the KL divergences of all ordered pairs of classes, ½ tr(Σ⁻¹B): Chen eq. 7.

    Args:
        sigma: the covariance Σ that the classes share, positive definite, (d, d).
        between: B, from `between_scatter`, (d, d).

    Example:
        >>> import jax.numpy as jnp
        >>> from kljax import core
        >>> between = core.between_scatter(jnp.array([[0.0], [3.0]]))
        >>> float(core.total_divergence(jnp.eye(1), between))
        9.0
    """
    return jnp.trace(solve(sigma, between)) / 2


@exact_jit
def within_class_distance(sigma: Matrix) -> Scalar:
    """Chen's measure of how far apart two samples of one class lie, √2 |Σ|^(1/2n): eq. 14.

    It equals eq. 9 in one dimension, and eqs. 11 and 12 for independent features. For correlated
    features it is smaller than eq. 11.

    Args:
        sigma: the class's covariance Σ, positive definite, (n, n).

    Example:
        >>> import jax.numpy as jnp
        >>> from kljax import core
        >>> round(float(core.within_class_distance(2 * jnp.eye(2))), 3)
        2.0
    """
    return 2**0.5 * jnp.exp(log_det(sigma) / (2 * len(sigma)))
