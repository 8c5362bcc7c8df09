"""One loop and one result for every iterative solver."""

from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import optax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, Int

from kljax.core.chen import paper_update, precision_objective
from kljax.core.linalg import Matrix, Number, Scalar, exact_jit, identity_like

Objective = Callable[..., Scalar]
Optimizer: TypeAlias = optax.GradientTransformation


class Status(IntEnum):
    """Why a solver stopped."""

    RUNNING = 0
    CONVERGED = 1
    MAX_ITERATIONS = 2
    COLLAPSED = 3  # The objective kept falling as the matrix became singular, as eq. 17's does.
    DIVERGED = 4  # A step gave a matrix that is not finite or not positive definite.


class Solution(NamedTuple):
    """What a solver returns.

    `value` is the last usable iterate, and `status` compares equal to a `Status`. `history[t]`
    is the objective after t steps, and NaN from `iterations + 1` on.
    """

    value: Any
    status: Int[Array, ""]
    iterations: Int[Array, ""]
    history: Float[Array, " steps"]


def iterate(
    step: Callable[[Any], tuple[Any, Scalar, Array]],
    state: Any,
    objective: Scalar,
    max_iterations: int,
) -> Solution:
    """Repeat `step(state) -> (state, objective, status)` until the status is not `RUNNING`.

    A step whose objective is not finite is undone, and ends the run.
    """

    def unfinished(run: Solution) -> Array:
        return (run.status == Status.RUNNING) & (run.iterations < max_iterations)

    def advance(run: Solution) -> Solution:
        state, objective, status = step(run.value)
        usable = jnp.isfinite(objective)
        failure = jnp.where(objective == -jnp.inf, Status.COLLAPSED, Status.DIVERGED)
        return Solution(
            optax.tree.where(usable, state, run.value),
            jnp.where(usable, status, failure).astype(jnp.int32),
            run.iterations + usable.astype(jnp.int32),
            run.history.at[run.iterations + 1].set(jnp.where(usable, objective, jnp.nan)),
        )

    history = jnp.full(max_iterations + 1, jnp.nan, objective.dtype).at[0].set(objective)
    start = Solution(state, jnp.int32(Status.RUNNING), jnp.int32(0), history)
    run = jax.lax.while_loop(unfinished, advance, start)
    exhausted = run.status == Status.RUNNING
    return run._replace(status=jnp.where(exhausted, jnp.int32(Status.MAX_ITERATIONS), run.status))


def converged_if(condition: Array) -> Array:
    return jnp.where(condition, Status.CONVERGED, Status.RUNNING)


@partial(exact_jit, static_argnames="max_iterations")
def paper_solve(
    between: Matrix,
    m0: Matrix,
    lam: Number,
    gamma: Number,
    s: Number | Matrix,
    delta: Number,
    max_iterations: int = 10_000,
) -> Solution:
    """Chen §4.5: repeat eq. 23 from M₀ until a step is no longer than δ in Frobenius norm."""

    def step(m: Matrix) -> tuple[Matrix, Scalar, Array]:
        new = paper_update(m, between, m0, lam, gamma, s)
        objective = precision_objective(new, between, m0, lam, gamma)
        return new, objective, converged_if(jnp.linalg.norm(new - m) <= delta)

    return iterate(step, m0, precision_objective(m0, between, m0, lam, gamma), max_iterations)


def descend(
    loss: Callable[[Any], Scalar],
    start: Any,
    optimizer: Optimizer,
    judge: Callable[[Any, Any, Scalar, Scalar], Array],
    max_iterations: int,
) -> Solution:
    """Run an optax optimizer. `judge(parameters, gradient, old loss, loss)` gives the status.

    A line search that finds no lower loss has converged as far as rounding lets it.
    """
    optimizer = optax.with_extra_args_support(optimizer)
    initial = optimizer.init(start)
    # A line search has already evaluated the point that it chose.
    searches = all(optax.tree.get_all_with_path(initial, name) for name in ("value", "grad"))

    def step(state: tuple) -> tuple[tuple, Scalar, Array]:
        parameters, memory, value, gradient = state
        updates, memory = optimizer.update(
            gradient, memory, parameters, value=value, grad=gradient, value_fn=loss
        )
        parameters = optax.apply_updates(parameters, updates)
        if searches:
            new_value, gradient = optax.value_and_grad_from_state(loss)(parameters, state=memory)
        else:
            new_value, gradient = jax.value_and_grad(loss)(parameters)
        status = judge(parameters, gradient, value, new_value)
        if searches:
            status = jnp.where(status == Status.RUNNING, converged_if(new_value >= value), status)
        return (parameters, memory, new_value, gradient), new_value, status

    value, gradient = jax.value_and_grad(loss)(start)
    run = iterate(step, (start, initial, value, gradient), value, max_iterations)
    return run._replace(value=run.value[0])


