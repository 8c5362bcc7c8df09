"""LMNN: large margin nearest neighbours (Weinberger and Saul, JMLR 2009)."""

import math
from functools import partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from kljax.core.descent import Point, lower_of, point_at, weak_wolfe_point
from kljax.core.linalg import Number, Rows, Scalar, exact_jit
from kljax.core.loop import (
    Progress,
    Solution,
    Solver,
    Status,
    converged_if,
    in_blocks,
    run_solver,
)

Components = Float[Array, "k d"]

PAIRS_AT_ONCE = 2**20
PROBES = 16
# A longer memory takes as many steps, and on wide data it costs more than the loss does.
LBFGS = optax.scale_by_lbfgs(memory_size=7)


@exact_jit
def lmnn_objective(
    components: Components,
    rows: Rows,
    classes: Int[Array, " n"],
    targets: Int[Array, "n t"],
    push: Number = 0.5,
    margin: Number = 1.0,
) -> Scalar:
    """Compute LMNN's loss, which pulls targets in and pushes other classes beyond them.

    It is (1 − push) Σ d(i, j) + push Σ max(0, margin + d(i, j) − d(i, l)). Here d is the squared
    distance, j runs over row i's targets, and l over the rows of other classes.

    Args:
        components: The linear map L, with one direction in each row. The metric is M = LᵀL.
        rows: The samples, one in each row.
        classes: Each row's class, as an integer.
        targets: For each row, the numbers of the rows to pull towards it. −1 stands for none.
        push: The weight of the hinges, from 0 to 1. The pull has the rest.
        margin: How far beyond a target the other classes should be, in squared distance.

    Returns:
        The loss, as a scalar.

    Example:
        >>> import jax.numpy as jnp
        >>> from kljax.core import lmnn_objective
        >>> rows, classes = jnp.array([[0.0], [3], [5], [8]]), jnp.array([0, 0, 1, 1])
        >>> targets = jnp.array([[1], [0], [3], [2]])
        >>> float(lmnn_objective(jnp.eye(1), rows, classes, targets, push=1.0))
        12.0
    """
    embedded = rows @ components.T
    # Centring only limits rounding: no distance depends on it.
    embedded -= jax.lax.stop_gradient(embedded.mean(axis=0, keepdims=True))
    near = jnp.square(embedded[:, None] - embedded[targets]).sum(axis=2)
    reach = jnp.where(targets >= 0, margin + near, -jnp.inf)
    pull = jnp.where(targets >= 0, near, 0).sum()
    return (1 - push) * pull + push * _hinge_sum(embedded, reach, classes)


def lmnn_solve(
    start: Components, args: tuple, ridge: Number, tolerance: Number, max_iterations: int = 1000
) -> Solution:
    """Minimise `lmnn_objective` plus `ridge` times the trace of M, by L-BFGS.

    The minimum lies on the hinges' kinks, where no gradient is zero. So the run has converged when
    two steps in a row each gain less than `tolerance` of the loss, and 16 probes along the kinks
    gain less than that on average.

    Args:
        start: The first linear map L, with one direction in each row.
        args: The arguments of `lmnn_objective` after `components`: `rows`, `classes`, `targets`
            and optionally `push` and `margin`.
        ridge: The weight of the trace of M = LᵀL.
        tolerance: The share of the loss that a step must gain.
        max_iterations: The most steps to take.

    Returns:
        A `Solution` whose `value` is L. Any rotation of L is as good, so its derivatives are NaN.

    Example:
        >>> import jax.numpy as jnp
        >>> from kljax.core import lmnn_solve
        >>> rows, classes = jnp.array([[0.0], [1], [3], [4]]), jnp.array([0, 0, 1, 1])
        >>> targets = jnp.array([[1], [0], [3], [2]])
        >>> solution = lmnn_solve(jnp.eye(1), (rows, classes, targets), ridge=0.0, tolerance=1e-5)
        >>> round(float(solution.value[0, 0] ** 2), 2)
        0.33
    """
    return run_solver(_HingeDescent(start, args, ridge, tolerance), max_iterations)


class _Descent(NamedTuple):
    point: Point
    memory: optax.OptState
    flat_steps: Array  # How many in a row have gained less than the tolerance.

    @classmethod
    def at(cls, point: Point) -> Self:
        return cls(point, LBFGS.init(point.parameters), jnp.int32(0))


