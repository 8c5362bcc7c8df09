"""ITML: information-theoretic metric learning (Davis et al., ICML 2007)."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array, Float

from kljax.core.derivatives import as_root, conjugate_gradients
from kljax.core.linalg import (
    Matrix,
    Number,
    Rows,
    Scalar,
    exact_jit,
    identity_like,
    inverse,
    log_det,
    symmetric,
)
from kljax.core.loop import Progress, Solution, Solver, Status, converged_if, in_blocks, run_solver

PerPair = Float[Array, " n"]

BLOCK = 32


@exact_jit
def itml_objective(m: Matrix, targets: PerPair, bounds: PerPair, gamma: Number) -> Scalar:
    """Compute ITML's loss: how far M is from the identity, and the targets from the bounds.

    Both are LogDet divergences. ITML minimises their weighted sum, with each similar pair's squared
    distance at most its target, and each dissimilar pair's at least.

    Args:
        m: The positive definite matrix M.
        targets: The squared distance that each pair is held to, which is its bound with slack.
        bounds: The squared distance that each pair should have at most, or at least.
        gamma: The weight of the targets' divergence from the bounds.

    Returns:
        The loss, as a scalar.

    Example:
        >>> import jax.numpy as jnp
        >>> from kljax.core import itml_objective
        >>> round(float(itml_objective(2 * jnp.eye(1), jnp.ones(1), jnp.ones(1), gamma=1.0)), 3)
        0.307
    """
    ratios = targets / bounds
    return jnp.trace(m) - log_det(m) - len(m) + gamma * (ratios - jnp.log(ratios) - 1).sum()


def itml_solve(
    differences: Rows,
    signs: PerPair,
    bounds: PerPair,
    gamma: Number,
    tolerance: Number,
    max_sweeps: int = 1000,
) -> Solution:
    """Find the M nearest to the identity that keeps pairs within or beyond their bounds.

    Starting from M = I, each sweep makes a Bregman projection onto every pair's constraint in turn.

    Args:
        differences: Each pair's difference, as a row. Rows of zeros are passed over.
        signs: +1 for each similar pair and −1 for each dissimilar one.
        bounds: The squared distance that a similar pair should have at most, and a dissimilar
            pair at least.
        gamma: The weight of the slack. Larger values enforce the bounds harder.
        tolerance: The run stops when a sweep changes the multipliers by less than this share.
        max_sweeps: The most sweeps to make.

    Returns:
        A `Solution` whose `value` is M. If it has converged, it has the optimum's derivatives, as
        nearly as it is the optimum.

    Example:
        >>> import jax.numpy as jnp
        >>> from kljax.core import itml_solve
        >>> similar, bounds = jnp.ones(1), jnp.ones(1)
        >>> solution = itml_solve(jnp.array([[2.0]]), similar, bounds, gamma=1.0, tolerance=1e-3)
        >>> round(float(solution.value[0, 0]), 2)
        0.4
    """
    return run_solver(_Projections(differences, signs, bounds, gamma, tolerance), max_sweeps)


class _Projections(Solver):
    """The state is M, the pairs' multipliers, and their slack targets."""

    differences: Rows
    signs: PerPair
    bounds: PerPair
    gamma: Number
    tolerance: Number

    def start(self) -> Progress:
        bounds = self.bounds
        m = jnp.eye(self.differences.shape[1], dtype=bounds.dtype)
        state = m, jnp.zeros_like(bounds), bounds
        return state, jnp.zeros((), bounds.dtype), jnp.array(Status.RUNNING)

    def step(self, state: tuple) -> Progress:
        m, before, targets = state
        # The padding is pairs that coincide, with targets that can be divided by.
        blocks = [in_blocks(part, BLOCK) for part in (self.differences, self.signs, before)]
        blocks.append(in_blocks(targets, BLOCK, filler=1))
        projected: Any = jax.lax.scan(partial(_project_block, self.gamma), m, blocks)
        m, (after, targets) = projected[0], (part.ravel()[: len(before)] for part in projected[1])
        size = jnp.linalg.norm(after) + jnp.linalg.norm(before)
        settled = jnp.abs(after - before).sum() <= self.tolerance * size
        objective = itml_objective(m, targets, self.bounds, self.gamma)
        return (symmetric(m), after, targets), objective, converged_if(settled)

    def answer(self, state: tuple) -> Matrix:
        return state[0]

    def optimum(self, state: tuple) -> tuple[Matrix, Scalar, Array]:
        """Each pair with a multiplier lies exactly at its target."""
        rows, active = self.differences, state[1] > 0

        def primal(multipliers: PerPair) -> tuple[Matrix, PerPair]:
            weights = jnp.where(active, self.signs * multipliers, 0)
            m = inverse(jnp.eye(rows.shape[1], dtype=rows.dtype) + rows.T * weights[None] @ rows)
            return m, 1 / (1 / self.bounds - weights / self.gamma)

        def slack(multipliers: PerPair) -> PerPair:
            m, targets = primal(multipliers)
            shortfall = self.signs * (targets - jnp.vecdot(rows @ m, rows))
            return jnp.where(active, shortfall, multipliers)

        m, targets = primal(as_root(slack, state[1], conjugate_gradients))
        return m, itml_objective(m, targets, self.bounds, self.gamma), jnp.array(True)


