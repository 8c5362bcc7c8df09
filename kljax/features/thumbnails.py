"""The image itself as a vector, and how its left differs from its right."""

import numpy as np
from numpy.typing import ArrayLike

from kljax.features.batching import checked_images

SIDES_CELL = 8


def pixels(images: ArrayLike, cell: int = 1) -> np.ndarray:
    """The image itself as a vector, with values from 0 to 1, in order of row, column and channel.

    Args:
        images: uint8 RGB, (n, height, width, 3). They are not resized.
        cell: average over squares of this many pixels a side. The "thumbnail" features use 4.

    Returns:
        float32, (n, d), with three numbers for each square.

    Example:
        >>> import numpy as np
        >>> from kljax import features
        >>> features.pixels(np.full((1, 8, 4, 3), 255, np.uint8), cell=4).tolist()
        [[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]]
    """
    stack = checked_images(images, (cell, cell))
    rows, columns = stack.shape[1] // cell, stack.shape[2] // cell
    stack = stack[:, : rows * cell, : columns * cell]
    tall = stack.reshape(len(stack), rows, cell, columns, cell, 3).sum(axis=2, dtype=np.float32)
    return tall.sum(axis=3).reshape(len(stack), rows * columns * 3) / (255 * cell**2)


def sides(images: np.ndarray) -> np.ndarray:
    """The left half less the mirrored right half, in coarse cells: what a mirror average loses."""
    stack = checked_images(images, (SIDES_CELL, 2 * SIDES_CELL))
    half = stack.shape[2] // 2
    return pixels(stack[:, :, :half], SIDES_CELL) - pixels(
        stack[:, :, : -half - 1 : -1], SIDES_CELL
    )
