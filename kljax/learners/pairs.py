"""Draw pairs of rows at random, for the methods that list them."""

import numpy as np

from kljax.errors import InputError
from kljax.learners.samples import Samples

ATTEMPTS = 200


def partners(
    samples: Samples, anchors: np.ndarray, similar: bool, rng: np.random.Generator
) -> np.ndarray:
    """For each anchor, a random other row of its class, or a row of another class.

    With cameras, it is from another camera. Where an anchor has no such partner, the entry is −1.
    """
    cameras = samples.cameras
    if cameras is None:
        cameras = np.arange(len(samples.rows))
    classes, counts = samples.classes, samples.counts
    by_class, starts = np.argsort(classes, kind="stable"), counts.cumsum() - counts
    found = np.full(len(anchors), -1)
    for _ in range(ATTEMPTS):
        pending = np.flatnonzero(found < 0)
        start, size = starts[classes[anchors[pending]]], counts[classes[anchors[pending]]]
        if similar:
            drawn = by_class[start + rng.integers(size)]
        else:
            drawn = by_class[(start + size + rng.integers(len(classes) - size)) % len(classes)]
        found[pending] = np.where(cameras[drawn] != cameras[anchors[pending]], drawn, -1)
        if found.min(initial=0) >= 0:
            break
    return found


def draw_pairs(
    samples: Samples, count: int, similar: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` pairs as two arrays of row indices. Rows take turns to be the first."""
    everyone = rng.permutation(len(samples.rows))
    able = everyone[partners(samples, everyone, similar, rng) >= 0]
    if not len(able):
        raise InputError(
            "No pair crosses cameras, and only those are used. "
            "To use every pair, leave the cameras out, or pass --no-cameras."
        )
    first = np.resize(able, count)
    second = partners(samples, first, similar, rng)
    return first[second >= 0], second[second >= 0]


def shuffled_pairs(
    samples: Samples, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` dissimilar pairs, made by giving each similar pair another's second row.

    Both kinds then hold the same rows, so much of their sampling error cancels in KISSME.
    """
    views = np.arange(len(samples.rows)) if samples.cameras is None else samples.cameras
    pairs = np.array(draw_pairs(samples, 2 * count, True, rng))
    pairs = np.where(views[pairs[0]] < views[pairs[1]], pairs, pairs[::-1])
    first, second = rng.permutation(np.unique(pairs, axis=1), axis=1)[:, :count]
    second = np.roll(second, 1)
    kept = (samples.classes[first] != samples.classes[second]) & (views[first] != views[second])
    return (first[kept], second[kept]) if kept.any() else draw_pairs(samples, count, False, rng)
