"""Counts, means and second moments: all that a closed-form learner needs, with no pair listed.

For a group of n rows with scatter S, the sum of (x − z)(x − z)ᵀ over its pairs is nS. Pairs that
cross cameras are all the pairs less those within a camera.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from kljax.errors import InputError
from kljax.labels import encode, joined
from kljax.learners.samples import Samples, group_means, group_scatter
from kljax.learners.space import FIT_OVERHEAD_BYTES
from kljax.runtime.memory import require_memory
from kljax.runtime.products import add_product

# How classes share the within-class covariance: equally (Chen's Σ₀), by their samples, or by
# their pairs (Li's Σ for similar pairs).
Weighting = Literal["classes", "samples", "pairs"]


@dataclass(frozen=True)
class Groups:
    """Labelled groups of rows, by their sizes and means."""

    labels: np.ndarray
    counts: np.ndarray
    means: np.ndarray

    def merged(self, other: "Groups") -> tuple["Groups", np.ndarray, np.ndarray]:
        """Both sets of groups as one, and the new index of ours and then of theirs.

        Last comes a row for each of theirs, whose outer product joins the merged group's scatter.
        """
        labels, index = np.unique(joined(self.labels, other.labels), return_inverse=True)
        ours, theirs = index[: len(self.labels)], index[len(self.labels) :]
        counts = np.zeros(len(labels), int)
        means = np.zeros((len(labels), self.means.shape[1]))
        counts[ours], means[ours] = self.counts, self.means
        shifts = other.means - means[theirs]
        share = other.counts / (counts[theirs] + other.counts)
        extra = shifts * np.sqrt(counts[theirs] * share)[:, None]
        counts[theirs] += other.counts
        means[theirs] += shifts * share[:, None]
        return Groups(labels, counts, means), index, extra

    @property
    def mean(self) -> np.ndarray:
        return self.counts @ self.means / self.counts.sum()

    def spread(self) -> np.ndarray:
        """Each mean less the overall one, times the root of its count."""
        return (self.means - self.mean) * np.sqrt(self.counts)[:, None]

    def between(self) -> np.ndarray:
        """The scatter of the means, each counted once for every row of its group."""
        spread = self.spread()
        return spread.T @ spread


@dataclass(frozen=True)
class Moments:
    """The statistics of some training rows. Those of two sets of rows merge."""

    weighting: Weighting
    classes: Groups
    within_sum: np.ndarray
    similar_pairs: float
    # Only where the spread of all the rows is needed. Without cameras there is one view.
    views: Groups | None = None
    view_scatters: np.ndarray | None = None
    has_cameras: bool = False
    # In place of the views, where nothing will be merged: the dissimilar pairs' covariance.
    final_dissimilar: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        samples: Samples,
        weighting: Weighting,
        with_views: bool = False,
        class_labels: np.ndarray | None = None,
        camera_labels: np.ndarray | None = None,
    ) -> "Moments":
        rows, counts, cameras = samples.rows, samples.counts, samples.cameras
        labels = np.arange(len(counts)) if class_labels is None else class_labels
        weights = {"classes": 1 / np.maximum(counts - 1, 1), "samples": counts**0, "pairs": counts}
        within = group_scatter(rows, samples.classes, samples.class_means, weights[weighting])
        pairs = _pair_count(counts)
        if weighting == "pairs" and cameras is not None:
            cells = encode(samples.classes * (cameras.max() + 1) + cameras)
            sizes = np.bincount(cells)
            if sizes.max() > 1:
                within -= group_scatter(rows, cells, group_means(rows, cells), sizes)
            pairs -= _pair_count(sizes)
        classes = Groups(labels, counts, samples.class_means)
        moments = cls(weighting, classes, within, pairs, has_cameras=cameras is not None)
        return moments._with_views(samples, camera_labels) if with_views else moments

    def _with_views(self, samples: Samples, labels: np.ndarray | None) -> "Moments":
        codes, views = _views_of(samples, labels)
        count, width = len(views.counts), samples.rows.shape[1]
        require_memory(
            FIT_OVERHEAD_BYTES + 8 * 5 * count * width**2,  # Merging holds five of each.
            f"Keeping a scatter matrix for each of {count} cameras",
            "Use `fit`, or leave the cameras out",
        )
        scatters = [group_scatter(samples.rows, codes, views.means, only) for only in np.eye(count)]
        return replace(self, views=views, view_scatters=np.array(scatters))

    def merged(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows."""
        if self.has_cameras != other.has_cameras:
            raise InputError("Give cameras with every part of the data, or with none.")
        classes, index, extra = self.classes.merged(other.classes)
        if self.weighting != "samples" and len(classes.labels) < len(index):
            label = classes.labels[np.bincount(index).argmax()]
            raise InputError(
                f"Class {label} came in two parts. This learner weights a class by its final "
                "size, so each class must arrive whole. KLDiscriminant takes rows in any order."
            )
        within = self.within_sum + other.within_sum
        if len(classes.labels) < len(index):
            within += extra.T @ extra
        pairs = self.similar_pairs + other.similar_pairs
        merged = replace(self, classes=classes, within_sum=within, similar_pairs=pairs)
        if self.views is None or other.views is None:
            return replace(merged, views=None, view_scatters=None)
        views, index, extra = self.views.merged(other.views)
        scatters = np.zeros((len(views.labels), *within.shape))
        scatters[index[: len(self.views.labels)]] = self.view_scatters
        scatters[index[len(self.views.labels) :]] += (
            other.view_scatters + extra[:, None] * extra[..., None]
        )
        return replace(merged, views=views, view_scatters=scatters)

    def as_arrays(self) -> dict[str, np.ndarray]:
        """Plain arrays, to send to another process."""
        arrays: dict[str, np.ndarray] = {}
        for name, value in vars(self).items():
            if isinstance(value, Groups):
                labels = np.array(value.labels.tolist())
                arrays |= {
                    f"{name}.labels": labels,
                    f"{name}.counts": value.counts,
                    f"{name}.means": value.means,
                }
            elif value is not None:
                arrays[name] = np.asarray(value)
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Moments":
        values: dict[str, Any] = {
            key: array if array.ndim else array.item() for key, array in arrays.items()
        }
        for name in ("classes", "views"):
            if f"{name}.labels" in values:
                values[name] = Groups(
                    *(values.pop(f"{name}.{part}") for part in ("labels", "counts", "means"))
                )
        return cls(**values)

    def along(self, axes: np.ndarray) -> "Moments":
        """The moments of the rows' coordinates along `axes`."""
        views, scatters = self._views()
        return replace(
            self,
            classes=replace(self.classes, means=self.classes.means @ axes.T),
            within_sum=axes @ self.within_sum @ axes.T,
            views=replace(views, means=views.means @ axes.T),
            view_scatters=axes @ scatters @ axes.T,
        )

    @property
    def degrees_of_freedom(self) -> int:
        return int(self.classes.counts.sum()) - len(self.classes.counts)

    @property
    def within_divisor(self) -> float:
        """Zero until something shows how a class varies."""
        return {
            "classes": int(np.count_nonzero(self.classes.counts > 1)),
            "samples": self.degrees_of_freedom,
            "pairs": self.similar_pairs,
        }[self.weighting]

    def within(self) -> np.ndarray:
        """The within-class covariance under this weighting."""
        if not self.within_divisor:
            raise InputError(
                "No class has samples from two cameras, and only pairs that cross cameras are "
                "used. To use every pair, leave the cameras out, or pass --no-cameras."
            )
        return self.within_sum / self.within_divisor

    def total_scatter(self) -> np.ndarray:
        views, scatters = self._views()
        return scatters.sum(axis=0) + views.between()

    def dissimilar(self) -> np.ndarray:
        """The covariance of the differences of all pairs from different classes."""
        if self.final_dissimilar is not None:
            return self.final_dissimilar.copy()
        views, scatters = self._views()
        return self._dissimilar(views, lambda weights: np.tensordot(weights, scatters, axes=1))

    def with_dissimilar(self, samples: Samples) -> "Moments":
        """Add the dissimilar pairs of all the rows at once, with no matrix for each camera."""
        codes, views = _views_of(samples, None)
        scatter = partial(group_scatter, samples.rows, codes, views.means)
        return replace(self, final_dissimilar=self._dissimilar(views, scatter))

    def _dissimilar(
        self, views: Groups, weighted_scatter: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        count, excluded = views.counts.sum(), views.counts * self.has_cameras
        total = weighted_scatter(count - excluded)
        spread = views.spread() * count**0.5
        add_product(total, spread.T, spread.T)
        total -= self.within_sum
        total /= max(_pair_count(count) - _pair_count(excluded) - self.similar_pairs, 1)
        return total

    def _views(self) -> tuple[Groups, np.ndarray]:
        assert self.views is not None, "The learner did not ask for views."
        assert self.view_scatters is not None
        return self.views, self.view_scatters


def _views_of(samples: Samples, labels: np.ndarray | None) -> tuple[np.ndarray, Groups]:
    """Each row's view, and the views."""
    codes = np.zeros(len(samples.rows), int) if samples.cameras is None else encode(samples.cameras)
    counts = np.bincount(codes)
    means = samples.mean[None] if len(counts) == 1 else group_means(samples.rows, codes)
    return codes, Groups(np.arange(len(counts)) if labels is None else labels, counts, means)


def _pair_count(sizes: np.ndarray) -> float:
    return float(np.sum(sizes * (sizes - 1.0)) / 2)
