"""The whole recipe from images or vectors to classes: features, scales, metric and threshold."""

from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kljax.data.dataset import Dataset
from kljax.errors import InputError
from kljax.features import Extractor
from kljax.labels import encode, joined
from kljax.learners.base import MetricLearner
from kljax.learners.discriminant.fusion import Fusion, block_table
from kljax.retrieval.verification import Calibration
from kljax.runtime.progress import progress_bar
from kljax.workflows.extraction import vector_blocks, vectors_of

EMBEDDED_AT_ONCE = 4096


@dataclass(frozen=True)
class Embedded:
    """A data set's entries in a model's space. A set of samples is one entry."""

    data: Dataset  # The first sample of each entry.
    rows: np.ndarray


@dataclass
class Matcher:
    """A fitted learner, with what it takes to apply it to files.

    `pairwise_distances`, `transform` and `predict` take feature vectors, as the learner's do.
    """

    learner: MetricLearner
    extractor: Extractor | None = None
    scales: np.ndarray | None = (
        None  # Of fused descriptors, for learners that do not fit their own.
    )
    columns: tuple[str, ...] | None = None
    calibration: Calibration | None = None
    enrolled: np.ndarray | None = None  # Whether each class was added after the fit.
    validation: dict[str, float] = field(default_factory=dict)

    @classmethod
    def fitted(
        cls, learner: MetricLearner, data: Dataset, extractor: Extractor | None
    ) -> "Matcher":
        """Fit `learner` on all of `data`, and on nothing else."""
        ids, vectors = data.labels, vectors_of(data, extractor)
        matcher = cls(learner, extractor, columns=data.columns)
        if extractor is not None and np.size(blocks := extractor.blocks) > 1:
            if "blocks" not in learner.get_params():
                table = block_table(blocks, extractor.length)
                fusion = Fusion.of(vectors, vectors.mean(axis=0, dtype=float), table)
                matcher.scales = fusion.scales(np.full(table.shape[1], 1 / table.shape[1]))
            elif learner.get_params()["blocks"] is None:
                learner.set_params(blocks=blocks)
        with progress_bar(f"Fitting {type(learner).__name__}"):
            learner.fit(matcher._scaled(vectors), ids, data.cameras)
        return matcher

    @property
    def thresholds(self) -> np.ndarray:
        """For each class: a query that is nearest to it, but at least this far, is unknown."""
        enrolled = self._is_enrolled()
        if self.calibration is None:
            return np.full(len(enrolled), np.inf)
        limits = self.calibration.thresholds(int((~enrolled).sum()), int(enrolled.sum()))
        return np.where(enrolled, limits[1], limits[0])

    @property
    def threshold(self) -> float | None:
        """The threshold of the classes that the metric was fitted on, if there is one."""
        return None if self.calibration is None else float(self.thresholds[~self._is_enrolled()][0])

    def embed(self, data: Dataset) -> Embedded:
        """Stream the data through the features and the metric."""
        blocks = vector_blocks(self._in_column_order(data), self.extractor, EMBEDDED_AT_ONCE)
        rows = np.empty(0)
        with progress_bar("Embedding", len(data)) as advance:
            for start, vectors in zip(range(0, len(data), EMBEDDED_AT_ONCE), blocks, strict=True):
                part = self.learner.embed(self._scaled(vectors))
                rows = rows if start else np.empty((len(data), part.shape[1]), part.dtype)
                rows[start : start + len(part)] = part
                advance(len(part))
        if data.sets is None:
            return Embedded(replace(data, features=None), rows)
        # A track's number often starts again for each person, so the id is part of the set.
        sets = encode(data.sets) * len(data) + (0 if data.ids is None else encode(data.ids))
        _, firsts, sets = np.unique(sets, return_index=True, return_inverse=True)
        order = np.argsort(firsts)
        entries = replace(
            data,
            features=None,
            names=np.where(np.bincount(sets)[sets] > 1, data.sets.astype(str), data.names),
        )
        return Embedded(entries[firsts[order]], self.learner.pool(rows, sets)[order])

    def classes(self, train: Dataset | None = None) -> Embedded:
        """The class means, as a gallery. The training data gives each a picture."""
        means, labels = self.learner._class_embeddings(), self.learner.classes_
        if train is None:
            return Embedded(Dataset("The classes", labels.astype(str), labels), means)
        firsts = train[np.unique(train.labels, return_index=True)[1]]
        return Embedded(replace(firsts, names=labels.astype(str), cameras=None), means)

    def with_classes(self, data: Dataset) -> "Matcher":
        """A copy that also knows the classes of `data`. The metric stays as it is."""
        labels, groups = np.unique(data.labels, return_inverse=True)
        known = self.classes()
        classes = joined(known.data.labels, labels)
        if (repeated := np.bincount(encode(classes))[encode(classes)] > 1).any():
            raise InputError(f"The model already has a class {str(classes[repeated.argmax()])!r}.")
        rows = self.embed(replace(data, sets=None)).rows
        learner, order = copy(self.learner), np.argsort(classes)
        learner.classes_ = classes[order]
        learner.class_embeddings_ = np.vstack([known.rows, self.learner.pool(rows, groups)])[order]
        enrolled = np.append(self._is_enrolled(), np.ones(len(labels), bool))[order]
        return replace(self, learner=learner, enrolled=enrolled)

    def pairwise_distances(self, A: ArrayLike, B: ArrayLike) -> np.ndarray:
        return self.learner.pairwise_distances(self._scaled(A), self._scaled(B))

    def transform(self, X: ArrayLike) -> np.ndarray:
        return self.learner.transform(self._scaled(X))

    def predict(self, X: ArrayLike) -> np.ndarray:
        return self.learner.predict(self._scaled(X))

    def _is_enrolled(self) -> np.ndarray:
        return (
            np.zeros(len(self.learner.classes_), bool) if self.enrolled is None else self.enrolled
        )

    def _scaled(self, vectors: Any) -> Any:
        shape, length = np.shape(vectors), getattr(self.learner, "n_features_in_", None)
        if length is not None and shape[1:] != (length,):
            raise InputError(
                f"The model takes {length} features for each sample, but the data has {shape[-1]}."
            )
        return vectors if self.scales is None else vectors * self.scales

    def _in_column_order(self, data: Dataset) -> Dataset:
        """Line a table's columns up with those of the training table, by name."""
        ours, theirs = self.columns, data.columns
        if (
            not ours
            or not theirs
            or ours == theirs
            or len(ours) != len(theirs)
            or set(ours).isdisjoint(theirs)
        ):
            return data
        if missing := set(ours) - set(theirs):
            raise InputError(
                f"{data.name} lacks the column {min(missing)!r}, which the model was fitted on."
            )
        assert data.features is not None
        place = {name: index for index, name in enumerate(theirs)}
        return replace(data, features=data.features[:, [place[name] for name in ours]])
