"""Pairs of rows, for the methods that list them: a caller's own, or drawn at random."""

import numpy as np
from numpy.typing import ArrayLike

from kljax.errors import InputError
from kljax.labels import as_labels
from kljax.learners.samples import Samples, check_crossing

ATTEMPTS = 200


def listed_pairs(
    first: np.ndarray, second: np.ndarray, same: ArrayLike, both_kinds: bool
) -> tuple[Samples, np.ndarray]:
    """For `fit_pairs`: the first rows and then the second, and which pairs are similar."""
    if len(first) != len(second):
        raise InputError(f"A has {len(first)} rows and B has {len(second)}; they must pair up.")
    flags = as_labels(same, "same", len(first))
    if flags.dtype.kind not in "bifu" or not np.isin(flags, (-1, 0, 1)).all():
        raise InputError(
            "`same` must be True or 1 for similar pairs, and otherwise False, 0 or -1."
        )
    if not (similar := flags > 0).any():
        raise InputError("`same` marks no pair as similar.")
    if both_kinds and similar.all():
        raise InputError("`same` marks every pair as similar, and this learner needs both kinds.")
    return Samples(np.concatenate([first, second]), np.zeros(2 * len(first), int)), similar


def partners(
    samples: Samples, anchors: np.ndarray, similar: bool, rng: np.random.Generator
) -> np.ndarray:
    """For each anchor, a random other row of its class, or a row of another class.

    With cameras, it is from another camera. Where an anchor has no such partner, the entry is −1.
    """
    cameras = np.arange(len(samples.rows)) if samples.cameras is None else samples.cameras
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
    check_crossing(len(able))
    first = np.resize(able, count)
    second = partners(samples, first, similar, rng)
    return first[second >= 0], second[second >= 0]


def shuffled_pairs(
    samples: Samples, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` dissimilar pairs, made by giving each similar pair another's second row.

    Both kinds then hold the same rows, so much of their sampling error cancels in KISSME.
    """
    cameras = np.arange(len(samples.rows)) if samples.cameras is None else samples.cameras
    pairs = np.array(draw_pairs(samples, 2 * count, True, rng))
    pairs = np.where(cameras[pairs[0]] < cameras[pairs[1]], pairs, pairs[::-1])
    first, second = rng.permutation(np.unique(pairs, axis=1), axis=1)[:, :count]
    second = np.roll(second, 1)
    kept = (samples.classes[first] != samples.classes[second]) & (cameras[first] != cameras[second])
    return (first[kept], second[kept]) if kept.any() else draw_pairs(samples, count, False, rng)
