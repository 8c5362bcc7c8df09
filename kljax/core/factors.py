"""Write any symmetric M as directions whose squares are added or subtracted."""

import numpy as np

from kljax.runtime.namespaces import Array, namespace


def with_signs(m: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The fewest rows L, and signs s, with M = Lᵀ diag(s) L. The signs are None if all are +1."""
    dtype = np.promote_types(m.dtype, np.float32)
    m = (m.astype(np.float64) + m.T) / 2
    try:
        return np.linalg.cholesky(m).T.astype(dtype), None
    except np.linalg.LinAlgError:
        reach = np.abs(m).max(axis=1)
    # A row that is only rounding must not be scaled up as if it were in a small unit.
    real = reach > 64 * np.finfo(m.dtype).eps * reach.max()
    units = _units(m := m * real * real[:, None])
    values, vectors = np.linalg.eigh(m / units / units[:, None])
    sizes = np.abs(values)
    kept = np.flatnonzero(sizes >= 4 * len(m) ** 0.5 * np.finfo(dtype).eps * sizes.max())[::-1]
    rows, signs = (vectors[:, kept] * np.sqrt(sizes[kept])).T * units, np.sign(values[kept])
    return rows.astype(dtype), signs if signs.min() < 0 else None


def in_fixed_shapes(m: Array) -> tuple[Array, Array]:
    """Square L and T with M = LᵀL − (TL)ᵀ(TL), each smooth in a traced M.

    If M is safely definite, L is its Cholesky factor and T is zero. A singular M has no factor
    with a derivative, so just enough is added to its diagonal to give one, and T takes that away.
    """
    import jax
    import jax.numpy as jnp

    units = _units(jax.lax.stop_gradient(m := (m + m.T) / 2))
    scaled, identity = m / units[None] / units[:, None], jnp.eye(len(m), dtype=units.dtype)
    least = jnp.linalg.eigvalsh(jax.lax.stop_gradient(scaled))[0]
    epsilon = float(jnp.finfo(least.dtype).eps)
    shift = jnp.where(least > epsilon**0.75, 0, epsilon**0.5 + 2 * jnp.abs(least))
    factor = jnp.linalg.cholesky(scaled + shift * identity).T
    taken = jax.scipy.linalg.solve_triangular(factor, jnp.sqrt(shift) * identity)
    return factor * units[None], taken


def _units(m: Array) -> Array:
    """A unit for each feature, in which every row of M has a largest entry near 1 (Ruiz, 2001)."""
    xp, units = namespace(m), namespace(m).ones(len(m), m.dtype)
    for _ in range(6):
        reach = xp.abs(m / units[None] / units[:, None]).max(axis=1)
        units = units * xp.sqrt(xp.where(reach > 0, reach, 1))
    return units
