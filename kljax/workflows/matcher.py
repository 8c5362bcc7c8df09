"""The whole recipe from images or vectors to classes: features, scales, metric and threshold."""

from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import has_fit_parameter

from kljax.data.dataset import Dataset
from kljax.data.loading import Roles, in_column_order
from kljax.data.roles import Expected, as_text
from kljax.errors import InputError
from kljax.features import Extractor
from kljax.labels import encode, joined
from kljax.learners.base import MetricLearner
from kljax.learners.discriminant.fusion import Fusion, block_table
from kljax.retrieval.distances import squared_norms
from kljax.retrieval.search import search
from kljax.retrieval.verification import Calibration
from kljax.runtime.arrays import as_numbers
from kljax.runtime.progress import progress_bar
from kljax.sightings import fingerprints, first_rows
from kljax.workflows.extraction import vector_blocks, vectors_of

EMBEDDED_AT_ONCE = 4096
UNKNOWN = "unknown"


def check_class_names(labels: np.ndarray) -> None:
    """For a model with a threshold."""
    if UNKNOWN in labels.astype(str):
        raise InputError(
            f"A class is called {UNKNOWN!r}, which is the answer for strangers. Rename it."
        )


@dataclass(frozen=True)
class Embedded:
    """A data set's entries in a model's space. A set of samples is one entry."""

    data: Dataset  # The first sample of each entry.
    rows: np.ndarray
    trained_on: int = 0  # How many of the samples the model was fitted on, if that was asked.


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
    training: np.ndarray | None = None  # The training samples' fingerprints.

    @classmethod
    def around(cls, learner: MetricLearner) -> "Matcher":
        """For a learner that was fitted by hand. The matcher takes over its columns' names."""
        if not hasattr(learner, "feature_names_in_"):
            return cls(learner)
        unnamed = copy(learner)
        delattr(unnamed, "feature_names_in_")
        return cls(unnamed, columns=tuple(learner.feature_names_in_))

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
            takes_sets = data.sets is not None and has_fit_parameter(learner, "sets")
            sets = {"sets": data.set_codes()} if takes_sets else {}
            learner.fit(matcher._scaled(vectors), ids, data.cameras, **sets)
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

    def expecting(self, roles: Roles, needs_ids: bool = False) -> Expected:
        """What a reader should know about data for this model."""
        return Expected(roles or {}, self.learner.n_features_in_, self.columns, needs_ids)

    def embed(self, data: Dataset, count_trained: bool = False) -> Embedded:
        """Stream the data through the features and the metric."""
        blocks = vector_blocks(
            in_column_order(data, self.columns), self.extractor, EMBEDDED_AT_ONCE
        )
        rows, trained_on = np.empty(0), 0
        with progress_bar("Embedding", len(data)) as advance:
            for start, vectors in zip(range(0, len(data), EMBEDDED_AT_ONCE), blocks, strict=True):
                part = self.learner.embed(self._scaled(vectors))
                rows = rows if start else np.empty((len(data), part.shape[1]), part.dtype)
                rows[start : start + len(part)] = part
                if count_trained and self.training is not None:
                    trained_on += int(np.isin(fingerprints(vectors), self.training).sum())
                advance(len(part))
        if count_trained:
            trained_on = max(trained_on, self._in_whole_training_classes(rows, data.labels))
        if data.sets is None:
            return Embedded(replace(data, features=None), rows, trained_on)
        sets = data.set_codes()
        names = np.where(np.bincount(sets)[sets] > 1, data.set_names(), data.names)
        order = np.argsort(firsts := first_rows(sets))
        entries = replace(data, features=None, names=names)[firsts[order]]
        return Embedded(entries, self.learner.pool(rows, sets)[order], trained_on)

    def classes(self, train: Dataset | None = None) -> Embedded:
        """The class means, as a gallery. The training data gives each a picture."""
        means, labels = self.learner._class_embeddings(), self.learner.classes_
        if train is None:
            return Embedded(Dataset("The classes", labels.astype(str), labels), means)
        firsts = train[first_rows(train.labels)]
        return Embedded(replace(firsts, names=labels.astype(str), cameras=None), means)

    def with_classes(self, data: Dataset) -> "Matcher":
        """A copy that also knows the classes of `data`. The metric stays as it is."""
        labels, groups = np.unique(data.labels, return_inverse=True)
        if self.calibration is not None:
            check_class_names(labels)
        known = self.classes()
        classes = joined(known.data.labels, labels)
        codes = encode(as_text(classes.astype(str)))
        repeated = np.isin(codes, codes[-len(labels) :]) & (np.bincount(codes)[codes] > 1)
        if repeated.any():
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

    def checked(self, vectors: Any) -> np.ndarray:
        """Rows with the model's features. A data frame's columns are taken by name."""
        if (names := getattr(vectors, "columns", None)) is not None:
            frame = Dataset(
                "The table",
                np.empty(0),
                features=np.asarray(vectors),
                columns=tuple(map(str, names)),
            )
            vectors = in_column_order(frame, self.columns).features
        vectors = np.atleast_2d(as_numbers(vectors))
        shape, length = vectors.shape, getattr(self.learner, "n_features_in_", None)
        if length is not None and shape[1:] != (length,):
            raise InputError(
                f"The model takes {length} features for each sample, but the data has {shape[-1]}."
            )
        return vectors

    def _is_enrolled(self) -> np.ndarray:
        return (
            np.zeros(len(self.learner.classes_), bool) if self.enrolled is None else self.enrolled
        )

    def _scaled(self, vectors: Any) -> np.ndarray:
        return self.checked(vectors) if self.scales is None else self.checked(vectors) * self.scales

    def _in_whole_training_classes(self, rows: np.ndarray, labels: np.ndarray) -> int:
        """Without fingerprints, a class's training samples still show by having its very mean."""
        known = getattr(self.learner, "class_embeddings_", None)
        if known is None or len(known := known[~self._is_enrolled()]) < 2:
            return 0
        codes, means = encode(labels), self.learner.pool(rows, labels)
        counts, distances = np.bincount(codes), search(means, known, 2)[0]
        # Fresh samples' mean would be off by about their variance over their count.
        by_chance = np.bincount(codes, squared_norms(rows - means[codes])) / counts**2
        return int(counts[distances[:, 0] < 1e-5 * by_chance + 1e-10 * distances[:, 1]].sum())
