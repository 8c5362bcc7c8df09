"""Fine texture and edges in overlapping bands, which LOMO's coarse patterns miss."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8
from numpy.typing import ArrayLike

from kljax.features import colour
from kljax.features.batching import describe
from kljax.features.planes import centre_weights, gradients, siltp

STRIPES = 16  # A band is two neighbouring stripes.
RADII, TOLERANCES = (1, 2, 4), (0.05, 0.15)
ORIENTATIONS, COLUMNS = 9, 6
EDGE_LENGTH = 1.8  # Of a band's edges, which then vary about a third as much as its patterns.
PATTERN_BINS, EDGE_BINS = 81 * len(RADII) * len(TOLERANCES), ORIENTATIONS * COLUMNS


def texture(images: ArrayLike) -> np.ndarray:
    """Fine texture and edges, in 15 overlapping horizontal bands.

    Each band has histograms of local ternary patterns, at three radii and two fine tolerances, and
    then histograms of gradient orientations in six columns. All are square-rooted.

    Args:
        images: uint8 RGB, (n, height, width, 3), at least 16 high and 6 wide. They are not resized.

    Returns:
        float32, (n, 8100).

    Example:
        >>> import numpy as np
        >>> from kljax import features
        >>> features.texture(np.zeros((1, 128, 48, 3), np.uint8)).shape
        (1, 8100)
    """
    return describe(_texture, images, (STRIPES, COLUMNS))


def heights(height: int, width: int) -> list[np.ndarray]:
    """The share of the height at which each feature lies."""
    return [np.repeat(np.arange(1, STRIPES) / STRIPES, PATTERN_BINS + EDGE_BINS)]


def _texture(image: UInt8[Array, "height width 3"]) -> Float[Array, " d"]:
    grey = colour.grey(colour.planes_of(image))
    # The offset keeps noise in dark areas from counting as texture.
    codes = [siltp(grey + 5, radius, tolerance) for radius in RADII for tolerance in TOLERANCES]
    patterns = [_band_roots(code, jnp.ones_like(grey), 81) for code in codes]
    return jnp.hstack([*patterns, EDGE_LENGTH * _edges(grey)]).ravel()


def _edges(grey: Float[Array, "height width"]) -> Float[Array, "bands bins"]:
    dx, dy = gradients(jnp.sqrt(grey))
    turn = jnp.arctan2(dy, dx) / np.pi * ORIENTATIONS
    # Bins are centred on the horizontal, so that a mirror only reorders them.
    orientation = jnp.round(turn).astype(jnp.int32) % ORIENTATIONS
    column = np.arange(grey.shape[1], dtype=np.int32) * COLUMNS // grey.shape[1]
    bands = _band_roots(orientation + ORIENTATIONS * column[None], jnp.hypot(dx, dy), EDGE_BINS)
    return bands / jnp.maximum(jnp.linalg.norm(bands, axis=1, keepdims=True), 1e-3)


def _band_roots(
    codes: Int[Array, "height width"], votes: Float[Array, "height width"], bins: int
) -> Float[Array, "bands bins"]:
    height, width = codes.shape
    stripe = np.arange(height, dtype=np.int32)[:, None] * STRIPES // height
    weights = votes * centre_weights(np.arange(width), width)[None]
    sums = jnp.zeros(STRIPES * bins, jnp.float32).at[(stripe * bins + codes).ravel()]
    stripes = sums.add(weights.ravel(), mode="promise_in_bounds").reshape(STRIPES, bins)
    return jnp.sqrt((stripes[1:] + stripes[:-1]) * STRIPES / codes.size)
