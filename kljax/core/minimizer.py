"""Minimise any objective over positive definite matrices, by optax."""

from collections.abc import Callable
from dataclasses import field
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.lax import stop_gradient
from jax.scipy.linalg import solve_triangular
from jax.scipy.sparse.linalg import cg
from jaxtyping import Array

from kljax.core.derivatives import Map, as_root, conjugate_gradients, generic_like
from kljax.core.descent import Optimizer, Point, first_point, next_point
from kljax.core.linalg import Matrix, Number, Scalar, identity_like, symmetric
from kljax.core.loop import (
    Progress,
    Solution,
    Solver,
    Status,
    converged_if,
    has_levelled,
    run_solver,
)

Objective = Callable[..., Scalar]

NEWTON_PRODUCTS = 200


def minimize(
    objective: Objective,
    start: Matrix,
    optimizer: Optimizer | str = "lbfgs",
    *,
    args: tuple = (),
    step: Number = 1e-2,
    tolerance: Number | None = None,
    max_iterations: int = 10_000,
) -> Solution:
    """Minimise any objective over positive definite matrices.

    The optimizer moves a triangular T with a positive diagonal, from the identity, in (LT)(LT)ᵀ,
    where LLᵀ = `start`. It stops when the gradient is `tolerance` times its first size. That is
    convergence only if Newton's method would then change the matrix by less than the share
    √`tolerance`. Otherwise it starts afresh, from Newton's point if that is lower.

    Args:
        objective: A JAX function, called as `objective(matrix, *args)`, that returns a scalar.
        start: The positive definite matrix to start from.
        optimizer: "lbfgs", "adam", "sgd", or any optax optimizer.
        args: The objective's other arguments.
        step: The learning rate of "adam" and "sgd".
        tolerance: The share of its first size that the gradient must fall to. The default is the
            square root of the dtype's epsilon.
        max_iterations: The most steps to take.

    Returns:
        A `Solution` whose `value` is the matrix. If it has converged, it has the derivatives of the
        minimiser, by the implicit function theorem.

    Example:
        >>> import jax.numpy as jnp
        >>> from kljax.core import Status, minimize, precision_objective
        >>> problem = (jnp.eye(2), jnp.eye(2), 1.0, 1.0)
        >>> solution = minimize(precision_objective, jnp.eye(2), args=problem)
        >>> Status(solution.status).name, round(float(solution.value[0, 0]), 2)
        ('CONVERGED', 2.0)
    """
    return run_solver(
        _Minimizer(objective, optimizer, start, args, step, tolerance), max_iterations
    )


class _Round(NamedTuple):
    """One descent, in coordinates that are centred where it began."""

    base: Matrix  # L
    point: Point
    first_loss: Scalar
    first_slope: Scalar
    flat: Scalar  # The slope at which it ends.
    way_left: Scalar  # When the round before it ended.

    @property
    def factor(self) -> Matrix:
        return self.base @ _triangle(self.point.parameters)


