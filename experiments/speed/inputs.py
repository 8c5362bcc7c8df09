"""Seeded inputs, the same in every process."""

import numpy as np
from scipy import ndimage


def clustered(
    count: int, width: int, classes: int, noise: float = 1.0, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """float32 rows and their ids. Every seed has the same class centres."""
    centres = np.random.default_rng(0).standard_normal((classes, width), np.float32)
    rng = np.random.default_rng(seed + 1)
    ids, rows = rng.permutation(count) % classes, rng.standard_normal((count, width), np.float32)
    for start in range(0, count, 4096):
        block = slice(start, start + 4096)
        rows[block] = noise * rows[block] + centres[ids[block]]
    return rows, ids


def pictures(count: int, size: tuple[int, int] = (128, 48)) -> np.ndarray:
    """Images with smooth colour and some grain."""
    rng = np.random.default_rng(0)
    smooth = ndimage.gaussian_filter(rng.normal(size=(count, *size, 3)), (0, 6, 6, 0.6))
    return (120 + 1200 * smooth + rng.normal(0, 6, smooth.shape)).clip(0, 255).astype(np.uint8)