class _HingeDescent(Solver):
    initial: Components
    args: tuple
    ridge: Number
    tolerance: Number

    def start(self) -> Progress:
        point = point_at(self._loss, self.initial)
        return _Descent.at(point), point.loss, point.status(converged_if(point.slope == 0))

    def step(self, state: _Descent) -> Progress:
        before = state.point
        uphill, memory = LBFGS.update(before.gradient, state.memory, before.parameters)
        # The pull is quadratic, so a full step can land exactly where a direction's weight is zero.
        # That is a saddle, which no gradient leads away from.
        point = weak_wolfe_point(self._loss, before, -0.99 * uphill)
        gain = before.loss - point.loss
        # One kink can cut one step short. But a step that found nothing would only be repeated.
        flat_steps = jnp.where(gain <= self.tolerance * point.loss, state.flat_steps + 1, 0)
        status = converged_if((flat_steps >= 2) | (gain == 0))
        return _Descent(point, memory, flat_steps), point.loss, point.status(status)

    def review(self, run: Solution) -> Solution:
        """L-BFGS also stops on a kink that still slopes. So look for a lower point nearby."""
        point = run.value.point
        lower = self._lowest_nearby(point)
        # Going on ends in more probes, so each of these must have gained as much as a step has to.
        gained = point.loss - lower.loss > PROBES * self.tolerance * lower.loss
        resume = gained & (run.status == Status.CONVERGED)
        return run._replace(
            value=_Descent.at(lower),
            status=jnp.where(resume, jnp.int32(Status.RUNNING), run.status),
            history=run.history.at[run.iterations].set(lower.loss),
        )

    def _lowest_nearby(self, point: Point) -> Point:
        """Probe along the shortest mix of the gradients so far, which follows a kink (Wolfe)."""
        size = jnp.linalg.norm(point.parameters)

        def probe(carry: tuple[Point, Components], length: Scalar) -> tuple[tuple, None]:
            best, mix = carry
            moved = point.parameters - length * size * mix / jnp.linalg.norm(mix)
            trial = point_at(self._loss, moved)
            apart = mix - trial.gradient
            share = jnp.nan_to_num(jnp.vdot(mix, apart) / jnp.vdot(apart, apart)).clip(0, 1)
            return (lower_of(best, trial), mix - share * apart), None

        lengths = jnp.asarray(np.geomspace(1e-4, 1e-1, PROBES), size.dtype)
        return jax.lax.scan(probe, (point, point.gradient), lengths)[0][0]

    def answer(self, state: _Descent) -> Components:
        return state.point.parameters

    def optimum(self, state: _Descent) -> tuple[Components, Scalar, Array]:
        return state.point.parameters, state.point.loss, jnp.array(False)

    def _loss(self, components: Components) -> Scalar:
        return lmnn_objective(components, *self.args) + self.ridge * jnp.square(components).sum()


@jax.custom_jvp
def _hinge_sum(embedded: Rows, reach: Float[Array, "n t"], classes: Array) -> Scalar:
    return _hinge_sum_and_gradients(embedded, reach, classes)[0]


@_hinge_sum.defjvp
def _(primals: tuple, tangents: tuple) -> tuple[Scalar, Scalar]:
    value, (by_embedded, by_reach) = _hinge_sum_and_gradients(*primals)
    return value, jnp.vdot(by_embedded, tangents[0]) + jnp.vdot(by_reach, tangents[1])


def _hinge_sum_and_gradients(embedded: Rows, reach: Array, classes: Array) -> tuple[Scalar, tuple]:
    """In blocks of anchors, so that no n × n array is ever kept.

    Once it is known which hinges are active, their sum is linear in the reaches and the distances.
    So counting the active ones gives both the sum and its gradients.
    """
    count = len(embedded)
    blocks = math.ceil(count / max(PAIRS_AT_ONCE // count, 16))
    size = math.ceil(count / blocks)
    norms = jnp.square(embedded).sum(axis=1, keepdims=True)
    # A row of `left` times a row of `right` is their squared distance.
    left = jnp.hstack([-2 * embedded, norms, jnp.ones_like(norms)])
    right = jnp.hstack([embedded, jnp.ones_like(norms), norms])

    def add_block(by_right: Array, block: tuple) -> tuple[Array, tuple]:
        anchors, limits, own_classes = block
        distances, is_other = anchors @ right.T, own_classes[:, None] != classes[None]
        active = [is_other & (distances < limit[:, None]) for limit in limits.T]
        weights = sum(hinges.astype(distances.dtype) for hinges in active)
        # XLA multiplies slowly if it may fold a transpose into the left side.
        columns = jax.lax.optimization_barrier(anchors.T)
        return by_right + columns @ weights, (weights @ right, _counts_by_row(active))

    parts = in_blocks(left, size), in_blocks(reach, size, -jnp.inf), in_blocks(classes, size)
    by_right, by_block = jax.lax.scan(add_block, jnp.zeros_like(right.T), parts)
    by_left, counts = (part.reshape(blocks * size, -1)[:count] for part in by_block)
    counts = counts.astype(reach.dtype)
    reached = (counts * jnp.where(counts > 0, reach, 0)).sum(axis=1)
    # The sum of the active distances is `left` times `by_left`, and the chain rule does the rest.
    by_norms = by_left[:, -2:-1] + by_right.T[:, -1:]
    by_embedded = 2 * by_left[:, :-2] - by_right.T[:, :-2] - 2 * by_norms * embedded
    return (reached - (left * by_left).sum(axis=1)).sum(), (by_embedded, counts)


def _counts_by_row(masks: list[Array]) -> Int[Array, "n masks"]:
    """One reduction for them all, since XLA would write out each mask for a separate sum."""
    counts = jax.lax.reduce(
        [mask.astype(jnp.int32) for mask in masks],
        [np.int32(0)] * len(masks),
        partial(jax.tree.map, jnp.add),
        dimensions=(1,),
    )
    return jnp.stack(counts, axis=1)
