"""Notice when left and right tell classes apart, which the fused descriptors cannot see."""

from dataclasses import replace

import numpy as np

from kljax.data.dataset import Dataset
from kljax.features import Extractor
from kljax.features.recipes import FUSED, FUSED_WITH_SIDES, SIDES
from kljax.labels import encode, places_within
from kljax.runtime.groups import group_means
from kljax.workflows.extraction import vectors_of

SAMPLED, SAMPLED_IN_A_CLASS = 96, 4
LEAST_SHARE_BETWEEN_CLASSES = 0.5


def with_sides_if_needed(
    extractor: Extractor | None, data: Dataset, training: np.ndarray | slice = slice(None)
) -> Extractor | None:
    """Add `sides` to "fused" if much of its variance lies between training classes."""
    if extractor is None or extractor.features != FUSED or data.features is not None:
        return extractor
    train = data[training]
    classes = encode(train.labels)
    early = places_within(classes, np.arange(len(classes))) < SAMPLED_IN_A_CLASS
    rows = np.flatnonzero(early & (np.bincount(classes)[classes] > 1))
    rows = rows[np.argsort(classes[rows], kind="stable")[:SAMPLED]]
    if len(np.unique(classes[rows])) < 2:
        return extractor
    sides, codes = (
        vectors_of(train[rows], replace(extractor, features=SIDES)),
        encode(classes[rows]),
    )
    means = group_means(sides, codes)[1]
    within = np.square(sides - means[codes]).sum() / (len(rows) - len(means))
    is_needed = within < (1 - LEAST_SHARE_BETWEEN_CLASSES) * sides.var(axis=0, ddof=1).sum()
    return replace(extractor, features=FUSED_WITH_SIDES) if is_needed else extractor
