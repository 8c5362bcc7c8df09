"""PRDC: probabilistic relative distance comparison (Zheng, Gong and Xiang, TPAMI 2013).

It works on absolute differences |x − z|, so it is not a Mahalanobis metric.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from kljax.core.linalg import Scalar, Vector, exact_jit
from kljax.core.solvers import Solution, Status, converged_if, iterate

Directions = Float[Array, "k d"]
Near = Float[Array, "pairs d"]  # |anchor − positive|
Far = Float[Array, "pairs negatives d"]  # |anchor − negative|
Margins = Float[Array, "pairs negatives"]

FIRST_STEP, SMALLEST_STEP, STEPS, SMALLEST_GAIN = 0.1, 1e-10, 100, 1e-3


@exact_jit
def prdc_distance(x: Vector, z: Vector, directions: Directions) -> Scalar:
    """‖W |x − z|‖², for one pair."""
    return jnp.square(directions @ jnp.abs(x - z)).sum()


@exact_jit
def prdc_margins(w: Vector, near: Near, far: Far, earlier: Margins) -> Margins:
    """By how much each positive is farther than each negative, once direction w is added."""
    return earlier + jnp.square(near @ w)[:, None] - jnp.square(far @ w)


@exact_jit
def prdc_objective(w: Vector, near: Near, far: Far, earlier: Margins) -> Scalar:
    """The mean of ln(1 + exp(margin)) over the triplets."""
    return jax.nn.softplus(prdc_margins(w, near, far, earlier)).mean()


@exact_jit
def prdc_direction(
    near: Near, far: Far, earlier: Margins, start: Vector, taken: Directions
) -> Solution:
    """The next direction, orthogonal to the orthonormal or zero rows of `taken`.

    Gradient steps halve until the loss falls, and double after a first success. A direction whose
    step shrinks to nothing has stalled, and is reported as collapsed.
    """

    def orthogonal(w: Vector) -> Vector:
        return w - (taken @ w) @ taken

    def step(state: tuple) -> tuple[tuple, Scalar, Array]:
        w, size = state
        loss, gradient = jax.value_and_grad(prdc_objective)(w, near, far, earlier)
        downhill = -orthogonal(gradient)
        # Along a line, the projections are all that the loss needs of the data.
        plane = jnp.stack([w, downhill], axis=1)
        near_line, far_line = near @ plane, far @ plane

        def loss_at(length: Scalar) -> Scalar:
            return prdc_objective(
                jnp.stack([jnp.ones_like(length), length]), near_line, far_line, earlier
            )

        length = jax.lax.while_loop(
            lambda length: ~(loss_at(length) < loss) & (length >= SMALLEST_STEP),
            lambda length: length / 2,
            size,
        )
        stalled = length < SMALLEST_STEP
        new_loss = jnp.where(stalled, loss, loss_at(length))
        status = jnp.where(
            stalled, Status.COLLAPSED, converged_if(loss - new_loss < SMALLEST_GAIN * loss)
        )
        moved = jnp.where(stalled, w, w + length * downhill)
        return (moved, jnp.where(length == size, 2 * size, length)), new_loss, status

    w = orthogonal(start)
    run = iterate(
        step, (w, jnp.asarray(FIRST_STEP, w.dtype)), prdc_objective(w, near, far, earlier), STEPS
    )
    return run._replace(value=run.value[0])
