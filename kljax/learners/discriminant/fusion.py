"""Rows made of several descriptors, each centred and scaled on the training data."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from kljax.errors import InputError
from kljax.runtime.blocks import row_blocks
from kljax.runtime.products import working_dtype


def block_table(blocks: Any, width: int) -> np.ndarray:
    """The `blocks` setting as lengths, with a row for each region and a column for each block."""
    try:
        table = np.atleast_2d(np.array([width] if blocks is None else blocks))
    except ValueError:
        table = np.empty(0)
    if table.ndim != 2 or table.dtype.kind not in "iu" or not table.size or table.min() < 1:
        raise InputError(
            "`blocks` must be a list of positive lengths, or equally long lists of them, "
            f"one for each region, not {blocks!r}."
        )
    if table.sum() != width:
        raise InputError(f"`blocks` adds up to {table.sum()} features, but the data has {width}.")
    return table


def runs(lengths: np.ndarray) -> list[slice]:
    """Consecutive slices of these lengths."""
    return [slice(*map(int, ends)) for ends in pairwise([0, *np.cumsum(lengths)])]


def views(regions: int) -> list[tuple[slice, float]]:
    """The regions that each discriminant sees, and its share of the distance.

    One sees the whole row. A discriminant has fewer directions than there are classes, so one
    more for each region keeps what the first had no room for.
    """
    if regions == 1:
        return [(slice(0, 1), 1.0)]
    return [(slice(0, regions), 0.5)] + [(slice(r, r + 1), 0.5 / regions) for r in range(regions)]


@dataclass(frozen=True)
class Fusion:
    table: np.ndarray
    mean: np.ndarray
    energies: np.ndarray  # Each block's mean squared distance from its mean.

    @classmethod
    def of(cls, rows: np.ndarray, mean: np.ndarray, table: np.ndarray) -> "Fusion":
        centre = mean.astype(working_dtype(rows))
        if table.shape[1] == 1:
            return cls(table, centre, np.ones(1))
        squares = np.zeros(rows.shape[1])
        for block in row_blocks(rows.shape, numbers=2**20):
            squares += np.square(rows[block] - centre).sum(axis=0)
        pieces = np.array([squares[run].sum() for run in runs(table.ravel())])
        return cls(table, centre, pieces.reshape(table.shape).sum(axis=0) / len(rows))

    def scales(self, weights: np.ndarray) -> np.ndarray:
        """A factor for each feature that gives each block its weight as its energy."""
        # A block that never varies, as colour does not in grey images, must not be blown up.
        squares = np.add.reduceat(
            np.square(self.mean, dtype=float), np.cumsum(self.table) - self.table.ravel()
        )
        rounding = (
            np.finfo(self.mean.dtype).eps ** 2 * 16 * squares.reshape(self.table.shape).sum(axis=0)
        )
        varies = (self.energies > rounding) | (len(weights) == 1)
        factors = np.sqrt(weights / np.where(varies, self.energies, np.inf))
        return np.repeat(np.tile(factors, len(self.table)), self.table.ravel()).astype(
            self.mean.dtype
        )