def descend_until_flat(
    loss: Callable[[Any], Scalar], start: Any, tolerance: Number, max_iterations: int
) -> Solution:
    """L-BFGS until a step gains less than `tolerance` of the loss. For losses with kinks."""

    def judge(parameters: Any, gradient: Any, before: Scalar, after: Scalar) -> Array:
        return converged_if(before - after <= tolerance * after)

    return descend(loss, start, optax.lbfgs(), judge, max_iterations)


@partial(exact_jit, static_argnames=("objective", "optimizer", "max_iterations"))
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
    """Minimise `objective(matrix, *args)` over positive definite matrices.

    `optimizer` is any optax optimizer, or "lbfgs", or "adam" or "sgd" with the learning rate
    `step`. It moves a triangular T with a positive diagonal, from the identity, in
    (LT)(LT)ᵀ, where LLᵀ = `start`. The run has converged when the gradient is `tolerance`
    times its first size, by default the square root of the dtype's epsilon.

    >>> problem = (jnp.eye(2), jnp.eye(2), 1.0, 1.0)
    >>> solution = minimize(precision_objective, jnp.eye(2), args=problem)
    >>> Status(solution.status).name, round(float(solution.value[0, 0]), 2)
    ('CONVERGED', 2.0)
    """
    epsilon = float(jnp.finfo(start.dtype).eps)
    tolerance = epsilon**0.5 if tolerance is None else tolerance
    base = jnp.linalg.cholesky(start)

    def triangle(free: Matrix) -> Matrix:
        return jnp.tril(free, -1) + jnp.diag(jnp.exp(jnp.diagonal(free)))

    def matrix(free: Matrix) -> Matrix:
        factor = base @ triangle(free)
        return factor @ factor.T

    def loss(free: Matrix) -> Scalar:
        return objective(matrix(free), *args)

    def shrunk_to(share: float, free: Matrix) -> Array:
        """Whether the matrix is about this share of the start, or less, in some direction."""
        inverse = solve_triangular(triangle(free), identity_like(free), lower=True)
        return jnp.square(inverse).sum(axis=0).max() * share > 1

    origin = jnp.zeros_like(start)
    first_value, first_gradient = jax.value_and_grad(loss)(origin)
    first_size = jnp.linalg.norm(first_gradient)

    def judge(free: Matrix, gradient: Matrix, before: Scalar, after: Scalar) -> Array:
        size = jnp.linalg.norm(gradient)
        collapsing = jax.lax.cond(
            (after < before) & (size > first_size),
            partial(shrunk_to, epsilon**0.75),
            lambda _: False,
            free,
        )
        settled = size <= tolerance * first_size + epsilon * jnp.abs(first_value)
        return jnp.where(collapsing, Status.COLLAPSED, converged_if(settled))

    run = descend(loss, origin, named_optimizer(optimizer, step), judge, max_iterations)
    # A collapse can outrun the test above: it overflows, or stalls the line search, in one step.
    outran = (
        (run.status != Status.MAX_ITERATIONS)
        & (run.history[run.iterations] < first_value)
        & (jnp.linalg.norm(jax.grad(loss)(run.value)) > first_size)
        & shrunk_to(0.1, run.value)
    )
    status = jnp.where(outran, jnp.int32(Status.COLLAPSED), run.status)
    return run._replace(value=matrix(run.value), status=status)


def named_optimizer(optimizer: Optimizer | str, step: Number) -> Optimizer:
    if not isinstance(optimizer, str):
        return optimizer
    if optimizer == "lbfgs":
        return optax.lbfgs()
    return {"adam": optax.adam, "sgd": optax.sgd}[optimizer](step)
