"""LMNN: large margin nearest neighbours (Weinberger and Saul, JMLR 2009)."""

from dataclasses import replace

import numpy as np

from kljax import core
from kljax.errors import InputError
from kljax.learners.base import MetricLearner
from kljax.learners.samples import Samples, group_means
from kljax.learners.settings import Auto, check_number, is_auto
from kljax.learners.space import MATRICES_HELD_BY_DESCENT, reduce
from kljax.retrieval.distances import Gallery, squared_norms
from kljax.runtime.blocks import row_blocks
from kljax.runtime.products import in_float64


class LMNN(MetricLearner):
    """Pull each row's nearest classmates in, and push other classes a margin beyond them.

    Settings:
        n_neighbors: targets for each row, or as many as its class has. A singleton has none, and
            is only an impostor.
        push: the weight of the hinges; the pull has the rest.
        shrinkage: a ridge on the pull, as a share of the targets' mean variance, against
            overfitting. "auto" is 0, which is LMNN as published, from ten degrees of freedom for
            each dimension, and rises to 1 as they get scarce.
        tol, max_iter: stop when a step gains less than this share of the loss, or after this many.
        pca: first keep this many principal components, or this share of the energy.

    Fitted attributes:
        n_iter_, status_, history_: L-BFGS's steps, why it stopped, and the loss after each.
    """

    def __init__(
        self,
        n_neighbors: int = 3,
        push: float = 0.5,
        shrinkage: float | Auto = "auto",
        tol: float = 1e-5,
        max_iter: int = 1000,
        pca: float | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.push = push
        self.shrinkage = shrinkage
        self.tol = tol
        self.max_iter = max_iter
        self.pca = pca

    def _fit(self, samples: Samples) -> None:
        space = reduce(samples.rows, self.pca, MATRICES_HELD_BY_DESCENT)
        centred = samples.with_rows((space.coordinates - space.origin).astype(space.mean.dtype))
        # A row's nearest classmates would be its own copies and set, which teach nothing.
        distinct = centred.without_copies()
        if (targets := target_neighbours(distinct, self.n_neighbors)).max(initial=-1) < 0:
            distinct = replace(centred, sets=None)
            targets = target_neighbours(distinct, self.n_neighbors)
        rows = distinct.rows
        # The margin is 1, so the start is the identity at the scale where targets are that far.
        pulls = squared_norms(rows - rows[targets[:, 0]])[targets[:, 0] >= 0]
        scale = float(pulls.mean() or squared_norms(rows).mean() or 1) ** -0.5
        problem = (rows * scale, distinct.classes, targets, float(self.push))
        width, freedom = rows.shape[1], distinct.degrees_of_freedom
        rule = float(np.clip(2 * width / freedom - 0.2, 0, 1))
        self.shrinkage_ = rule if is_auto(self.shrinkage) else float(self.shrinkage)
        # At this scale a target's mean variance is 1 / width.
        ridge = float((1 - self.push) * self.shrinkage_ * np.count_nonzero(targets >= 0) / width)
        start = np.eye(width, dtype=rows.dtype)
        run = in_float64(
            core.lmnn_solve, start, problem, ridge, float(self.tol), int(self.max_iter)
        )
        self._record(run, remedy="Set `pca`")
        self._keep(space, run.value * scale, group_means(space.coordinates, samples.classes))

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("n_neighbors", self.n_neighbors, whole=True)
        check_number("shrinkage", self.shrinkage, "auto", zero=True)
        check_number("push", self.push)
        check_number("tol", self.tol, zero=True)
        check_number("max_iter", self.max_iter, whole=True)
        if self.push > 1:
            raise InputError(f"`push` is a share, so it must be at most 1, not {self.push}.")


def target_neighbours(samples: Samples, most: int) -> np.ndarray:
    """Each row's nearest rows of its own class and of other sets, nearest first, padded with −1."""
    targets = np.full((len(samples.rows), min(most, samples.counts.max() - 1)), -1)
    sets = np.arange(len(targets)) if samples.sets is None else samples.sets
    by_class = np.argsort(samples.classes, kind="stable")
    for members in np.split(by_class, samples.counts.cumsum()[:-1]):
        wanted = min(most, len(members) - 1)
        classmates = Gallery(samples.rows[members])
        for block in row_blocks((len(members), len(members))):
            distances = classmates.distances_from(samples.rows[members[block]])
            distances[sets[members[block], None] == sets[members]] = np.inf
            nearest = np.argpartition(distances, range(max(wanted, 1)), axis=1)[:, :wanted]
            exists = np.isfinite(np.take_along_axis(distances, nearest, axis=1))
            targets[members[block], :wanted] = np.where(exists, members[nearest], -1)
    return targets
