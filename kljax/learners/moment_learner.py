"""The fit that every closed-form learner shares: rows, then moments, then a ridge, then a solve."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from kljax.core.kissme import pair_covariances
from kljax.learners import shrinkage
from kljax.learners.base import MetricLearner
from kljax.learners.moments import Moments, Weighting
from kljax.learners.samples import Samples
from kljax.learners.settings import Auto, check_number, is_auto
from kljax.learners.space import FIT_OVERHEAD_BYTES, MATRICES_HELD, Space, principal_axes, reduce
from kljax.learners.validation import Fold, validation_sample
from kljax.runtime.interrupts import interruptible
from kljax.runtime.memory import require_memory
from kljax.runtime.products import in_float64, project, working_dtype

# A fold, the moments of its training rows, and its held-out rows in the same coordinates.
FoldMoments = tuple[Fold, Moments, np.ndarray]
# Directions as rows, and their signs if any is negative.
Metric = tuple[np.ndarray, np.ndarray | None]

VALIDATION_ROWS = 3000


class MomentLearner(MetricLearner):
    """A learner that needs only counts, means and second moments.

    Settings:
        shrinkage: the ridge on the within-class covariance, as a share of its mean variance.
            "auto" validates on the training data.
        eps: the ridge as an absolute amount, as the papers give it. It overrides `shrinkage`.
        pca: first keep this many principal components, or this share of the energy.

    Fitted attributes:
        shrinkage_, eps_: the ridge that was used, in both forms.
    """

    shrinkage: float | Auto
    eps: float | None
    _stream: Moments | None = None
    _ridge_floor = 0.3

    @property
    def _matrices_held(self) -> int:
        return MATRICES_HELD

    def _weighting(self) -> Weighting:
        raise NotImplementedError

    def _uses_all_pairs(self) -> bool:
        return False

    def _has_auto_settings(self) -> bool:
        return self.eps is None and is_auto(self.shrinkage)

    def _solve(self, moments: Moments, folds: Sequence[FoldMoments]) -> Metric:
        """The metric for these moments and the ridge `eps_`. `folds` may be empty."""
        raise NotImplementedError

    def _fit(self, samples: Samples) -> None:
        space = reduce(samples.rows, self.pca, self._matrices_held)
        self._fit_in(space, samples.with_rows(space.coordinates))

    def _fit_in(self, space: Space, samples: Samples) -> None:
        moments = self._moments(samples)
        if not self._has_auto_settings():
            self._finish(space, moments)
            return
        distinct = samples.without_copies()
        folds = self._folds(distinct)
        # Copies add no evidence, so the shrinkage is the one that the distinct rows call for.
        evidence = moments if len(distinct.rows) == len(samples.rows) else self._moments(distinct)
        self._set_ridge_for(space, moments, folds, evidence)
        self._solve_and_keep(space, moments, folds)

    def _finish(self, space: Space, moments: Moments) -> None:
        """Solve with nothing held out."""
        self._set_ridge_for(space, moments, [], moments)
        self._solve_and_keep(space, moments, [])

    def _solve_and_keep(self, space: Space, moments: Moments, folds: Sequence[FoldMoments]) -> None:
        directions, signs = self._solve(moments, folds)
        self._keep(space, directions, moments.classes.means, signs)

    def _moments(self, samples: Samples) -> Moments:
        moments = Moments.of(samples, self._weighting())
        return moments.with_dissimilar(samples) if self._uses_all_pairs() else moments

    def _folds(self, samples: Samples) -> list[FoldMoments]:
        sample, folds = validation_sample(samples, VALIDATION_ROWS)
        prepared = []
        for fold in folds:
            train, held_out = sample.subset(fold.train), sample.rows[fold.held_out]
            if train.rows.shape[1] >= len(train.rows):
                space = reduce(train.rows)
                # Dropping the last few directions lets folds of similar size share a compilation.
                width = space.coordinates.shape[1]
                width -= width % 16 if width > 64 else 0
                basis = space.lift(np.eye(space.coordinates.shape[1])[:width])
                train = train.with_rows(space.coordinates[:, :width])
                held_out = project(held_out, space.mean, basis)
            moments = self._moments(train)
            if moments.within_divisor:
                prepared.append((fold, moments, held_out))
        return prepared

    def _set_ridge_for(
        self, space: Space, moments: Moments, folds: Sequence[FoldMoments], evidence: Moments
    ) -> None:
        spread = float(np.var(moments.classes.means, axis=0).mean())
        within = moments.within()
        judged = (
            evidence.within() if evidence is not moments and evidence.within_divisor else within
        )
        rule = shrinkage.by_rule(len(within), evidence.degrees_of_freedom)
        unit = shrinkage.variance_unit(judged, spread)
        self._set_ridge(
            within,
            spread,
            space,
            lambda: shrinkage.by_validation(rule, unit, folds, self._ridge_floor),
        )

    def _set_ridge(
        self, within: np.ndarray, spread: float, space: Space, automatic: Callable[[], float]
    ) -> None:
        unit = shrinkage.variance_unit(within, spread)
        if self.eps is not None:
            self.shrinkage_ = self.eps / unit
        else:
            self.shrinkage_ = automatic() if is_auto(self.shrinkage) else float(self.shrinkage)
        self.eps_ = self.shrinkage_ * unit if self.eps is None else float(self.eps)
        if self.eps_ == 0:
            shrinkage.check_full_rank(within, space.mean.dtype)

    def _listed_covariances(self, space: Space, similar: np.ndarray) -> list[np.ndarray]:
        """For `fit_pairs`: Li eq. 6 on the space's first and second halves. It sets the ridge."""
        halves = np.split(space.coordinates.astype(np.float64), 2)
        covariances = [
            np.array(matrix) for matrix in in_float64(pair_covariances, *halves, similar)
        ]
        spread = float(np.var(space.coordinates, axis=0).mean())
        rule = shrinkage.by_rule(len(covariances[0]), int(similar.sum()))
        self._set_ridge(covariances[0], spread, space, lambda: rule)
        return covariances

    def _ridged(self, covariance: np.ndarray) -> np.ndarray:
        """Add the ridge, in place."""
        covariance[np.diag_indices_from(covariance)] += self.eps_
        return covariance

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("shrinkage", self.shrinkage, "auto", zero=True)
        check_number("eps", self.eps, None, zero=True)

    def _start_afresh(self) -> None:
        super()._start_afresh()
        self.__dict__.pop("_stream", None)

    def _why_no_stream(self) -> str | None:
        """Why this learner cannot take its rows in parts, if it cannot."""
        if self.__sklearn_is_fitted__() and self._stream is None:
            return "a model that was fitted whole, or loaded, keeps no moments; start from a clone"
        return None

    def _can_stream(self) -> bool:
        if reason := self._why_no_stream():
            raise AttributeError(f"partial_fit is not available: {reason}.")
        return True

    @available_if(_can_stream)
    @interruptible
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        cameras: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """Add rows, and refit on all that were added, from their moments alone.

        At fixed settings the result equals `fit` on the same rows; "auto" settings follow their
        rules, as nothing can be held out. Each class must arrive whole, except for
        `KLDiscriminant`. `classes` is scikit-learn's argument, and is not needed. It may also
        come third, as it does there.
        """
        if cameras is not None and _lists_the_classes(cameras, y):
            cameras = None
        self._absorb(self._part_moments(X, y, cameras))
        return self

    def _part_moments(self, X: ArrayLike, y: ArrayLike, cameras: ArrayLike | None) -> Moments:
        self._check_settings()
        samples, labels, views = self._samples(X, y, cameras, None, reset=self._stream is None)
        width = samples.rows.shape[1]
        self._dtype = working_dtype(samples.rows)
        require_memory(
            FIT_OVERHEAD_BYTES + 8 * max(self._matrices_held, MATRICES_HELD) * width**2,
            f"partial_fit on {width} features",
            "Use `fit`, which works in the span",
        )
        # The spread of all the rows gives the principal axes, and the span while rows are few.
        earlier = 0 if self._stream is None else self._stream.classes.counts.sum()
        with_views = (
            self._uses_all_pairs() or self.pca is not None or earlier + len(samples.rows) <= width
        )
        return Moments.of(samples, self._weighting(), with_views, labels, views)

    def _absorb(self, part: Moments) -> None:
        self._stream = moments = part if self._stream is None else self._stream.merged(part)
        if len(moments.classes.counts) < 2 or not moments.within_divisor:
            return  # Not fitted yet: later parts may bring what is missing.
        mean = moments.classes.mean.astype(self._dtype)
        space = Space.unchanged(mean, np.empty((0, len(mean))))
        pca = 1.0 if self.pca is None and len(mean) >= moments.classes.counts.sum() else self.pca
        if pca is not None:
            axes = principal_axes(moments.total_scatter(), pca, mean.dtype)[1]
            space = Space(mean, space.coordinates, lambda weights: weights @ axes, axes @ mean)
            moments = moments.along(axes)
        self._finish(space, moments)
        self.classes_ = moments.classes.labels


def _lists_the_classes(values: ArrayLike, y: ArrayLike) -> bool:
    """Were these cameras, each row would have its own, which is the same as having none."""
    listed = np.ravel(values).tolist()
    return len(set(listed)) == len(listed) and set(np.ravel(y).tolist()) <= set(listed)
