"""XQDA: cross-view quadratic discriminant analysis (Liao et al., CVPR 2015)."""

from collections.abc import Sequence

import numpy as np

from kljax.core.xqda import xqda_directions
from kljax.errors import InputError
from kljax.learners.moment_learner import FoldMoments, Metric, MomentLearner
from kljax.learners.moments import Moments, Weighting
from kljax.learners.settings import Auto, check_number
from kljax.runtime.lapack import eigenpairs_above
from kljax.runtime.products import in_float64

LARGEST_FULL_SOLVE = 6000  # Dimensions.


class XQDA(MomentLearner):
    """KISSME in the directions where dissimilar pairs vary more than similar ones.

    It uses every pair that crosses cameras, or every pair when there are none. The ridge goes on
    the similar pairs' covariance alone; Liao's is `eps=0.001`.

    Settings, beside those of `MomentLearner`:
        n_components: keep at most this many directions.
    """

    _matrices_held = 12
    _ridge_floor = 1.0  # Its ridge also decides which directions are dropped, so it wants more.

    def __init__(
        self,
        n_components: int | None = None,
        shrinkage: float | Auto = "auto",
        eps: float | None = None,
        pca: float | None = None,
    ) -> None:
        self.n_components = n_components
        self.shrinkage = shrinkage
        self.eps = eps
        self.pca = pca

    def _solve(self, moments: Moments, folds: Sequence[FoldMoments]) -> Metric:
        ratios, directions = self._directions(moments)
        useful = np.count_nonzero(ratios[: self.n_components] > 1 + 1e-9)
        if not useful:
            return directions[:1], None
        return directions[:useful] * np.sqrt(1 - 1 / ratios[:useful, None]), None

    def _directions(self, moments: Moments) -> tuple[np.ndarray, np.ndarray]:
        if len(moments.within_sum) > LARGEST_FULL_SOLVE:
            # In place, and for the wanted directions only, LAPACK needs a third of the memory.
            similar = self._ridged(moments.within()).astype(np.float32)
            found = eigenpairs_above(1, moments.dissimilar().astype(np.float32), similar)
            if found is None:
                raise InputError(
                    "The similar pairs' covariance cannot be inverted. Raise `shrinkage`."
                )
            if len(found[0]):
                return found[0][::-1], found[1][::-1].copy()
        return in_float64(xqda_directions, self._ridged(moments.within()), moments.dissimilar())

    def _weighting(self) -> Weighting:
        return "pairs"

    def _uses_all_pairs(self) -> bool:
        return True

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("n_components", self.n_components, None, whole=True)
