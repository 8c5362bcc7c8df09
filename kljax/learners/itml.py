"""ITML: information-theoretic metric learning (Davis et al., ICML 2007)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from kljax import core
from kljax.errors import InputError
from kljax.learners.base import Fit
from kljax.learners.iterative import UnweightedLearner, record_run
from kljax.learners.pairs import draw_pairs, listed_pairs
from kljax.learners.samples import Samples
from kljax.learners.settings import Auto, Bounds, Count, NonNegative, Pca, Positive, Seed, is_auto
from kljax.learners.space import reduce
from kljax.model.metric import Metric
from kljax.runtime.devices import call_in_float64
from kljax.runtime.interrupts import interruptible
from kljax.runtime.products import squared_norms

MOST_PAIRS = 2000  # Of each kind, for pairs="auto".


@dataclass(repr=False, eq=False)
class ITML(UnweightedLearner):
    """The M nearest to I that keeps similar pairs within one bound and others beyond another.

    Args:
        gamma: the weight of the slack; larger values enforce the bounds harder.
        bounds: the squared distances (similar, dissimilar). "auto" takes the 5th and 95th
            percentiles over the dissimilar pairs, which follow the data's scale.
        pairs: how many pairs of each kind `fit` draws. "auto" is one for each row, up to 2,000.
        tol: stop when a sweep over the pairs changes their multipliers by this share.
        max_iter: the most sweeps.
        pca: first keep this many principal components, or this share of the energy.
        random_state: the seed for drawing pairs.

    Attributes:
        bounds_: the bounds that were used.
        n_iter_: the sweeps that were made.
        status_: why they stopped.

    Example:
        >>> import kljax
        >>> X, y = [[0.0, 0], [1, 4], [3, 1], [4, 5]], ["a", "a", "b", "b"]
        >>> kljax.ITML().fit(X, y).predict([[1.0, 6], [3.0, -1]]).tolist()
        ['a', 'b']
    """

    gamma: Positive = 1.0
    bounds: Bounds | Auto = "auto"
    pairs: Count | Auto = "auto"
    tol: NonNegative = 1e-3
    max_iter: Count = 1000
    pca: Pca = None
    random_state: Seed | None = 0

    @interruptible
    def fit_pairs(self, A: ArrayLike, B: ArrayLike, same: ArrayLike) -> Self:
        """Learn from listed pairs. The model then knows no classes.

        The similar pairs are visited first, and each kind in the order given.

        Args:
            A: the first row of each pair.
            B: the second row of each pair.
            same: True or 1 for a similar pair, and False, 0 or −1 for a dissimilar one.

        Example:
            >>> import kljax, numpy as np
            >>> A, B = np.tile(np.eye(2), (4, 1)), np.zeros((8, 2))
            >>> M = kljax.ITML(bounds=(0.5, 2)).fit_pairs(A, B, [1, 0] * 4).get_mahalanobis_matrix()
            >>> bool(M[0, 0] < 1 < M[1, 1])
            True
        """
        self._start_afresh()
        samples, similar = listed_pairs(self._rows(A, True), self._rows(B, False), same, False)
        space, samples = reduce(samples, self.pca)
        order = np.argsort(~similar, kind="stable")
        metric = self._solve(samples.rows[order], samples.rows[order + len(order)], similar[order])
        return self._keep(space.lifted(metric, samples.rows[:1])[0], None)

    def _learn(self, samples: Samples) -> Fit:
        space, samples = reduce(samples, self.pca)
        rng = np.random.default_rng(self.random_state)
        count = min(len(samples.rows), MOST_PAIRS) if is_auto(self.pairs) else int(self.pairs)
        near, far = draw_pairs(samples, count, True, rng), draw_pairs(samples, count, False, rng)
        first, second = samples.rows[np.hstack([near, far])]
        metric = self._solve(first, second, np.arange(len(first)) < len(near[0]))
        return space.lifted(metric, samples.class_means(np.float64))

    def _solve(self, first: np.ndarray, second: np.ndarray, similar: np.ndarray) -> Metric:
        differences = np.subtract(first, second, dtype=np.float64)
        distances = squared_norms(differences)
        # Identical rows have no direction to constrain, though rounding may seem to give them one.
        apart = distances > 1e-10 * distances.max()
        differences[~apart] = 0
        if not apart.any():
            raise InputError("The rows of every pair are identical, so there is nothing to learn.")
        typical = distances[apart & ~similar if (apart & ~similar).any() else apart]
        bounds = np.percentile(typical, (5, 95)) if is_auto(self.bounds) else self.bounds
        self.bounds_ = np.array(bounds, np.float64)
        pairs = differences, np.where(similar, 1.0, -1.0), np.where(similar, *self.bounds_)
        settings = float(self.gamma), float(self.tol), int(self.max_iter)
        run = call_in_float64(core.itml_solve, *pairs, *settings)
        return Metric.from_matrix(record_run(self, run, "Lower `gamma`"))
