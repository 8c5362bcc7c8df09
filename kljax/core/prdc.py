"""PRDC: probabilistic relative distance comparison (Zheng, Gong and Xiang, TPAMI 2013).

It works on absolute differences |x − z|, so it is not a Mahalanobis metric.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from kljax.core.linalg import Scalar, Vector, exact, exact_jit
from kljax.core.loop import Progress, Solution, Solver, Status, run_by_steps

Directions = Float[Array, "k d"]
Near = Float[Array, "pairs d"]  # |anchor − positive|
Far = Float[Array, "pairs negatives d"]  # |anchor − negative|
Margins = Float[Array, "pairs negatives"]

FIRST_STEP, SMALLEST_STEP, STEPS, SMALLEST_GAIN = 0.1, 1e-10, 100, 1e-3


@exact_jit
def prdc_distance(x: Vector, z: Vector, directions: Directions) -> Scalar:
    """PRDC's distance for one pair, ‖W |x − z|‖², where |x − z| is taken feature by feature.

    Args:
        x, z: the two samples, (d,).
        directions: W, with a direction in each row, (k, d).

    Example:
        >>> import jax.numpy as jnp
        >>> from kljax import core
        >>> float(core.prdc_distance(jnp.array([1.0, -2.0]), jnp.zeros(2), jnp.ones((1, 2))))
        9.0
    """
    return _weighted_length(x - z, directions)


@jax.custom_jvp
def _weighted_length(difference: Vector, directions: Directions) -> Scalar:
    return jnp.square(directions @ jnp.abs(difference)).sum()


@_weighted_length.defjvp
@exact
def _(primals: tuple, tangents: tuple) -> tuple:
    def at_ties(difference: Vector, directions: Directions) -> Scalar:
        """Where two features tie, the cross terms are flat, and the square keeps its curvature."""
        tied = jnp.square(directions).sum(axis=0) @ jnp.where(difference == 0, difference**2, 0)
        return jnp.square(directions @ (jnp.sign(difference) * difference)).sum() + tied

    return jax.jvp(at_ties, primals, tangents)


@exact_jit
def prdc_margins(w: Vector, near: Near, far: Far, earlier: Margins) -> Margins:
    """Each triplet's distance to its positive minus that to its negative, with direction w added.

    A triplet is an anchor, a sample of its class (the positive) and a sample of another class (the
    negative). Its margin is below zero if it is ranked correctly.

    Args:
        w: the new direction, (d,).
        near: |anchor − positive|, (pairs, d).
        far: |anchor − negative|, (pairs, negatives, d).
        earlier: the margins under the earlier directions, or zeros, (pairs, negatives).

    Returns:
        The margins, (pairs, negatives).

    Example:
        >>> import jax.numpy as jnp
        >>> from kljax import core
        >>> near, far = jnp.array([[1.0]]), jnp.array([[[2.0]]])
        >>> core.prdc_margins(jnp.ones(1), near, far, earlier=jnp.zeros((1, 1))).tolist()
        [[-3.0]]
    """
    return earlier + jnp.square(near @ w)[:, None] - jnp.square(far @ w)


@exact_jit
def prdc_objective(w: Vector, near: Near, far: Far, earlier: Margins) -> Scalar:
    """PRDC's loss for a new direction w: the mean of ln(1 + exp(margin)) over the triplets.

    Args:
        w: the new direction, (d,).
        near: |anchor − positive|, (pairs, d).
        far: |anchor − negative|, (pairs, negatives, d).
        earlier: `prdc_margins` under the earlier directions, or zeros, (pairs, negatives).

    Example:
        >>> import jax.numpy as jnp
        >>> from kljax import core
        >>> near, far = jnp.array([[1.0]]), jnp.array([[[2.0]]])
        >>> round(float(core.prdc_objective(jnp.ones(1), near, far, jnp.zeros((1, 1)))), 3)
        0.049
    """
    return jax.nn.softplus(prdc_margins(w, near, far, earlier)).mean()


@exact_jit
def prdc_direction(
    near: Near, far: Far, earlier: Margins, start: Vector, taken: Directions
) -> Solution:
    """Find PRDC's next direction by gradient descent on `prdc_objective`.

    A step is halved until the loss falls, and doubled after it succeeds at the first try. PRDC
    stops early by design, once a step gains a thousandth of the loss or less. So the status is
    usually `STALLED`, and the derivatives are those of the steps that were taken.

    Args:
        near: |anchor − positive|, (pairs, d).
        far: |anchor − negative|, (pairs, negatives, d).
        earlier: `prdc_margins` under the earlier directions, or zeros, (pairs, negatives).
        start: the direction to start from, (d,).
        taken: the earlier directions as orthonormal rows, (k, d). The new one is orthogonal to
            them. Rows of zeros are ignored.

    Returns:
        A `Solution` whose `value` is the direction, (d,).

    Example:
        >>> import jax.numpy as jnp
        >>> from kljax import core
        >>> near, far, zero = jnp.array([[1.0]]), jnp.array([[[2.0]]]), jnp.zeros((1, 1))
        >>> run = core.prdc_direction(near, far, earlier=zero, start=jnp.ones(1), taken=zero)
        >>> bool(run.history[run.iterations] < run.history[0])
        True
    """
    return run_by_steps(_HalvingSteps(near, far, earlier, start, taken), STEPS)


class _HalvingSteps(Solver):
    """The state is the direction, and the next step's length."""

    near: Near
    far: Far
    earlier: Margins
    initial: Vector
    taken: Directions

    def start(self) -> Progress:
        w = self._orthogonal(self.initial)
        loss = prdc_objective(w, self.near, self.far, self.earlier)
        return (w, jnp.asarray(FIRST_STEP, w.dtype)), loss, jnp.array(Status.RUNNING)

    def step(self, state: tuple) -> Progress:
        w, size = state
        loss, gradient = jax.value_and_grad(prdc_objective)(w, self.near, self.far, self.earlier)
        downhill = -self._orthogonal(gradient)
        # Along a line, the projections are all that the loss needs of the data.
        plane = jnp.stack([w, downhill], axis=1)
        line = self.near @ plane, self.far @ plane, self.earlier

        def loss_at(length: Scalar) -> Scalar:
            return prdc_objective(jnp.stack([jnp.ones_like(length), length]), *line)

        length = jax.lax.while_loop(
            lambda length: ~(loss_at(length) < loss) & (length >= SMALLEST_STEP),
            lambda length: length / 2,
            size,
        )
        stuck = length < SMALLEST_STEP
        new_loss = jnp.where(stuck, loss, loss_at(length))
        status = jnp.select(
            [~jnp.isfinite(gradient).all(), loss - new_loss <= SMALLEST_GAIN * loss],
            [Status.GRADIENT_NOT_FINITE, Status.STALLED],
            Status.RUNNING,
        )
        moved = jnp.where(stuck, w, w + length * downhill)
        return (moved, jnp.where(length == size, 2 * size, length)), new_loss, status

    def answer(self, state: tuple) -> Vector:
        return state[0]

    def _orthogonal(self, w: Vector) -> Vector:
        return w - (self.taken @ w) @ self.taken
