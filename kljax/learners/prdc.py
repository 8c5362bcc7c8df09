"""PRDC: probabilistic relative distance comparison (Zheng, Gong and Xiang, TPAMI 2013)."""

from dataclasses import dataclass

import numpy as np

from kljax.core.host.prdc import prdc_directions
from kljax.learners.base import Fit, Traits
from kljax.learners.iterative import UnweightedLearner
from kljax.learners.pairs import draw_pairs, partners
from kljax.learners.samples import Samples
from kljax.learners.settings import Count, Pca, Seed
from kljax.learners.space import principal_stages
from kljax.model.distances import AbsoluteDifferences
from kljax.model.metric import Metric
from kljax.runtime.devices import call_in_float64
from kljax.runtime.products import squared_norms, working_dtype

TRIPLET_NUMBERS = 2**26  # The most that the triplets' differences may hold.
TYPICAL_LENGTH = 10.0  # Of a dissimilar pair's difference. Much shorter, and the first step stalls.
MOST_PAIRS = 20_000


@dataclass(repr=False, eq=False)
class PRDC(UnweightedLearner):
    """d(x, z) = ‖W |x − z|‖², learned one orthogonal direction at a time from triplets.

    It is not a Euclidean distance between any embeddings, so there is no `transform`.

    Args:
        n_components: the most directions to learn.
        negatives: how many rows of other classes to draw for each similar pair.
        pca: first keep this many principal components, or this share of the energy. That changes
            the model, since absolute differences depend on the axes.
        random_state: the seed for drawing triplets.

    Attributes:
        history_: the loss after each direction.

    Example:
        >>> import kljax
        >>> X, y = [[0.0, 0], [0, 4], [3, 0], [3, 4]], ["a", "a", "b", "b"]
        >>> kljax.PRDC().fit(X, y).predict([[1.0, 2], [2.0, 2]]).tolist()
        ['a', 'b']
    """

    n_components: Count = 100
    negatives: Count = 10
    pca: Pca = None
    random_state: Seed | None = 0
    _traits = Traits(AbsoluteDifferences)

    @property
    def directions_(self) -> np.ndarray:
        """W, with a row for each direction."""
        return self.metric_.distance[0]  # type: ignore[misc]

    def _learn(self, samples: Samples) -> Fit:
        stages, samples = principal_stages(samples, self.pca)
        near, far = self._triplets(samples)
        # The first direction and step have fixed sizes, so the data takes a fixed scale.
        scale = TYPICAL_LENGTH * float(squared_norms(far).mean() or 1) ** -0.5
        near *= scale
        far *= scale
        directions, self.history_ = call_in_float64(prdc_directions, near, far, self.n_components)
        return Metric(stages, AbsoluteDifferences(directions * scale)), samples.class_means()

    def _triplets(self, samples: Samples) -> tuple[np.ndarray, np.ndarray]:
        rows, rng = samples.rows, np.random.default_rng(self.random_state)
        room = max(TRIPLET_NUMBERS // (rows.shape[1] * (self.negatives + 1)), 64)
        count = min(int(samples.counts @ (samples.counts - 1)), room, MOST_PAIRS)
        anchors, positives = draw_pairs(samples, count, True, rng)
        # An anchor's positive is in another camera; its negatives may be in any.
        everywhere = Samples(rows, samples.classes)
        negatives = partners(everywhere, np.repeat(anchors, self.negatives), False, rng)
        origins = rows[anchors].astype(working_dtype(rows))
        far = rows[negatives].reshape(len(anchors), self.negatives, -1) - origins[:, None]
        return np.abs(rows[positives] - origins), np.abs(far, out=far)
