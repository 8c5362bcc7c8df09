"""Tools for derivatives that autodiff alone would get wrong. None of them changes a value."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
from jax.lax import custom_linear_solve, custom_root, stop_gradient
from jax.scipy.sparse.linalg import cg
from jaxtyping import Array

Map = Callable[[Array], Array]
# From a tangent or a cotangent, and a mask, to the entries of it that have no meaning.
Fault = Callable[[Array, Array], Array]


@jax.custom_jvp
def variation(value: Array) -> Array:
    """Zeros that have the derivatives of `value`."""
    return jnp.zeros_like(value)


variation.defjvp(lambda primals, tangents: (variation(*primals), tangents[0]))


def generic_like(array: Array, library: ModuleType = jnp) -> Array:
    """Fixed numbers with no pattern that data is likely to share.

    From NumPy, they are a constant in the compiled code, which suits small arrays.
    """
    numbers = library.cos(library.arange(array.size, dtype=array.dtype) ** 1.5 + 1)
    return numbers.reshape(array.shape)


def in_use(change: Array, mask: Array) -> Array:
    return mask & (change != 0)


@partial(jax.custom_jvp, nondiff_argnums=(2,))
def undefined_where(mask: Array, value: Array, fault: Fault = in_use) -> Array:
    """`value`, with NaN for a derivative where `mask` holds, but only if that is asked for.

    Multiplying by NaN would not do: in reverse mode, it would spoil every other entry's gradient.
    """
    return value


@undefined_where.defjvp
def _(fault: Fault, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    return undefined_where(*primals, fault), _spoiled(fault, primals[0], tangents[1])


@jax.custom_jvp
def with_unknown_dependence(value: Array, mask: Array, inputs: Any) -> Array:
    """`value`, with NaN for the derivative in any of `inputs` where `mask` holds."""
    return value


@with_unknown_dependence.defjvp
def _(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    changes = [leaf for leaf in jax.tree.leaves(tangents[2]) if leaf.dtype != jax.dtypes.float0]
    change = sum(jnp.vdot(generic_like(leaf), leaf) for leaf in changes)
    unknown = _spoiled(in_use, primals[1], jnp.where(primals[1], change, 0))
    return with_unknown_dependence(*primals), tangents[0] + unknown.astype(tangents[0].dtype)


def _spoiled(fault: Fault, mask: Array, tangent: Array) -> Array:
    def checked(_: Map, change: Array) -> Array:
        return jnp.where(fault(change, mask), jnp.nan, change)

    # JAX takes a solver's linearity on trust, so it runs this check in both modes.
    return custom_linear_solve(lambda change: change, tangent, checked, symmetric=True)


def as_root(equation: Map, root: Array, solve: Callable[[Map, Array], Array]) -> Array:
    """`root`, with the derivatives of every order that keep `equation(root)` at zero.

    This is the implicit function theorem. `solve(jacobian, right)` inverts the equation's
    Jacobian, or its transpose.
    """
    linear_solve = partial(custom_linear_solve, solve=solve, transpose_solve=solve)
    return custom_root(equation, stop_gradient(root), lambda _, known: known, linear_solve)


def conjugate_gradients(matrix: Map, right: Array) -> Array:
    """Solve a positive definite system from its products. NaN if that fails."""
    epsilon, size = float(jnp.finfo(right.dtype).eps), jnp.abs(right).max()
    unit = right / jnp.where(size > 0, size, 1)
    answer = cg(matrix, unit, tol=epsilon**0.75, maxiter=min(100 + 20 * right.size, 5000))[0]
    solved = jnp.linalg.norm(matrix(answer) - unit) <= epsilon ** (1 / 3) * jnp.linalg.norm(unit)
    return jnp.where(size == 0, 0, jnp.where(solved, answer * size, jnp.nan))
