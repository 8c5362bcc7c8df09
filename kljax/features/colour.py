"""Colour spaces. Each function takes sRGB planes, (3, height, width), from 0 to 255."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from kljax.features.planes import Plane

Planes = Float[Array, "3 height width"]

_GREY = (0.298936021293775, 0.587043074451121, 0.114020904255103)
_CHROMA = (
    (-0.168736, -0.331264, 0.5),  # Cb
    (0.5, -0.418688, -0.081312),  # Cr
    (0.5959, -0.2746, -0.3213),  # I
    (0.2115, -0.5227, 0.3112),  # Q
)
_XYZ = np.array(
    [
        (0.412453, 0.357580, 0.180423),
        (0.212671, 0.715160, 0.072169),
        (0.019334, 0.119193, 0.950227),
    ],
    np.float32,
)
# The lowest and highest a and b that sRGB reaches.
_LAB_RANGES = ((-86.19, 98.24), (-107.86, 94.48))


def planes_of(image: UInt8[Array, "height width 3"]) -> Planes:
    """One plane at a time: XLA would otherwise redo the strided read inside every use."""
    return jax.lax.map(lambda channel: image[..., channel].astype(jnp.float32), jnp.arange(3))


def grey(planes: Planes) -> Plane:
    """Luma, from 0 to 255."""
    return _mix(_GREY, planes)


def hexcone(planes: Planes) -> tuple[Plane, Plane, Plane]:
    """Whole numbers (turn, chroma, top): hue is turn / 6 chroma, saturation chroma / top."""
    r, g, b = planes
    top = jnp.maximum(jnp.maximum(r, g), b)
    chroma = top - jnp.minimum(jnp.minimum(r, g), b)
    from_red = jnp.where(g < b, 6 * chroma, 0) + g - b
    from_others = jnp.where(g == top, 2 * chroma + b - r, 4 * chroma + r - g)
    return jnp.where(r == top, from_red, from_others), chroma, top


def hsv(planes: Planes) -> list[Plane]:
    """Hue, saturation and value, each in [0, 1]."""
    turn, chroma, top = hexcone(planes)
    return [turn / jnp.maximum(6 * chroma, 1), chroma / jnp.maximum(top, 1), top / 255]


def lab(planes: Planes) -> list[Plane]:
    """CIE L, a and b under D65, each mapped to [0, 1]."""
    unit = planes / 255
    linear = jnp.where(unit > 0.04045, _power((unit + 0.055) / 1.055, 2.4), unit / 12.92)
    # A product, since XLA would otherwise redo the powers for every use, and not in vectors.
    xyz = jnp.tensordot(_XYZ / _XYZ.sum(1, keepdims=True), linear, axes=1)
    x, y, z = jnp.where(xyz > 0.008856, _power(xyz, 1 / 3), 7.787 * xyz + 16 / 116)
    opponents = zip((500 * (x - y), 200 * (y - z)), _LAB_RANGES, strict=True)
    return [1.16 * y - 0.16, *((axis - low) / (high - low) for axis, (low, high) in opponents)]


def chroma_axes(planes: Planes) -> list[Plane]:
    """Cb and Cr of YCbCr, then I and Q of YIQ, each mapped to [0, 1]."""
    return [0.5 + _mix(row, planes) / (255 * sum(map(abs, row))) for row in _CHROMA]


def normalised_rg(planes: Planes) -> list[Plane]:
    """Red and green as shares of a pixel's light."""
    r, g, b = planes
    total = jnp.maximum(r + g + b, 1)
    return [r / total, g / total]


def _mix(weights: tuple[float, float, float], planes: Planes) -> Plane:
    return weights[0] * planes[0] + weights[1] * planes[1] + weights[2] * planes[2]


def _power(base: Array, exponent: float) -> Array:
    # XLA vectorises exp and log on a CPU, but not pow or cbrt.
    return jnp.exp(exponent * jnp.log(base))
