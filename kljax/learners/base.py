"""What every learner shares: validation of input, distances, prediction and the fitted state."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, TransformerTags, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from kljax import core
from kljax.errors import InputError
from kljax.labels import as_labels, encode
from kljax.learners.samples import Samples, check_learnable, group_means
from kljax.learners.settings import check_pca
from kljax.learners.space import Space, fix_signs, reduce
from kljax.retrieval.distances import Gallery
from kljax.retrieval.scoring import distance_blocks
from kljax.runtime.arrays import dense, within_range
from kljax.runtime.interrupts import interruptible
from kljax.runtime.memory import require_memory
from kljax.runtime.products import product, project, working_dtype

FLOATS = (np.float64, np.float32, np.float16)


class MetricLearner(ClassNamePrefixFeaturesOutMixin, ClassifierMixin, BaseEstimator):
    """A learned distance: Σₖ signₖ (componentₖ · (x − z))², unless a learner says otherwise.

    Fitted attributes:
        classes_: the distinct labels, sorted.
        class_embeddings_: the mean embedding of each class.
        mean_: the training mean, which is subtracted first.
        components_: the directions, as rows. None stands for the identity.
        signs_: +1 for each direction, then −1 for any that an indefinite metric subtracts.
    """

    pca: float | None
    components_: np.ndarray | None
    _learns_from_singletons: ClassVar[bool] = False
    __metadata_request__fit: ClassVar = {"cameras": True, "sets": True}

    @interruptible
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        cameras: ArrayLike | None = None,
        sets: ArrayLike | None = None,
    ) -> Self:
        """Learn from rows `X` with labels `y` of any kind.

        With `cameras`, learners that are defined on pairs use only pairs that cross cameras.
        Rows of one class and one of `sets`, such as a track, stay together when settings are
        validated. Copies and near copies do so unmarked.
        """
        self._start_afresh()
        samples, classes, _ = self._samples(X, y, cameras, sets, reset=True)
        if (
            classes.dtype.kind == "f"
            and len(classes) == len(samples.rows) > 1
            and np.any(classes % 1)
        ):
            raise InputError("The labels look continuous: every class has a single sample.")
        check_learnable(samples.counts, self._learns_from_singletons)
        self._fit(samples)
        self.classes_ = classes
        return self

    def embed(self, X: ArrayLike) -> np.ndarray:
        """Rows in the form that `distances_to` compares. Every learner has one."""
        check_is_fitted(self)
        return self._embed(self._rows(X, reset=False))

    def distances_to(self, gallery: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """A function from embedded queries to their distances to this embedded gallery."""
        split = np.count_nonzero(self.signs_ > 0)
        if split == len(self.signs_):
            return Gallery(gallery).distances_from
        added, taken = Gallery(gallery[:, :split]), Gallery(gallery[:, split:])
        return lambda rows: (
            added.distances_from(rows[:, :split]) - taken.distances_from(rows[:, split:])
        )

    def pool(self, embedded: np.ndarray, sets: ArrayLike) -> np.ndarray:
        """One embedding for each set of rows, such as a track, in the order of the sorted sets."""
        return group_means(embedded, encode(as_labels(sets, "sets", len(embedded)))).astype(
            embedded.dtype
        )

    def pairwise_distances(
        self,
        A: ArrayLike,
        B: ArrayLike | None = None,
        a_sets: ArrayLike | None = None,
        b_sets: ArrayLike | None = None,
    ) -> np.ndarray:
        """Squared distances from each row of `A` to each row of `B`, which defaults to `A`.

        Rows with the same label in `a_sets` or `b_sets` are matched as one, in sorted order.
        """
        queries = self.embed(A)
        gallery = queries if B is None else self.embed(B)
        queries = queries if a_sets is None else self.pool(queries, a_sets)
        gallery = gallery if b_sets is None else self.pool(gallery, b_sets)
        # Rows with a close match are copied to be checked, and an indefinite metric has two parts.
        copies = 2.5 if self._is_euclidean() else 3.5
        require_memory(
            queries.itemsize * copies * len(queries) * len(gallery)
            + queries.nbytes
            + gallery.nbytes,
            f"A matrix of {len(queries)} by {len(gallery)} distances",
            "Pass fewer rows at a time",
        )
        return self.distances_to(gallery)(queries)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class with the nearest mean embedding."""
        queries, means = self.embed(X), self._class_embeddings()
        blocks = distance_blocks(self.distances_to(means), queries, len(means))
        return self.classes_[np.concatenate([block.argmin(axis=1) for block in blocks])]

    def _is_euclidean(self) -> bool:
        """Whether the learned distance is the Euclidean one between embeddings."""
        return True

    def _is_quadratic(self) -> bool:
        """Whether the learned distance is (x − z)ᵀ M (x − z) for some M."""
        return True

    @available_if(lambda self: self._is_euclidean())
    def transform(self, X: ArrayLike) -> np.ndarray:
        """Vectors whose squared Euclidean distance is the learned one."""
        return self.embed(X)

    @available_if(lambda self: self._is_euclidean())
    def fit_transform(
        self,
        X: ArrayLike,
        y: ArrayLike,
        cameras: ArrayLike | None = None,
        sets: ArrayLike | None = None,
    ) -> np.ndarray:
        return self.fit(X, y, cameras, sets).embed(X)

    __metadata_request__fit_transform: ClassVar = {"cameras": True, "sets": True}

    @available_if(lambda self: self._is_quadratic())
    def get_mahalanobis_matrix(self) -> np.ndarray:
        """M, for the distance (x − z)ᵀ M (x − z)."""
        check_is_fitted(self)
        width, components = self.n_features_in_, self._quadratic_components()
        require_memory(
            8 * width * (width + 3 * len(self.signs_)),
            f"A {width} by {width} matrix",
            "Use `components_` instead",
        )
        if components is None:
            return np.eye(width)
        columns = components.T.astype(np.float64)
        return product(columns * self.signs_, columns)

    def _quadratic_components(self) -> np.ndarray | None:
        return self.components_

    def _fit(self, samples: Samples) -> None:
        raise NotImplementedError

    def _check_settings(self) -> None:
        check_pca(self.pca)

    def _embed(self, rows: np.ndarray) -> np.ndarray:
        if self.components_ is None:
            return rows.astype(self.mean_.dtype)
        return project(rows, self.mean_, self.components_)

    def _keep(
        self,
        space: Space,
        directions: np.ndarray,
        class_means: np.ndarray | None,
        signs: np.ndarray | None = None,
    ) -> None:
        """Store a metric. `directions` and `class_means` are in the space's coordinates."""
        if not np.isfinite(directions).all():
            raise InputError("The learned metric is not finite. Raise `shrinkage`, or set `pca`.")
        components = space.lift(directions).astype(space.mean.dtype)
        flips = fix_signs(components)[:, None]
        self.mean_, self.components_ = space.mean, components
        self.signs_ = np.ones(len(components), np.int8) if signs is None else signs.astype(np.int8)
        if class_means is not None:
            centred = (class_means - space.origin).astype(components.dtype)
            self.class_embeddings_ = product(centred, (directions * flips).astype(components.dtype))

    def _keep_principal(self, samples: Samples) -> Samples:
        """Store an embedding that only applies `pca`, if it is set. Gives the samples after it."""
        if self.pca is not None:
            space = reduce(samples.rows, self.pca)
            samples = samples.with_rows(space.coordinates)
            self._keep(space, np.eye(samples.rows.shape[1]), samples.class_means)
        else:
            dtype, width = working_dtype(samples.rows), samples.rows.shape[1]
            self.mean_, self.components_ = np.zeros(width, dtype), None
            self.class_embeddings_ = samples.class_means.astype(dtype)
            self.signs_ = np.ones(width, np.int8)
        return samples

    def _record(self, run: "core.Solution", remedy: str) -> None:
        """Store how an iterative solver fared. Raise if it failed, and warn if it was cut short."""
        self.n_iter_, self.status_ = int(run.iterations), core.Status(int(run.status)).name.lower()
        self.history_ = np.array(run.history[: self.n_iter_ + 1])
        if self.status_ not in ("converged", "stalled", "max_iterations"):
            raise InputError(
                f"The solver failed ({self.status_}) after {self.n_iter_} steps. {remedy}."
            )
        if self.status_ != "converged":
            when = "when it stalled at step " if self.status_ == "stalled" else "at max_iter="
            message = f"{type(self).__name__} had not converged {when}{self.n_iter_}."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)

    def _class_embeddings(self) -> np.ndarray:
        if not hasattr(self, "class_embeddings_"):
            raise InputError("This model was fitted on pairs, so it knows no classes. Use `fit`.")
        return self.class_embeddings_

    def _start_afresh(self) -> None:
        self._check_settings()
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)

    def _rows(self, X: ArrayLike, reset: bool) -> np.ndarray:
        try:
            with np.errstate(over="ignore", invalid="ignore"):
                rows = validate_data(self, dense(X), reset=reset, dtype=FLOATS)
        except ValueError as error:
            # After its first line, scikit-learn's message about NaN advertises other estimators.
            text = str(error)
            raise InputError(text.splitlines()[0] if "contains NaN" in text else text) from None
        return within_range(rows)

    def _samples(
        self,
        X: ArrayLike,
        y: ArrayLike,
        cameras: ArrayLike | None,
        sets: ArrayLike | None,
        reset: bool,
    ) -> tuple[Samples, np.ndarray, np.ndarray | None]:
        """The checked samples, then the labels that their class and camera codes stand for."""
        if y is None:
            raise InputError("This learner requires y to be passed, but the target y is None.")
        rows = self._rows(X, reset)
        labels = np.asarray(y)
        labels = column_or_1d(labels, warn=True) if labels.shape[1:] == (1,) else labels
        classes, codes = np.unique(as_labels(labels, "y", len(rows)), return_inverse=True)
        tracks = None if sets is None else encode(as_labels(sets, "sets", len(rows)))
        if cameras is None:
            return Samples(rows, codes, None, tracks), classes, None
        names, views = np.unique(as_labels(cameras, "cameras", len(rows)), return_inverse=True)
        return Samples(rows, codes, views, tracks), classes, names

    def _pair_rows(
        self, A: ArrayLike, B: ArrayLike, same: ArrayLike
    ) -> tuple[np.ndarray, np.ndarray]:
        """For `fit_pairs`: the rows of A, then those of B, and which pairs are similar."""
        self._start_afresh()
        first, second = self._rows(A, reset=True), self._rows(B, reset=False)
        if len(first) != len(second):
            raise InputError(f"A has {len(first)} rows and B has {len(second)}; they must pair up.")
        flags = as_labels(same, "same", len(first))
        if flags.dtype.kind not in "bifu" or not np.isin(flags, (-1, 0, 1)).all():
            raise InputError(
                "`same` must be True or 1 for similar pairs, and False, 0 or -1 otherwise."
            )
        if not (flags > 0).any():
            raise InputError("`same` marks no pair as similar.")
        return np.concatenate([first, second]), flags > 0

    @property
    def _n_features_out(self) -> int:
        return len(self.signs_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "signs_")

    def __sklearn_tags__(self) -> Tags:
        tags: Any = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags = TransformerTags() if self._is_euclidean() else None
        return tags