class _Minimizer(Solver):
    objective: Objective = field(metadata={"static": True})
    method: Optimizer | str = field(metadata={"static": True})
    initial: Matrix
    args: tuple
    rate: Number
    given_tolerance: Number | None

    def start(self) -> Progress:
        state = self._round_from(jnp.linalg.cholesky(self.initial))
        return state, state.point.loss, state.point.status(_flat_status(state))

    def step(self, state: _Round) -> Progress:
        point, stalled = next_point(partial(self._loss, state.base), state.point, self.optimizer)
        steepening = (point.loss < state.point.loss) & (point.slope > state.first_slope)
        state = state._replace(point=point)
        collapsed = jax.lax.cond(steepening, self._has_vanished, lambda _: False, state)
        status = jnp.where(stalled, Status.STALLED, _flat_status(state))
        return state, point.loss, point.status(jnp.where(collapsed, Status.COLLAPSED, status))

    def review(self, run: Solution) -> Solution:
        newton = self._newton_step(run.value.factor)
        bound = jnp.maximum(self.tolerance, self.epsilon**0.5) ** 0.5
        return jax.lax.cond(
            has_levelled(run) & (jnp.abs(newton).max() <= bound),
            lambda: run._replace(status=jnp.int32(Status.CONVERGED)),
            lambda: self._restart_or_give_up(run, newton),
        )

    def _restart_or_give_up(self, run: Solution, newton: Matrix) -> Solution:
        """For a run that stopped away from a minimum."""
        state, point = run.value, run.value.point
        levelled, way_left = has_levelled(run), jnp.abs(newton).max()
        # A collapse can outrun the test in `step`, by overflowing.
        outran = (point.slope > state.first_slope) & self._has_shrunk_to(0.1, state) & ~levelled
        vanished = self._has_vanished(state)
        # But a long step can also overshoot towards a singular matrix that the objective repels.
        widened, repelled = self._widened(state)
        overshot = vanished & repelled
        base = jnp.where(overshot, widened, self._after_newton(state, newton))
        restart = self._round_from(base, way_left)
        # Near the minimum, Newton's step still shows progress that rounding hides in the loss.
        gained = (restart.point.loss < state.first_loss) | (way_left < state.way_left / 2)
        verdicts = {
            Status.COLLAPSED: (point.loss < run.history[0]) & (vanished | outran) & ~overshot,
            Status.RUNNING: (levelled | overshot) & gained,
            Status.STALLED: levelled | overshot,
        }
        status = jnp.select([*verdicts.values()], [*verdicts], run.status).astype(jnp.int32)
        return run._replace(
            value=optax.tree.where(status == Status.RUNNING, restart, state), status=status
        )

    def answer(self, state: _Round) -> Matrix:
        matrix = state.factor @ state.factor.T
        return jnp.where(jnp.isfinite(matrix).all(), matrix, self.initial)

    def optimum(self, state: _Round) -> tuple[Matrix, Scalar, Array]:
        factor, zero = state.factor, jnp.zeros_like(state.base)
        gradient = self._relative_gradient(factor)
        matrix = _changed(factor, as_root(gradient, zero, conjugate_gradients))
        # Only an isolated minimiser has derivatives, and only there can the Hessian be inverted.
        probe = conjugate_gradients(jax.linearize(gradient, zero)[1], symmetric(generic_like(zero)))
        return matrix, self.objective(matrix, *self.args), jnp.isfinite(stop_gradient(probe)).all()

    @property
    def optimizer(self) -> Optimizer:
        if not isinstance(self.method, str):
            return self.method
        if self.method == "lbfgs":
            return optax.lbfgs()
        return {"adam": optax.adam, "sgd": optax.sgd}[self.method](self.rate)

    @property
    def epsilon(self) -> float:
        return float(jnp.finfo(self.initial.dtype).eps)

    @property
    def tolerance(self) -> Number:
        return self.epsilon**0.5 if self.given_tolerance is None else self.given_tolerance

    def _loss(self, base: Matrix, free: Matrix) -> Scalar:
        factor = base @ _triangle(free)
        return self.objective(factor @ factor.T, *self.args)

    def _round_from(self, base: Matrix, way_left: Number = jnp.inf) -> _Round:
        loss = partial(self._loss, base)
        point = first_point(loss, jnp.zeros_like(base), self.optimizer)
        # A warm start's gradient is only rounding, whose size shows in the gradient nearby.
        nearby = jnp.linalg.norm(jax.grad(loss)(identity_like(base) / 64) - point.gradient)
        rounding = 64**2 * self.epsilon * jnp.where(jnp.isfinite(nearby), nearby, 0)
        flat = self.tolerance * point.slope + rounding
        return _Round(base, point, point.loss, point.slope, flat, jnp.asarray(way_left, base.dtype))

    def _relative_gradient(self, factor: Matrix) -> Map:
        """The gradient in X, at the matrix F (I + X) Fᵀ."""
        return jax.grad(lambda change: self.objective(_changed(factor, change), *self.args))

    def _newton_step(self, factor: Matrix) -> Matrix:
        """As a relative change. It measures the way left, whatever the objective's scale."""
        gradient, hessian = jax.linearize(self._relative_gradient(factor), jnp.zeros_like(factor))
        size = jnp.abs(gradient).max()
        step = cg(lambda x: hessian(x) / size, -gradient / size, tol=1e-6, maxiter=NEWTON_PRODUCTS)
        return jnp.where(size == 0, 0, step[0])

    def _after_newton(self, state: _Round, newton: Matrix) -> Matrix:
        """The factor after a damped Newton step, if the gradient and the loss both approve."""
        zero = jnp.zeros_like(newton)
        damped = newton / jnp.maximum(1, 2 * jnp.linalg.norm(newton))
        moved = state.factor @ jnp.linalg.cholesky(identity_like(newton) + damped)
        downhill = jnp.vdot(self._relative_gradient(state.factor)(zero), newton) < 0
        level = state.point.loss + 16 * self.epsilon * jnp.abs(state.point.loss)
        return jnp.where(downhill & (self._loss(moved, zero) <= level), moved, state.factor)

    def _widened(self, state: _Round) -> tuple[Matrix, Array]:
        """A factor that is nowhere far below the start, and whether the objective there would
        widen each direction that had vanished."""
        start = jnp.linalg.cholesky(self.initial)
        axes, lengths, _ = jnp.linalg.svd(solve_triangular(start, state.factor, lower=True))
        factor = start @ axes * jnp.maximum(lengths, self.epsilon**0.125)[None]
        slopes = jnp.diagonal(self._relative_gradient(factor)(jnp.zeros_like(factor)))
        repelled = jnp.all(slopes < 0, where=lengths <= 2 * lengths[-1])
        return jnp.linalg.cholesky(factor @ factor.T), repelled

    def _has_vanished(self, state: _Round) -> Array:
        return self._has_shrunk_to(self.epsilon**0.75, state)

    def _has_shrunk_to(self, share: float, state: _Round) -> Array:
        """Whether the matrix is about this share of the start, or less, in some direction."""
        growth = solve_triangular(state.factor, jnp.linalg.cholesky(self.initial), lower=True)
        return jnp.square(growth).sum(axis=0).max() * share > 1


def _flat_status(state: _Round) -> Array:
    return converged_if(state.point.slope <= state.flat)


def _triangle(free: Matrix) -> Matrix:
    return jnp.tril(free, -1) + jnp.diag(jnp.exp(jnp.diagonal(free)))


def _changed(factor: Matrix, change: Matrix) -> Matrix:
    return symmetric(factor @ (identity_like(factor) + symmetric(change)) @ factor.T)
