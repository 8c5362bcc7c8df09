"""The image itself as a vector."""

import numpy as np
from numpy.typing import ArrayLike

from kljax.features.batching import checked_images


def pixels(images: ArrayLike, cell: int = 1) -> np.ndarray:
    """Values in [0, 1] by row, column and channel, averaged over squares of `cell` pixels.

    >>> pixels(np.full((2, 8, 4, 3), 255, np.uint8), cell=4).tolist()[0]
    [1.0, 1.0, 1.0, 1.0, 1.0, 1.0]
    """
    stack = checked_images(images, (cell, cell))
    rows, columns = stack.shape[1] // cell, stack.shape[2] // cell
    stack = stack[:, : rows * cell, : columns * cell]
    tall = stack.reshape(len(stack), rows, cell, columns, cell, 3).sum(axis=2, dtype=np.float32)
    return tall.sum(axis=3).reshape(len(stack), rows * columns * 3) / (255 * cell**2)
