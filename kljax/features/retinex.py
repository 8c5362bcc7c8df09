"""The multiscale Retinex that LOMO applies before its colour histograms.

Liao's package ships this step only as a binary. The formula was fitted to that binary's
inputs and outputs.
"""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

SIGMAS = (5.0, 20.0)
OFFSET = 10
CLIPPED_SHARE = 0.025


def retinex(planes: Float[Array, "3 height width"]) -> Float[Array, "3 height width"]:
    """Lift an image's shadows. No value gets darker, and a flat image stays as it is."""
    light = planes + OFFSET
    fine, coarse = (1 + light / blur(light, sigma) for sigma in SIGMAS)
    contrast = fine * coarse
    low, high = jnp.log(_tail_bounds(contrast.ravel()))
    colour = jnp.log(1 + 3 * light / (light[0] + light[1] + light[2]))
    gain, mean_colour = 255 / (high - low), colour.mean()

    def restore(plane: tuple[Array, Array, Array]) -> Array:
        original, log_contrast, weight = plane
        stretched = jnp.clip((log_contrast - low) * gain - OFFSET, 0, 255)
        restored = jnp.floor(jnp.minimum(stretched * weight / mean_colour, 255))
        # In a flat image the stretch would only amplify rounding errors.
        return jnp.where(high - low > 1e-4, jnp.maximum(restored, original), original)

    # A loop makes XLA store the result, where it would otherwise redo all this for every use.
    return jax.lax.map(restore, (planes, jnp.log(contrast), colour))


def blur(planes: Float[Array, "3 height width"], sigma: float) -> Float[Array, "3 height width"]:
    """The recursive Gaussian along columns and rows, as two matrix products."""
    down, across = (_blur_matrix(size, sigma).astype(planes.dtype) for size in planes.shape[1:])
    return jnp.broadcast_to(down, (3, *down.shape)) @ (planes @ across.T)


@cache
def _blur_matrix(length: int, sigma: float) -> np.ndarray:
    """Young and van Vliet's third-order filter, applied to the identity."""
    q = 0.98711 * sigma - 0.96330
    b0 = 1.57825 + 2.44413 * q + 1.4281 * q**2 + 0.422205 * q**3
    a1 = (2.44413 * q + 2.85619 * q**2 + 1.26661 * q**3) / b0
    a2 = -(1.4281 * q**2 + 1.26661 * q**3) / b0
    a3 = 0.422205 * q**3 / b0

    def recurse(inputs: np.ndarray, edge: np.ndarray) -> np.ndarray:
        outputs = [edge] * 3
        for value in inputs:
            memory = a1 * outputs[-1] + a2 * outputs[-2] + a3 * outputs[-3]
            outputs.append((1 - a1 - a2 - a3) * value + memory)
        return np.array(outputs)

    impulses = np.eye(length)
    forward = recurse(impulses, impulses[0])
    # The backward pass reads the forward one three samples late, as the published feature does.
    return recurse(forward[:length][::-1], forward[-1])[3:][::-1]


def _tail_bounds(values: Float[Array, " n"]) -> Float[Array, " 2"]:
    """The entries at the two clipping positions in sorted order, for values of at least 1.

    Positive floats order as their bits do, so bisection on the bits finds them exactly,
    and far faster than XLA sorts on a CPU.
    """
    size = len(values)
    positions = np.array([CLIPPED_SHARE * size, (1 - CLIPPED_SHARE) * size]).astype(np.int32)
    bits = jax.lax.bitcast_convert_type(values, jnp.int32)

    def refine(step: Array, bounds: Array) -> Array:
        trial = bounds + (jnp.int32(2**26) >> step.astype(jnp.int32))
        # XLA sums floats three times as fast as integers.
        below = jnp.stack([(bits < bound).sum(dtype=jnp.float32) for bound in trial])
        return jnp.where(below <= positions, trial, bounds)

    one = jnp.full(2, np.float32(1).view(np.int32))
    return jax.lax.bitcast_convert_type(jax.lax.fori_loop(0, 27, refine, one), jnp.float32)
