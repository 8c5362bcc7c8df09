"""Embed every sample as a discriminant that never saw its group would, without a refit.

A discriminant is a ridge regression of class indicators Y on the samples, with fitted values HY.
Without a group's rows I, the regression would give them Y_I − (1 − H_II)⁻¹ (Y − HY)_I.
"""

from typing import NamedTuple

import numpy as np

from kljax.core.host.discriminant import centred, indicators, useful
from kljax.core.host.weighting import Weighting
from kljax.labels import stable_order
from kljax.runtime.lapack import inverse_cholesky
from kljax.runtime.products import squared_norms


class Regression(NamedTuple):
    """Its matrix 1 − H is `diagonal` + `sign` · `rows` `rows`ᵀ − 1/n."""

    targets: np.ndarray
    rows: np.ndarray
    diagonal: int
    sign: int

    @classmethod
    def on_kernel(cls, kernel: np.ndarray, classes: np.ndarray, ridge: float) -> "Regression":
        """From a kernel matrix, which is overwritten, and a relative ridge."""
        problem = centred(kernel, classes, np.ones(len(classes)), classes.max() + 1)
        kernel /= ridge * problem.unit or 1
        kernel[np.diag_indices_from(kernel)] += 1
        return cls(problem.indicators, inverse_cholesky(kernel).T, 0, 1)

    @classmethod
    def on_rows(cls, rows: np.ndarray, classes: np.ndarray, ridge: float) -> "Regression":
        """The same for the linear kernel, from centred rows that are fewer across than down."""
        targets = indicators(classes, np.bincount(classes))
        scatter = rows.T @ rows
        within = np.trace(scatter) - squared_norms(targets.T @ rows).sum()
        scatter[np.diag_indices_from(scatter)] += ridge * within / (len(rows) - targets.shape[1])
        return cls(targets, rows @ inverse_cholesky(scatter).T, 1, -1)

    def embeddings(self, groups: np.ndarray, weighting: Weighting) -> tuple[np.ndarray, np.ndarray]:
        """Each row's embedding with its group left out, and the training divergences."""
        targets, rows = self.targets, self.rows
        residuals = self.diagonal * targets + self.sign * (rows @ (rows.T @ targets))
        between = np.nan_to_num(targets.T @ (targets - residuals), nan=-1).astype(np.float64)
        shares, mixtures = (part[..., ::-1] for part in np.linalg.eigh(between))
        kept = useful(
            shares if np.isfinite(residuals).all() else shares * np.nan, len(shares), rows.dtype
        )
        shares = shares[:kept].clip(1e-12, 1 - 1e-9)
        axes = mixtures[:, :kept] / np.sqrt(shares * (1 - shares))
        weights = weighting.weights(axes * shares / np.sqrt(weighting.counts)[:, None])
        axes = (axes[:, : len(weights)] * np.sqrt(weights)).astype(rows.dtype)
        return targets @ axes - self._corrected(residuals @ axes, groups), shares / (1 - shares)

    def _corrected(self, residuals: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """(1 − H_II)⁻¹ times each group's residuals, in place, for groups of one size at a time."""
        order, sizes = stable_order(groups), np.bincount(groups)[groups]
        for size in np.unique(sizes):
            members = order[sizes[order] == size].reshape(-1, size)
            own = self.rows[members]
            blocks = self.sign * (own @ own.mT) - 1 / len(groups)
            blocks += (self.diagonal + 1e-9) * np.eye(size)  # A row that alone fills a direction.
            residuals[members] = np.linalg.solve(blocks, residuals[members])
        return residuals
