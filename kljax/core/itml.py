"""ITML: information-theoretic metric learning (Davis et al., ICML 2007)."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from kljax.core.linalg import Matrix, Number, Rows, Scalar, exact_jit, log_det, symmetric
from kljax.core.solvers import Solution, converged_if, iterate

PerPair = Float[Array, " n"]

BLOCK = 32


@exact_jit
def itml_objective(m: Matrix, targets: PerPair, bounds: PerPair, gamma: Number) -> Scalar:
    """The LogDet divergence of M from I, plus γ times that of the slack targets from the bounds.

    ITML minimises it with each similar pair's distance at most its target, and each dissimilar
    pair's at least.
    """
    ratios = targets / bounds
    return jnp.trace(m) - log_det(m) - len(m) + gamma * (ratios - jnp.log(ratios) - 1).sum()


@partial(exact_jit, static_argnames="max_sweeps")
def itml_solve(
    differences: Rows,
    signs: PerPair,
    bounds: PerPair,
    gamma: Number,
    tolerance: Number,
    max_sweeps: int = 1000,
) -> Solution:
    """Bregman projections onto each pair's constraint in turn, from M = I.

    `signs` is +1 for a similar pair and −1 for a dissimilar one. Pairs that coincide are passed
    over. It stops when a sweep changes the multipliers by less than `tolerance`, relatively.
    """

    def in_blocks(array: Array, filler: float) -> Array:
        padding = [(0, -len(array) % BLOCK)] + [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array, padding, constant_values=filler).reshape(-1, BLOCK, *array.shape[1:])

    differences = in_blocks(differences, 0)
    signs, bounds = in_blocks(signs, 1), in_blocks(bounds, 1)

    def sweep(state: tuple) -> tuple[tuple, Scalar, Array]:
        m, before, targets = state
        blocks = (differences, signs, before, targets)
        projected: Any = jax.lax.scan(partial(_project_block, gamma), m, blocks)
        m, (after, targets) = projected
        size = jnp.linalg.norm(after) + jnp.linalg.norm(before)
        settled = jnp.abs(after - before).sum() <= tolerance * size
        return (
            (symmetric(m), after, targets),
            itml_objective(m, targets, bounds, gamma),
            converged_if(settled),
        )

    start = (jnp.eye(differences.shape[-1], dtype=bounds.dtype), jnp.zeros_like(bounds), bounds)
    run = iterate(sweep, start, jnp.zeros((), bounds.dtype), max_sweeps)
    return run._replace(value=run.value[0])


def _project_block(gamma: Number, m: Matrix, block: tuple) -> tuple[Matrix, tuple[Array, Array]]:
    """Consecutive projections, exactly, with one update of M for them all.

    Each adds β(Mv)(Mv)ᵀ to M. Its effect on the later pairs shows in their small matrix of inner
    products under M, so the rank-one updates run on that instead.
    """
    differences, signs, multipliers, targets = block
    mapped = differences @ m

    # Each row of the table is a pair's inner products and then three numbers: before its turn its
    # sign, multiplier and 1/target, and after it its β, multiplier and 1/target. One array keeps
    # the loop to a few kernels, whose launches are most of its time.
    def project(index: Array, table: Array) -> Array:
        sign, multiplier, reach = table[index, BLOCK:]
        earlier = jnp.where(jnp.arange(BLOCK) < index, table[:, BLOCK] * table[:, index], 0)
        row = table[index] + earlier @ table
        distance = row[index]
        pull = sign * gamma / (gamma + 1) * (1 / distance - reach)
        alpha = jnp.where(distance > 0, jnp.minimum(multiplier, pull), 0)
        beta = sign * alpha / (1 - sign * alpha * distance)
        place = jnp.arange(BLOCK + 3) - BLOCK
        after = jnp.where(
            place == 0,
            beta,
            jnp.where(place == 1, multiplier - alpha, reach + sign * alpha / gamma),
        )
        return table.at[index].set(jnp.where(place < 0, row, after))

    table = jnp.column_stack([mapped @ differences.T, signs, multipliers, 1 / targets])
    table = jax.lax.fori_loop(0, BLOCK, project, table)
    rows, betas, updated = table[:, :BLOCK], table[:, BLOCK], (table[:, -2], 1 / table[:, -1])
    # Each Mv as it stood at its turn is the block's first Mv plus multiples of the earlier ones.
    earlier = -(betas[:, None] * rows).T
    steps = solve_triangular(earlier, mapped, lower=True, unit_diagonal=True)
    return m + (steps * betas[:, None]).T @ steps, updated
