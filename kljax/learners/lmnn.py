"""LMNN: large margin nearest neighbours (Weinberger and Saul, JMLR 2009)."""

from dataclasses import dataclass, replace

import numpy as np

from kljax import core
from kljax.learners.base import Fit
from kljax.learners.iterative import UnweightedLearner, record_run
from kljax.learners.samples import Samples
from kljax.learners.settings import Auto, Count, NonNegative, Pca, Share, is_auto
from kljax.learners.space import MATRICES_HELD_BY_DESCENT, reduce
from kljax.model.metric import Metric
from kljax.retrieval.distances import euclidean_to
from kljax.runtime.blocks import row_blocks
from kljax.runtime.devices import call_in_float64
from kljax.runtime.products import squared_norms


@dataclass(repr=False, eq=False)
class LMNN(UnweightedLearner):
    """Pull each row's nearest classmates in, and push other classes a margin beyond them.

    Args:
        n_neighbors: how many classmates each row pulls in, or as many as its class has. A row
            that is alone in its class pulls none, and is only pushed away.
        push: the weight of the pushes. The pulls have the rest.
        shrinkage: a ridge on the pull, as a share of the targets' mean variance, against
            overfitting. "auto" is 0, which is LMNN as published, from ten degrees of freedom for
            each dimension, and rises to 1 as they get scarce.
        tol: stop when steps, and probes along the kinks, gain less than this share of the loss.
        max_iter: the most steps of L-BFGS.
        pca: first keep this many principal components, or this share of the energy.

    Attributes:
        n_iter_: the steps that were taken.
        status_: why they stopped.
        history_: the loss after each.

    Example:
        >>> import kljax
        >>> X, y = [[0.0, 0], [1, 4], [3, 1], [4, 5]], ["a", "a", "b", "b"]
        >>> kljax.LMNN().fit(X, y).predict([[1.0, 6], [3.0, -1]]).tolist()
        ['a', 'b']
    """

    n_neighbors: Count = 3
    push: Share = 0.5
    shrinkage: NonNegative | Auto = "auto"
    tol: NonNegative = 1e-5
    max_iter: Count = 1000
    pca: Pca = None

    def _learn(self, samples: Samples) -> Fit:
        space, samples = reduce(samples, self.pca, MATRICES_HELD_BY_DESCENT)
        centred = samples.with_rows((samples.rows - space.origin).astype(space.mean.dtype))
        # A row's nearest classmates would be its own copies and set, which teach nothing.
        distinct = centred.without_copies()
        if (targets := target_neighbours(distinct, self.n_neighbors)).max(initial=-1) < 0:
            distinct = replace(centred, sets=None)
            targets = target_neighbours(distinct, self.n_neighbors)
        rows, width = distinct.rows, distinct.rows.shape[1]
        # The margin is 1, so the start is the identity at the scale where targets are that far.
        pulls = squared_norms(rows - rows[targets[:, 0]])[targets[:, 0] >= 0]
        scale = float(pulls.mean() or squared_norms(rows).mean() or 1) ** -0.5
        problem = (rows * scale, distinct.classes, targets, float(self.push))
        rule = np.clip(2 * width / distinct.degrees_of_freedom - 0.2, 0, 1)
        self.shrinkage_ = float(rule if is_auto(self.shrinkage) else self.shrinkage)
        # At this scale a target's mean variance is 1 / width.
        ridge = float((1 - self.push) * self.shrinkage_ * np.count_nonzero(targets >= 0) / width)
        start, limits = np.eye(width, dtype=rows.dtype), (float(self.tol), int(self.max_iter))
        run = call_in_float64(core.lmnn_solve, start, problem, ridge, *limits)
        metric = Metric.from_components(record_run(self, run, "Set `pca`") * scale)
        return space.lifted(metric, samples.class_means(np.float64))


def target_neighbours(samples: Samples, most: int) -> np.ndarray:
    """Each row's nearest rows of its own class and of other sets, nearest first, padded with −1."""
    targets = np.full((len(samples.rows), min(most, samples.counts.max() - 1)), -1)
    sets = np.arange(len(targets)) if samples.sets is None else samples.sets
    by_class = np.argsort(samples.classes, kind="stable")
    for members in np.split(by_class, samples.counts.cumsum()[:-1]):
        wanted = min(most, len(members) - 1)
        to_classmates = euclidean_to(samples.rows[members])
        for block in row_blocks((len(members), len(members))):
            distances = to_classmates(samples.rows[members[block]])
            distances[sets[members[block], None] == sets[members]] = np.inf
            nearest = np.argpartition(distances, range(max(wanted, 1)), axis=1)[:, :wanted]
            exists = np.isfinite(np.take_along_axis(distances, nearest, axis=1))
            targets[members[block], :wanted] = np.where(exists, members[nearest], -1)
    return targets
