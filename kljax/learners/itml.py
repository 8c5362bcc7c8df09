"""ITML: information-theoretic metric learning (Davis et al., ICML 2007)."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from kljax import core
from kljax.errors import InputError
from kljax.learners.base import MetricLearner
from kljax.learners.pairs import draw_pairs
from kljax.learners.samples import Samples, group_means
from kljax.learners.settings import Auto, check_number, is_auto
from kljax.learners.space import Space, reduce
from kljax.retrieval.distances import squared_norms
from kljax.runtime.interrupts import interruptible
from kljax.runtime.products import in_float64

MOST_PAIRS = 2000  # Of each kind, for pairs="auto".


class ITML(MetricLearner):
    """The M nearest to I that keeps similar pairs within one bound and others beyond another.

    Settings:
        gamma: the weight of the slack; larger values enforce the bounds harder.
        bounds: the squared distances (similar, dissimilar). "auto" takes the 5th and 95th
            percentiles over the dissimilar pairs, which follow the data's scale.
        pairs: how many pairs of each kind `fit` draws. "auto" is one for each row, up to 2,000.
        tol, max_iter: stop when a sweep changes the multipliers by this share, or after this many.
        pca: first keep this many principal components, or this share of the energy.

    Fitted attributes:
        bounds_, n_iter_, status_.
    """

    def __init__(
        self,
        gamma: float = 1.0,
        bounds: tuple[float, float] | Auto = "auto",
        pairs: int | Auto = "auto",
        tol: float = 1e-3,
        max_iter: int = 1000,
        pca: float | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.gamma = gamma
        self.bounds = bounds
        self.pairs = pairs
        self.tol = tol
        self.max_iter = max_iter
        self.pca = pca
        self.random_state = random_state

    @interruptible
    def fit_pairs(self, A: ArrayLike, B: ArrayLike, same: ArrayLike) -> Self:
        """Learn from the pairs (A[i], B[i]), which are similar where `same[i]` holds.

        The similar pairs are visited first, each kind in the order given.
        """
        rows, similar = self._pair_rows(A, B, same)
        space = reduce(rows, self.pca)
        order = np.argsort(~similar, kind="stable")
        self._keep(space, self._solve(space, order, order + len(order), similar[order]), None)
        return self

    def _fit(self, samples: Samples) -> None:
        space, rng = reduce(samples.rows, self.pca), np.random.default_rng(self.random_state)
        count = min(len(samples.rows), MOST_PAIRS) if is_auto(self.pairs) else int(self.pairs)
        near, far = draw_pairs(samples, count, True, rng), draw_pairs(samples, count, False, rng)
        first, second = np.hstack([near, far])
        directions = self._solve(space, first, second, np.arange(len(first)) < len(near[0]))
        self._keep(space, directions, group_means(space.coordinates, samples.classes))

    def _solve(
        self, space: Space, first: np.ndarray, second: np.ndarray, similar: np.ndarray
    ) -> np.ndarray:
        differences = np.subtract(
            space.coordinates[first], space.coordinates[second], dtype=np.float64
        )
        distances = squared_norms(differences)
        # Identical rows have no direction to constrain, though rounding may seem to give them one.
        apart = distances > 1e-10 * distances.max()
        differences[~apart] = 0
        if not apart.any():
            raise InputError(
                "The two rows of every pair are identical, so there is nothing to learn."
            )
        if is_auto(self.bounds):
            typical = apart & ~similar if (apart & ~similar).any() else apart
            self.bounds_ = np.percentile(distances[typical], (5, 95))
        else:
            self.bounds_ = np.array(self.bounds, np.float64)
        run = in_float64(
            core.itml_solve,
            differences,
            np.where(similar, 1.0, -1.0),
            np.where(similar, *self.bounds_),
            float(self.gamma),
            float(self.tol),
            int(self.max_iter),
        )
        self._record(run, remedy="Lower `gamma`")
        return np.linalg.cholesky(run.value).T

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("gamma", self.gamma)
        check_number("pairs", self.pairs, "auto", whole=True)
        check_number("tol", self.tol, zero=True)
        check_number("max_iter", self.max_iter, whole=True)
        check_number("random_state", self.random_state, None, zero=True, whole=True)
        if not is_auto(self.bounds):
            if np.shape(self.bounds) != (2,):
                raise InputError(
                    f"`bounds` must be two squared distances or 'auto', not {self.bounds!r}."
                )
            for bound in self.bounds:
                check_number("bounds", bound)
