"""Chen §4.1: a control chart that finds the samples far from their class."""

import numpy as np

from kljax.core.linalg import whitener
from kljax.labels import places_within
from kljax.learners.samples import Samples
from kljax.retrieval.distances import squared_norms
from kljax.runtime.blocks import row_blocks
from kljax.runtime.products import in_float64, product

MAD_TO_SIGMA = 1.4826


def out_of_control(samples: Samples, sigma0: np.ndarray, sigmas: float) -> np.ndarray:
    """Which rows lie more than `sigmas` standard deviations above the chart's centre line.

    The chart plots each row's Mahalanobis distance from the rest of its class. Every class keeps
    its two most typical rows, since of two rows neither can be told to be the odd one.
    """
    rows, classes = samples.rows, samples.classes
    whiten = in_float64(whitener, sigma0)
    squares = np.concatenate(
        [
            squared_norms(product(rows[block] - samples.class_means[classes[block]], whiten))
            for block in row_blocks(rows.shape)
        ]
    )
    sizes = samples.counts[classes]
    others = np.maximum(sizes - 1, 1)
    squares *= sizes / others
    # Take each row out of Σ₀ (Sherman and Morrison), or in wide data it would hide itself.
    leverage = squares / others / np.count_nonzero(samples.counts > 1)
    distances = np.sqrt(squares / np.maximum(1 - leverage, 1e-12))
    centre = np.median(distances[sizes > 1])
    sigma = MAD_TO_SIGMA * np.median(np.abs(distances[sizes > 1] - centre))
    return (distances > centre + sigmas * sigma) & (places_within(classes, distances) >= 2)
