"""Steps of any optax optimizer, with statuses for the ways that they fail."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from kljax.core.linalg import Scalar
from kljax.core.loop import Status

Loss = Callable[[Array], Scalar]
Optimizer: TypeAlias = optax.GradientTransformation


class Point(NamedTuple):
    """Where a descent stands."""

    parameters: Array
    memory: Any  # The optimizer's state.
    loss: Scalar
    gradient: Array

    @property
    def slope(self) -> Scalar:
        return jnp.linalg.norm(self.gradient)

    def status(self, otherwise: Array | Status) -> Array:
        return jnp.where(jnp.isfinite(self.gradient).all(), otherwise, Status.GRADIENT_NOT_FINITE)


def first_point(loss: Loss, parameters: Array, optimizer: Optimizer) -> Point:
    return Point(parameters, optimizer.init(parameters), *jax.value_and_grad(loss)(parameters))


def next_point(loss: Loss, point: Point, optimizer: Optimizer) -> tuple[Point, Array]:
    """One step, and whether its line search stalled. A stalled step goes nowhere."""
    updates, memory = optax.with_extra_args_support(optimizer).update(
        point.gradient,
        point.memory,
        point.parameters,
        value=point.loss,
        grad=point.gradient,
        value_fn=loss,
    )
    moved = optax.apply_updates(point.parameters, updates)
    if not all(optax.tree.get_all_with_path(memory, name) for name in ("value", "grad")):
        return Point(moved, memory, *jax.value_and_grad(loss)(moved)), jnp.array(False)
    # A line search has already evaluated the point that it chose.
    new = Point(moved, memory, *optax.value_and_grad_from_state(loss)(moved, state=memory))
    # Near a minimum, the gradient still shows progress that rounding hides in the loss.
    level = new.loss <= point.loss + 4 * jnp.finfo(new.loss.dtype).eps * jnp.abs(point.loss)
    stalled = (new.loss >= point.loss) & ~(level & (new.slope < point.slope / 1.1))
    return optax.tree.where(stalled, point, new), stalled
