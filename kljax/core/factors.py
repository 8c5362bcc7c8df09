"""Write any symmetric M as directions whose squares are added or subtracted."""

import numpy as np

from kljax.runtime.namespaces import Array


def with_signs(m: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The fewest rows L, and signs s, with M = Lᵀ diag(s) L. The signs are None if all are +1."""
    m = (m + m.T) / 2
    try:
        return np.linalg.cholesky(m).T, None
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(m)
    sizes = np.abs(values)
    rounding = 16 * len(m) ** 0.5 * np.finfo(m.dtype).eps * sizes.max()
    kept = np.flatnonzero(sizes >= rounding)[::-1]
    signs = np.sign(values[kept])
    return (vectors[:, kept] * np.sqrt(sizes[kept])).T, signs if signs.min() < 0 else None


def in_fixed_shapes(m: Array) -> tuple[Array, Array, Array]:
    """Square L, A and T with M = Lᵀ(AᵀA − TᵀT)L, each smooth in a traced M.

    If M is safely definite, L is its Cholesky factor. If not, no factor need have a derivative,
    so L is the identity, and M is the difference of M + cI and cI for a large enough c.
    """
    import jax
    import jax.numpy as jnp

    m = (m + m.T) / 2
    fixed, identity = jax.lax.stop_gradient(m), jnp.eye(len(m), dtype=m.dtype)
    pivots = jnp.square(jnp.diagonal(jnp.linalg.cholesky(fixed)))
    definite = (pivots > float(jnp.finfo(m.dtype).eps) ** 0.75 * jnp.diagonal(fixed)).all()
    size = jnp.linalg.norm(fixed)
    shift = jnp.where(definite, 0, 2 * size + (size == 0))
    factor = jnp.linalg.cholesky(m + shift * identity).T
    components, added = jnp.where(definite, factor, identity), jnp.where(definite, identity, factor)
    return components, added, jnp.sqrt(shift) * identity
