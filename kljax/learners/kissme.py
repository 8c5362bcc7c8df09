"""KISSME (Köstinger et al., CVPR 2012) and Li's balanced form of it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from kljax.core.kissme import balanced_kissme_axes
from kljax.errors import InputError
from kljax.learners.moment_learner import FoldMoments, Metric, MomentLearner
from kljax.learners.moments import Moments, Weighting
from kljax.learners.pairs import shuffled_pairs
from kljax.learners.samples import Samples
from kljax.learners.settings import Auto, check_choice, check_number, is_auto
from kljax.learners.space import reduce
from kljax.learners.validation import choose
from kljax.runtime.blocks import row_blocks
from kljax.runtime.interrupts import interruptible
from kljax.runtime.products import in_float64, scatter, working_dtype

# Falling, since a value that leaves no metric gives way to the next. At 0 there is always one.
GAMMAS = (1.2, 1.0, 0.8, 0.5, 0.0)
MOST_SAMPLED_NEGATIVES = 1_000_000


class BalancedKISSME(MomentLearner):
    """M = Σ_similar⁻¹ − γ Σ_dissimilar⁻¹: Li eqs. 4 to 6. The ridge goes on both covariances.

    Settings, beside those of `MomentLearner`:
        gamma: Li's balance. "auto" validates among values that leave a metric.
        psd: project M onto the PSD cone. Without that, M may be indefinite and there is no
            `transform`.
        negatives: "all" uses every dissimilar pair, exactly. "sampled" shuffles the partners of
            the similar pairs, as the KISSME toolbox does, seeded by `random_state`.

    Fitted attributes:
        gamma_: the balance that was used.
    """

    gamma: float | Auto

    def __init__(
        self,
        gamma: float | Auto = "auto",
        psd: bool = True,
        negatives: Literal["all", "sampled"] = "all",
        shrinkage: float | Auto = "auto",
        eps: float | None = None,
        pca: float | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.gamma = gamma
        self.psd = psd
        self.negatives = negatives
        self.shrinkage = shrinkage
        self.eps = eps
        self.pca = pca
        self.random_state = random_state

    @interruptible
    def fit_pairs(self, A: ArrayLike, B: ArrayLike, same: ArrayLike) -> Self:
        """Learn from the pairs (A[i], B[i]), which are similar where `same[i]` holds."""
        rows, similar = self._pair_rows(A, B, same)
        if similar.all():
            raise InputError("`same` marks every pair as similar; KISSME needs both kinds.")
        space = reduce(rows, self.pca)
        near, far = self._listed_covariances(space, similar)
        directions, signs = self._balance(near, far, folds=[])
        self._keep(space, directions, None, signs)
        return self

    def _moments(self, samples: Samples) -> Moments:
        moments = super()._moments(samples)
        if self.negatives == "all" or not moments.similar_pairs:
            return moments
        count = int(min(moments.similar_pairs, MOST_SAMPLED_NEGATIVES))
        first, second = shuffled_pairs(samples, count, np.random.default_rng(self.random_state))
        rows = samples.rows.astype(working_dtype(samples.rows), copy=False)
        blocks = row_blocks((len(first), rows.shape[1]))
        total = sum(scatter(rows[first[b]] - rows[second[b]]).astype(np.float64) for b in blocks)
        return replace(moments, final_dissimilar=np.divide(total, len(first)))

    def _solve(self, moments: Moments, folds: Sequence[FoldMoments]) -> Metric:
        return self._balance(moments.within(), moments.dissimilar(), folds)

    def _balance(
        self, similar: np.ndarray, dissimilar: np.ndarray, folds: Sequence[FoldMoments]
    ) -> Metric:
        gammas = [float(self.gamma)] if not is_auto(self.gamma) else self._gammas_to_try(folds)
        covariances = self._ridged(similar), self._ridged(dissimilar)
        for gamma in gammas:
            if metric := self._metric(*covariances, gamma):
                self.gamma_ = gamma
                return metric
        raise InputError(
            f"With gamma={gammas[-1]:g}, the KISSME matrix has no positive eigenvalue: similar "
            "pairs are no closer than others in any direction. Lower `gamma` in BalancedKISSME."
        )

    def _gammas_to_try(self, folds: Sequence[FoldMoments]) -> Sequence[float]:
        precisions = []
        for fold, moments, held_out in folds:
            covariances = self._ridged(moments.within()), self._ridged(moments.dissimilar())
            scores = np.full((len(GAMMAS), len(held_out)), np.nan)
            for index, gamma in enumerate(GAMMAS):
                if metric := self._metric(*covariances, gamma):
                    scores[index] = fold.precisions(held_out @ metric[0].T, metric[1])
            precisions.append(scores)
        return GAMMAS[GAMMAS.index(choose(GAMMAS, precisions, GAMMAS.index(1.0))) :]

    def _metric(self, similar: np.ndarray, dissimilar: np.ndarray, gamma: float) -> Metric | None:
        """M's axes, each scaled by the root of its eigenvalue. None if none is positive."""
        values, axes = in_float64(balanced_kissme_axes, similar, dissimilar, gamma)
        if not np.isfinite(values).all():
            raise InputError(
                "A pair covariance cannot be inverted. Raise `shrinkage`, or set `pca`."
            )
        # Relative to each direction's own scale, since columns may differ hugely in theirs.
        weights = values * np.vecdot(axes @ similar, axes)
        if weights.max() <= 1e-9:
            return None
        kept = weights > 1e-9 if self.psd else np.abs(weights) > 1e-9
        return axes[kept] * np.sqrt(np.abs(values[kept, None])), np.sign(values[kept])

    def _weighting(self) -> Weighting:
        return "pairs"

    def _uses_all_pairs(self) -> bool:
        return self.negatives == "all"

    def _has_auto_settings(self) -> bool:
        return super()._has_auto_settings() or is_auto(self.gamma)

    def _is_euclidean(self) -> bool:
        return self.psd

    def _why_no_stream(self) -> str | None:
        return (
            "sampled negatives need every row"
            if self.negatives != "all"
            else super()._why_no_stream()
        )

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("gamma", self.gamma, "auto", zero=True)
        check_choice("psd", self.psd, True, False)
        check_choice("negatives", self.negatives, "all", "sampled")
        check_number("random_state", self.random_state, None, zero=True, whole=True)


class KISSME(BalancedKISSME):
    """M = Σ_similar⁻¹ − Σ_dissimilar⁻¹: `BalancedKISSME` at γ = 1, with its other settings."""

    gamma = 1.0

    def __init__(
        self,
        psd: bool = True,
        negatives: Literal["all", "sampled"] = "all",
        shrinkage: float | Auto = "auto",
        eps: float | None = None,
        pca: float | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.psd = psd
        self.negatives = negatives
        self.shrinkage = shrinkage
        self.eps = eps
        self.pca = pca
        self.random_state = random_state
