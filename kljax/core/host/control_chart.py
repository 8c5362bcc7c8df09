"""Chen §4.1: a control chart that finds the samples far from their class."""

import numpy as np

from kljax.core.linalg import whitener
from kljax.core.moments import ClassMoments
from kljax.labels import places_within
from kljax.runtime.blocks import row_blocks
from kljax.runtime.devices import call_in_float64
from kljax.runtime.products import product

MAD_TO_SIGMA = 1.4826


def out_of_control(
    rows: np.ndarray, classes: np.ndarray, moments: ClassMoments, sigmas: float
) -> np.ndarray:
    """Which rows lie more than `sigmas` standard deviations above the chart's centre line.

    The chart plots each row's Mahalanobis distance from the rest of its class. Every class keeps
    its two most typical rows, since of two rows neither can be told to be the odd one.
    """
    whiten, blocks = call_in_float64(whitener, moments.within), row_blocks(rows.shape)
    residuals = (product(rows[block] - moments.means[classes[block]], whiten) for block in blocks)
    squares = np.concatenate([np.vecdot(part, part) for part in residuals])
    sizes = moments.counts[classes]
    others = np.maximum(sizes - 1, 1)
    squares *= sizes / others
    # Take each row out of Σ₀ (Sherman and Morrison), or in wide data it would hide itself.
    leverage = squares / others / moments.divisor
    distances = np.sqrt(squares / np.maximum(1 - leverage, 1e-12))
    centre = np.median(distances[sizes > 1])
    sigma = MAD_TO_SIGMA * np.median(np.abs(distances[sizes > 1] - centre))
    return (distances > centre + sigmas * sigma) & (places_within(classes, distances) >= 2)