def _project_block(gamma: Number, m: Matrix, block: list) -> tuple[Matrix, tuple[Array, Array]]:
    """Consecutive projections, exactly, with one update of M for them all.

    Each adds β(Mv)(Mv)ᵀ to M. Its effect on the later pairs shows in their small matrix of inner
    products under M, so the rank-one updates run on that instead.
    """
    differences, *pairs = block
    # With Mv as columns, no product has a transpose on its left, which XLA multiplies slowly.
    mapped = m @ differences.T
    mixtures, betas, *updated = jax.lax.platform_dependent(
        differences @ mapped,
        gamma,
        *pairs,
        cpu=_in_one_kernel(partial(_take_turns, _add_one_by_one)),
        default=partial(_take_turns, lambda weights, table, turn: table[turn] + weights @ table),
    )
    steps = mapped @ mixtures.T
    return m + (steps * betas[None]) @ steps.T, tuple(updated)


def _take_turns(
    add_earlier: Callable[[Array, Array, Array], Array],
    products: Matrix,
    gamma: Number,
    signs: PerPair,
    multipliers: PerPair,
    targets: PerPair,
) -> tuple[Matrix, PerPair, PerPair, PerPair]:
    """Each pair's Mv at its turn, as a mixture of the first ones; its β, multiplier and target.

    A row of the table is a pair's inner products and then its mixture. At its turn it gains a
    multiple of each earlier row.
    """

    def project(turn: Array, state: tuple) -> tuple:
        table, betas, multipliers, targets = state
        row = add_earlier(betas * table[:, turn], table, turn)
        distance, sign = row[turn], signs[turn]
        multiplier, target = multipliers[turn], targets[turn]
        pull = sign * gamma / (gamma + 1) * (1 / distance - 1 / target)
        alpha = jnp.where(distance > 0, jnp.minimum(multiplier, pull), 0)
        beta = sign * alpha / (1 - sign * alpha * distance)
        after = row, beta, multiplier - alpha, target / (1 + sign * alpha * target / gamma)
        return tuple(
            jax.lax.dynamic_update_index_in_dim(whole, part, turn, axis=0)
            for whole, part in zip(state, after, strict=True)
        )

    table = jnp.hstack([products, identity_like(products)])
    state = table, jnp.zeros_like(multipliers), multipliers, targets
    table, *per_pair = jax.lax.fori_loop(0, BLOCK, project, state)
    return table[:, BLOCK:], *per_pair


def _add_one_by_one(weights: Array, table: Array, turn: Array) -> Array:
    """`table[turn] + weights @ table`, passing over the weights from `turn` on, which are zero."""
    return jax.lax.fori_loop(0, turn, lambda k, row: row + weights[k] * table[k], table[turn])


def _in_one_kernel(function: Callable[..., tuple]) -> Callable[..., tuple]:
    """Have XLA's CPU backend compile a function whole, as it does by itself for tiny loops.

    Otherwise each operation in a loop is a kernel, and launching them takes most of the time.
    The function must hold no matrix products, which XLA leaves to libraries.
    """

    def marked(*args: Any) -> tuple:
        first, *rest = jax.jit(function)(*args)
        return set_xla_metadata(first, xla_cpu_small_call="true", inlineable="false"), *rest

    return marked
