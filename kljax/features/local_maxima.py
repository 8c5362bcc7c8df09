"""LOMO: local maximal occurrence (Liao et al., CVPR 2015)."""

from collections.abc import Iterable

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8
from numpy.typing import ArrayLike

from kljax.features import colour
from kljax.features.batching import count_into, describe
from kljax.features.planes import siltp
from kljax.features.retinex import retinex

SCALES = 3
CELL = 5  # A window is 2 × 2 cells, and windows are one cell apart.
SILTP_RADII = (3, 5)
SILTP_TOLERANCE = 0.3
SMALLEST = (2 * CELL, 2 * max(SILTP_RADII) + 1)


def lomo(images: ArrayLike) -> np.ndarray:
    """LOMO: local histograms, at their maximum along each horizontal band (Liao et al., 2015).

    There are three blocks, each of unit length. The first holds HSV histograms, after Retinex has
    evened out the lighting. The others hold SILTP texture patterns at radii 3 and 5.

    Args:
        images: uint8 RGB, (n, height, width, 3), at least 10 high and 11 wide. They are not
            resized.

    Returns:
        float32, (n, d). d depends on the size, and is 26,960 at 128 × 48.

    Example:
        >>> import numpy as np
        >>> from kljax import features
        >>> features.lomo(np.zeros((2, 128, 48, 3), np.uint8)).shape
        (2, 26960)
    """
    return describe(_lomo, images, SMALLEST)


def lomo_colour(images: ArrayLike) -> np.ndarray:
    """LOMO's HSV block without Retinex, which keeps the colours as the camera saw them.

    Args:
        images: uint8 RGB, (n, height, width, 3), at least 10 high and 11 wide. They are not
            resized.

    Returns:
        float32, (n, d). d depends on the size, and is 20,480 at 128 × 48.

    Example:
        >>> import numpy as np
        >>> from kljax import features
        >>> features.lomo_colour(np.zeros((2, 10, 11, 3), np.uint8)).shape
        (2, 512)
    """
    return describe(_lomo_colour, images, SMALLEST)


def heights(height: int, width: int) -> list[np.ndarray]:
    """For colour and for texture: the share of the height at which each feature lies."""

    def bands(bins: int, narrowest: int) -> list[np.ndarray]:
        return [
            np.repeat(np.arange(1, (height >> scale) // CELL) * (CELL << scale) / height, bins)
            for scale in range(SCALES)
            if width >> scale >= max(narrowest, 2 * CELL)
        ]

    textures = [band for radius in SILTP_RADII for band in bands(81, 2 * radius + 1)]
    return [np.concatenate(bands(512, 0)), np.concatenate(textures)]


def _lomo(image: UInt8[Array, "height width 3"]) -> Float[Array, " d"]:
    planes = colour.planes_of(image)
    # Float64 decides SILTP's exact ties as the original does.
    levels = jnp.round(colour.grey(planes.astype(jnp.float64))).astype(jnp.uint8)
    greys = [jnp.asarray(np.arange(256) / 255)[levels]]
    for _ in range(SCALES - 1):
        greys.append(_sum_2x2(greys[-1]) / 4)
    textures = [
        _block(
            (siltp(grey, radius, SILTP_TOLERANCE) for grey in greys if grey.shape[1] > 2 * radius),
            bins=81,
        )
        for radius in SILTP_RADII
    ]
    return jnp.concatenate([_colour_block(retinex(planes)), *textures])


def _lomo_colour(image: UInt8[Array, "height width 3"]) -> Float[Array, " d"]:
    return _colour_block(colour.planes_of(image))


def _colour_block(planes: colour.Planes) -> Float[Array, " d"]:
    pyramid = [_hsv_levels(planes)]
    for _ in range(SCALES - 1):
        pyramid.append([_sum_2x2(plane) >> 2 for plane in pyramid[-1]])
    return _block((h + 8 * s + 64 * v for h, s, v in pyramid), bins=512)


def _hsv_levels(planes: colour.Planes) -> list[Int[Array, "height width"]]:
    """Hue, saturation and value in eight levels, the same on every device."""
    turn, chroma, top = colour.hexcone(planes)

    def level(numerator: Array, denominator: Array | int) -> Array:
        # Whole numbers divide exactly this way, since the half keeps quotients off the bin edges.
        quotient = (numerator + 0.5) / jnp.maximum(denominator, 1)
        return jnp.minimum(quotient.astype(jnp.int32), 7)

    return [level(4 * turn, 3 * chroma), level(8 * chroma, top), level(8 * top, 255)]


def _sum_2x2(plane: Array) -> Array:
    height, width = (size // 2 * 2 for size in plane.shape)
    # Summed down each column in turn, so that it rounds as the original does.
    a, b, c, d = (plane[y:height:2, x:width:2] for x in (0, 1) for y in (0, 1))
    return a + b + c + d


def _block(pyramid: Iterable[Int[Array, "_ _"]], bins: int) -> Float[Array, " d"]:
    bands = [_band_maxima(codes, bins) for codes in pyramid if min(codes.shape) >= 2 * CELL]
    values = jnp.log(1 + jnp.concatenate(bands).ravel().astype(jnp.float32))
    return values / jnp.sqrt(values @ values)


def _band_maxima(codes: Int[Array, "height width"], bins: int) -> UInt8[Array, "bands bins"]:
    """For each row of windows, each code's largest count in any one window."""
    rows, columns = (size // CELL for size in codes.shape)
    y, x = np.mgrid[: rows * CELL, : columns * CELL] // CELL
    slots = ((x * rows + y) * bins).astype(np.int32) + codes[: rows * CELL, : columns * CELL]
    cells = count_into(jnp.zeros(columns * rows * bins, jnp.uint8), slots)
    cells = cells.reshape(columns, rows, bins)
    tall = cells[:, :-1] + cells[:, 1:]
    best = tall[0] + tall[1]
    for column in range(1, columns - 1):
        best = jnp.maximum(best, tall[column] + tall[column + 1])
    return best
