"""GOG: a Gaussian of patch Gaussians for each strip (Matsukawa et al., CVPR 2016)."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8
from numpy.typing import ArrayLike

from kljax.features import colour
from kljax.features.batching import describe
from kljax.features.gaussian_log import (
    Triangle,
    flattened_order,
    patch_vectors,
    strip_vector,
    upper_places,
)
from kljax.features.planes import centre_weights, gradients

PATCH = 5
STRIDE = 2
STRIPS = 7
PIXEL_LENGTHS = (8, 8, 8, 7)  # RGB, Lab, HSV, normalised rg
BLOCKS = (7567, 7567, 7567, 4921)


def gog(images: ArrayLike) -> np.ndarray:
    """GOG: each of seven strips as a Gaussian of its patches' Gaussians (Matsukawa et al., 2016).

    There are four blocks, one for each colour space. They are not centred or scaled, since that is
    fitted on training data and belongs to the model.

    Args:
        images: uint8 RGB, (n, height, width, 3), at least 32 high and 5 wide. They are not resized.

    Returns:
        float32, (n, 27622).

    Example:
        >>> import numpy as np
        >>> from kljax import features
        >>> features.gog(np.zeros((1, 128, 48, 3), np.uint8)).shape
        (1, 27622)
    """
    return describe(_gog, images, (32, PATCH))


def heights(height: int, width: int) -> list[np.ndarray]:
    """For each colour space: the share of the height at which each feature lies."""
    return [np.repeat(np.arange(1, STRIPS + 1) / (STRIPS + 1), block // STRIPS) for block in BLOCKS]


@cache
def mirror_order() -> np.ndarray:
    """Indices that turn an image's descriptor into its mirror's, on the mirrored grid of patches.

    A mirror only swaps the gradients at 0° and 180°, and the logarithm commutes with that.
    """
    orders: list[np.ndarray] = []
    for length in PIXEL_LENGTHS:
        strip = flattened_order(flattened_order(np.array([0, 3, 2, 1, *range(4, length)])))
        orders += [strip] * STRIPS
    starts = np.cumsum([0, *map(len, orders)])
    return np.concatenate([order + start for order, start in zip(orders, starts, strict=False)])


def _gog(image: UInt8[Array, "height width 3"]) -> Float[Array, " 27622"]:
    planes = colour.planes_of(image)
    shared = jnp.stack(_height_and_gradients(colour.grey(planes)))

    def block(colours: Array) -> Array:
        return _describe_strips(jnp.concatenate([shared, colours]))

    spaces = jnp.stack([planes / 255, jnp.stack(colour.lab(planes)), jnp.stack(colour.hsv(planes))])
    last = block(jnp.stack(colour.normalised_rg(planes)))
    return jnp.concatenate([jax.lax.map(block, spaces).ravel(), last])


def _height_and_gradients(grey: Float[Array, "height width"]) -> list[Array]:
    """Each pixel's height, and its gradient shared between the nearest two of four directions."""
    dx, dy = gradients(grey)
    magnitude = jnp.sqrt(dx**2 + dy**2)
    vertical = magnitude * jnp.arctan2(jnp.abs(dy), jnp.abs(dx)) / (np.pi / 2)
    horizontal = magnitude - vertical
    shares = jnp.stack(
        [horizontal * (dx > 0), vertical * (dy > 0), horizontal * (dx < 0), vertical * (dy < 0)]
    )
    height = np.linspace(0, 1, len(grey), dtype=np.float32)[:, None]
    return [jnp.broadcast_to(height, grey.shape), *(shares / jnp.maximum(shares.max(), 1e-3))]


def _describe_strips(pixels: Float[Array, "features height width"]) -> Float[Array, " d"]:
    patches = patch_vectors(*_patch_moments(pixels))

    def describe_strip(strip: tuple[Array, Array]) -> Array:
        first, weights = strip
        members = jax.lax.dynamic_slice_in_dim(patches, first, len(weights), axis=1)
        mean = members @ weights
        centred = (members - mean[:, None]) * jnp.sqrt(weights)
        return strip_vector(mean, centred @ centred.T)

    return jax.lax.map(describe_strip, _strip_weights(*pixels.shape[1:])).ravel()


def _patch_moments(pixels: Float[Array, "features height width"]) -> tuple[Array, Triangle]:
    """Each patch's mean and covariance, with the patches along the last axis."""
    centred = pixels - 0.5  # Keeps the cancellation in E[xx] − E[x]E[x] far below the ridge.
    rows, columns = np.triu_indices(len(pixels))
    means = _patch_averages(centred)
    products = _patch_averages(centred[rows] * centred[columns])
    covariances = (products - means[rows] * means[columns]) * PATCH**2 / (PATCH**2 - 1)
    return means + 0.5, dict(zip(upper_places(len(pixels)), covariances, strict=True))


def _patch_averages(planes: Float[Array, "n height width"]) -> Float[Array, "n patches"]:
    down, across = (_line_averages(size) for size in planes.shape[1:])
    return jnp.einsum("yh,nhx->nyx", down, planes @ across.T).reshape(len(planes), -1)


def _line_averages(length: int) -> np.ndarray:
    """The matrix that averages a line over each patch."""
    offsets = np.arange(length) - np.arange(0, length - PATCH + 1, STRIDE)[:, None]
    return ((offsets >= 0) & (offsets < PATCH)).astype(np.float32) / PATCH


@cache
def _strip_weights(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each strip's run of patches starts, and their weights."""
    y, x = (np.arange(PATCH // 2, size - PATCH // 2, STRIDE) for size in (height, width))
    tops = np.arange(STRIPS)[:, None] * height / (STRIPS + 1)
    inside = (y >= tops) & (y < tops + 2 * height / (STRIPS + 1))
    rows = inside.sum(1).max()
    firsts = np.minimum(inside.argmax(1), len(y) - rows)
    across = centre_weights(x, width)
    weights = np.array(
        [
            np.outer(row[first : first + rows], across).ravel()
            for row, first in zip(inside, firsts, strict=True)
        ]
    )
    return firsts * len(x), (weights / weights.sum(1, keepdims=True)).astype(np.float32)
