"""Moments that merge, for rows that arrive in parts or lie on several hosts."""

from typing import NamedTuple

import numpy as np

from kljax.core.host.blocks import extremes_of
from kljax.core.moments import ClassMoments, weighted_deviations, with_dissimilar
from kljax.errors import InputError
from kljax.labels import joined
from kljax.runtime.groups import group_means, group_scatter
from kljax.runtime.memory import FIT_OVERHEAD_BYTES, require_memory


class Groups(NamedTuple):
    """Labelled groups of rows, with one scatter matrix for them all, or a stack with one each."""

    labels: np.ndarray
    counts: np.ndarray
    means: np.ndarray
    scatter: np.ndarray

    def merged(self, other: "Groups") -> "Groups":
        labels, index = np.unique(joined(self.labels, other.labels), return_inverse=True)
        ours, theirs = np.split(index, [len(self.labels)])
        counts, means = np.zeros(len(labels)), np.zeros((len(labels), self.means.shape[1]))
        counts[ours], means[ours] = self.counts, self.means
        shifts = other.means - means[theirs]
        share = other.counts / (counts[theirs] + other.counts)
        # The two parts of a group lie apart, which adds one outer product to its scatter.
        apart = shifts * np.sqrt(counts[theirs] * share)[:, None]
        counts[theirs] += other.counts
        means[theirs] += shifts * share[:, None]
        if self.scatter.ndim == 2:
            return Groups(labels, counts, means, self.scatter + other.scatter + apart.T @ apart)
        scatters = np.zeros((len(labels), *self.scatter.shape[1:]))
        scatters[ours] = self.scatter
        scatters[theirs] += other.scatter + apart[:, None] * apart[..., None]
        return Groups(labels, counts, means, scatters)


class Summary(NamedTuple):
    """All that a `MomentLearner` keeps of some rows."""

    classes: Groups
    divisor: float  # Of the classes' scatter, as in `ClassMoments`.
    cameras: Groups | None  # Only where the spread of all the rows is needed.
    has_cameras: bool
    dtype: str  # The precision that the rows were multiplied in.
    extremes: np.ndarray  # Each column's least value, and its greatest.

    def merged(self, other: "Summary", classes_may_split: bool) -> "Summary":
        if self.has_cameras != other.has_cameras:
            raise InputError("Give cameras with every part of the data, or with none.")
        labels = joined(self.classes.labels, other.classes.labels)
        labels, parts = np.unique(labels, return_counts=True)
        if parts.max() > 1 and not classes_may_split:
            raise InputError(
                f"Class {labels[parts.argmax()]} came in two parts. This learner weights a class "
                "by its final size, so each class must arrive whole. KLDiscriminant takes rows in "
                "any order."
            )
        return other._replace(
            classes=self.classes.merged(other.classes),
            divisor=self.divisor + other.divisor + int((parts - 1).sum()),
            cameras=self.cameras and other.cameras and self.cameras.merged(other.cameras),
            extremes=extremes_of(np.vstack([self.extremes, other.extremes])),
        )

    @property
    def mean(self) -> np.ndarray:
        _, counts, means, _ = self.classes
        return (counts @ means / counts.sum()).astype(self.dtype)

    def moments(self, with_pairs: bool) -> ClassMoments:
        _, counts, means, scatter = self.classes
        moments = ClassMoments(counts, means, scatter / self.divisor, self.divisor)
        if not with_pairs or self.cameras is None:
            return moments
        _, counts, means, scatters = self.cameras
        return with_dissimilar(
            moments, counts, means, lambda by: np.tensordot(by, scatters, 1), self.has_cameras
        )


def camera_groups(rows: np.ndarray, cameras: np.ndarray) -> Groups:
    """The rows of each camera."""
    labels, codes = np.unique(cameras, return_inverse=True)
    require_memory(
        FIT_OVERHEAD_BYTES + 8 * 5 * len(labels) * rows.shape[1] ** 2,  # Merging holds 5.
        f"Keeping a scatter matrix for each of {len(labels)} cameras",
        "Use `fit`, or leave the cameras out",
    )
    counts, means = group_means(rows, codes)
    scatters = [group_scatter(rows, codes, means, only[codes]) for only in np.eye(len(counts))]
    return Groups(labels, counts, means, np.array(scatters))


def total_scatter(groups: Groups) -> np.ndarray:
    deviations = weighted_deviations(groups.means, groups.counts)
    return groups.scatter.sum(axis=0) + deviations.T @ deviations
