"""LMNN: large margin nearest neighbours (Weinberger and Saul, JMLR 2009)."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from kljax.core.descent import Optimizer, Point, first_point, next_point
from kljax.core.linalg import Number, Rows, Scalar, exact_jit
from kljax.core.loop import (
    Progress,
    Solution,
    Solver,
    Status,
    converged_if,
    has_levelled,
    run_solver,
)

Components = Float[Array, "k d"]

PAIRS_AT_ONCE = 2**17


@exact_jit
def lmnn_objective(
    components: Components,
    rows: Rows,
    classes: Int[Array, " n"],
    targets: Int[Array, "n t"],
    push: Number = 0.5,
    margin: Number = 1.0,
) -> Scalar:
    """(1 − push) Σ d(i, j) + push Σ max(0, margin + d(i, j) − d(i, l)), with d squared.

    j runs over row i's `targets`, where −1 stands for none, and l over the rows of other classes.

    >>> rows, classes = jnp.array([[0.0], [3], [5], [8]]), jnp.array([0, 0, 1, 1])
    >>> float(lmnn_objective(jnp.eye(1), rows, classes, jnp.array([[1], [0], [3], [2]]), push=1.0))
    12.0
    """
    embedded = rows @ components.T
    embedded -= embedded.mean(axis=0, keepdims=True)
    near = jnp.square(embedded[:, None] - embedded[targets]).sum(axis=2)
    reach = jnp.where(targets >= 0, margin + near, -jnp.inf)
    pull = jnp.where(targets >= 0, near, 0).sum()
    return (1 - push) * pull + push * _hinge_sum(embedded, reach, classes)


def lmnn_solve(
    start: Components, args: tuple, ridge: Number, tolerance: Number, max_iterations: int = 1000
) -> Solution:
    """Minimise `lmnn_objective(components, *args)` plus `ridge` times the trace of M, by L-BFGS.

    The minimum lies on the hinges' kinks, where no gradient is zero. So it has converged when
    neither a step nor a search along the kinks gains `tolerance` of the loss. Any rotation of the
    answer is as good, so its derivatives are NaN.
    """
    return run_solver(_HingeDescent(start, args, ridge, tolerance), max_iterations)


class _HingeDescent(Solver):
    initial: Components
    args: tuple
    ridge: Number
    tolerance: Number

    def start(self) -> Progress:
        point = first_point(self._loss, self.initial, _short_lbfgs())
        return point, point.loss, point.status(converged_if(point.slope == 0))

    def step(self, state: Point) -> Progress:
        point, stalled = next_point(self._loss, state, _short_lbfgs())
        flat = converged_if(state.loss - point.loss <= self.tolerance * point.loss)
        return point, point.loss, point.status(jnp.where(stalled, Status.STALLED, flat))

    def review(self, run: Solution) -> Solution:
        """L-BFGS also stops on a kink that still slopes. If so, go on from a lower point."""
        point = run.value
        levelled = has_levelled(run)
        lower = self._lowest_nearby(point)
        resume = levelled & (point.loss - lower.loss > self.tolerance * lower.loss)
        status = jnp.select([resume, levelled], [Status.RUNNING, Status.CONVERGED], run.status)
        return run._replace(
            value=optax.tree.where(resume, lower, point), status=status.astype(jnp.int32)
        )

    def _lowest_nearby(self, point: Point) -> Point:
        """Probe along the shortest mix of the gradients so far, which follows a kink (Wolfe)."""
        size = jnp.linalg.norm(point.parameters)

        def probe(carry: tuple[Point, Components], length: Scalar) -> tuple[tuple, None]:
            best, mix = carry
            moved = point.parameters - length * size * mix / jnp.linalg.norm(mix)
            trial = first_point(self._loss, moved, _short_lbfgs())
            apart = mix - trial.gradient
            share = jnp.nan_to_num(jnp.vdot(mix, apart) / jnp.vdot(apart, apart)).clip(0, 1)
            return (
                optax.tree.where(trial.loss < best.loss, trial, best),
                mix - share * apart,
            ), None

        lengths = jnp.geomspace(1e-4, 1e-1, 16, dtype=size.dtype)
        return jax.lax.scan(probe, (point, point.gradient), lengths)[0][0]

    def answer(self, state: Point) -> Components:
        return state.parameters

    def optimum(self, state: Point) -> tuple[Components, Scalar, Array]:
        return state.parameters, state.loss, jnp.array(False)

    def _loss(self, components: Components) -> Scalar:
        return lmnn_objective(components, *self.args) + self.ridge * jnp.square(components).sum()


def _short_lbfgs() -> Optimizer:
    """L-BFGS with steps a little short.

    The pull is quadratic, so a full step can land exactly where a direction's weight is zero.
    That is a saddle, which no gradient leads away from.
    """
    search = optax.scale_by_zoom_linesearch(20, initial_guess_strategy="one")
    return optax.chain(optax.scale_by_lbfgs(), optax.scale(-0.99), search)


def _hinges(
    anchors: Rows, reach: Array, classes: Array, everyone: Rows, all_classes: Array
) -> Scalar:
    """The hinges of some anchors against every row of another class."""
    norms = jnp.square(anchors).sum(axis=1)[:, None] + jnp.square(everyone).sum(axis=1)[None]
    distances = jnp.where(
        classes[:, None] == all_classes[None], jnp.inf, norms - 2 * anchors @ everyone.T
    )
    return jnp.sum(sum(jax.nn.relu(limit[:, None] - distances) for limit in reach.T))


@jax.custom_jvp
def _hinge_sum(embedded: Rows, reach: Float[Array, "n t"], classes: Array) -> Scalar:
    return _hinge_sum_and_gradients(embedded, reach, classes)[0]


@_hinge_sum.defjvp
def _(primals: tuple, tangents: tuple) -> tuple[Scalar, Scalar]:
    value, (by_embedded, by_reach) = _hinge_sum_and_gradients(*primals)
    return value, jnp.vdot(by_embedded, tangents[0]) + jnp.vdot(by_reach, tangents[1])


def _hinge_sum_and_gradients(embedded: Rows, reach: Array, classes: Array) -> tuple[Scalar, tuple]:
    """Autodiff inside each block of anchors, so that no n × n array is ever kept for it."""
    count = len(embedded)
    size = min(max(PAIRS_AT_ONCE // count, 16), count)
    indices = jnp.arange(-(-count // size) * size).reshape(-1, size)

    def add_block(totals: tuple, block: Array) -> tuple[tuple, tuple]:
        limits = jnp.where(block[:, None] < count, reach[block], -jnp.inf)
        value, (by_anchor, by_reach, by_everyone) = jax.value_and_grad(_hinges, (0, 1, 3))(
            embedded[block], limits, classes[block], embedded, classes
        )
        return (totals[0] + value, totals[1] + by_everyone), (by_anchor, by_reach)

    zeros = (jnp.zeros((), embedded.dtype), jnp.zeros_like(embedded))
    (value, by_everyone), by_block = jax.lax.scan(add_block, zeros, indices)
    by_anchor, by_reach = (part.reshape(indices.size, -1)[:count] for part in by_block)
    return value, (by_anchor + by_everyone, by_reach)
