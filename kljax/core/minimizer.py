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
from kljax.core.loop import Progress, Solution, Solver, Status, choose, converged_if, solve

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
    """Minimise `objective(matrix, *args)` over positive definite matrices, from `start`.

    `optimizer` is any optax optimizer, or "lbfgs", or "adam" or "sgd" with the learning rate
    `step`. It moves a triangular T with a positive diagonal, from the identity, in
    (LT)(LT)ᵀ, where LLᵀ = `start`, for at most `max_iterations` steps.

    It stops when the gradient is `tolerance` times its first size, by default the square root of
    the dtype's epsilon. That is convergence only if Newton's method would then change the matrix
    by less than the share √`tolerance`. Otherwise it starts afresh from there.

    A converged `value` has the derivatives of the minimiser, by the implicit function theorem.

    >>> from kljax.core import precision_objective
    >>> problem = (jnp.eye(2), jnp.eye(2), 1.0, 1.0)
    >>> solution = minimize(precision_objective, jnp.eye(2), args=problem)
    >>> Status(solution.status).name, round(float(solution.value[0, 0]), 2)
    ('CONVERGED', 2.0)
    """
    return solve(_Minimizer(objective, optimizer, start, args, step, tolerance), max_iterations)


class _Round(NamedTuple):
    """One descent, in coordinates that are centred where it began."""

    base: Matrix  # L
    point: Point
    first_loss: Scalar
    first_slope: Scalar
    flat: Scalar  # The slope at which it ends.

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
        state, point = run.value, run.value.point
        levelled = (run.status == Status.CONVERGED) | (run.status == Status.STALLED)
        gained = point.loss < state.first_loss
        # A collapse can outrun the test in `step`, by overflowing.
        outran = (point.slope > state.first_slope) & self._has_shrunk_to(0.1, state) & ~levelled
        status = jnp.select(
            [
                levelled & self._is_stationary(state.factor),
                (point.loss < run.history[0]) & (self._has_vanished(state) | outran),
                levelled & gained,
                levelled,
            ],
            [Status.CONVERGED, Status.COLLAPSED, Status.RUNNING, Status.STALLED],
            run.status,
        ).astype(jnp.int32)
        state = choose(status == Status.RUNNING, self._round_from(state.factor), state)
        return run._replace(value=state, status=status)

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

    def _round_from(self, base: Matrix) -> _Round:
        loss = partial(self._loss, base)
        point = first_point(loss, jnp.zeros_like(base), self.optimizer)
        # A warm start's gradient is only rounding, whose size shows in the gradient nearby.
        nearby = jnp.linalg.norm(jax.grad(loss)(identity_like(base) / 64) - point.gradient)
        rounding = 64**2 * self.epsilon * jnp.where(jnp.isfinite(nearby), nearby, 0)
        return _Round(base, point, point.loss, point.slope, self.tolerance * point.slope + rounding)

    def _relative_gradient(self, factor: Matrix) -> Map:
        """The gradient in X, at the matrix F (I + X) Fᵀ."""
        return jax.grad(lambda change: self.objective(_changed(factor, change), *self.args))

    def _is_stationary(self, factor: Matrix) -> Array:
        """Newton's step measures the way left to go, whatever the objective's scale or offset."""
        gradient, hessian = jax.linearize(self._relative_gradient(factor), jnp.zeros_like(factor))
        size = jnp.abs(gradient).max()
        newton = cg(lambda x: hessian(x) / size, gradient / size, tol=1e-4, maxiter=NEWTON_PRODUCTS)
        bound = jnp.maximum(self.tolerance, self.epsilon**0.5) ** 0.5
        return (size == 0) | (jnp.abs(newton[0]).max() <= bound)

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
