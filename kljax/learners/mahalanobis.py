"""Whitening within classes: the start of Chen's model, and the first term of Li's."""

from collections.abc import Sequence
from typing import Literal, Self

from numpy.typing import ArrayLike

from kljax.core.linalg import whitener
from kljax.learners.moment_learner import FoldMoments, Metric, MomentLearner
from kljax.learners.moments import Moments, Weighting
from kljax.learners.settings import Auto, check_choice
from kljax.learners.space import reduce
from kljax.runtime.interrupts import interruptible
from kljax.runtime.products import in_float64


class Mahalanobis(MomentLearner):
    """M = (Σ + εI)⁻¹ for a within-class covariance Σ.

    Settings, beside those of `MomentLearner`:
        covariance: "classes" is Chen's Σ₀, the mean of the classes' covariances, so M is M₀.
            "pairs" is the covariance of the differences of similar pairs: MAHAL in Li's table.
    """

    def __init__(
        self,
        covariance: Literal["classes", "pairs"] = "classes",
        shrinkage: float | Auto = "auto",
        eps: float | None = None,
        pca: float | None = None,
    ) -> None:
        self.covariance = covariance
        self.shrinkage = shrinkage
        self.eps = eps
        self.pca = pca

    @interruptible
    def fit_pairs(self, A: ArrayLike, B: ArrayLike, same: ArrayLike) -> Self:
        """Learn from the pairs (A[i], B[i]) for which `same[i]` holds, as for "pairs"."""
        rows, similar = self._pair_rows(A, B, same)
        space = reduce(rows, self.pca)
        covariance, _ = self._listed_covariances(space, similar)
        self._keep(space, in_float64(whitener, self._ridged(covariance)), None)
        return self

    def _weighting(self) -> Weighting:
        return self.covariance

    def _solve(self, moments: Moments, folds: Sequence[FoldMoments]) -> Metric:
        return in_float64(whitener, self._ridged(moments.within())), None

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("covariance", self.covariance, "classes", "pairs")
