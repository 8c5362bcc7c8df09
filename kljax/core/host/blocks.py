"""Rows made of several descriptors, each of which needs a scale of its own."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kljax.runtime.blocks import in_threads, row_blocks
from kljax.runtime.groups import mean_row
from kljax.runtime.products import working_dtype


class Blocks(NamedTuple):
    lengths: np.ndarray  # A row for each region, and a column for each descriptor's block.
    energies: np.ndarray  # Each block's mean squared distance from its mean.
    dtype: np.dtype
    factors: np.ndarray | float = 1.0  # What each column is multiplied by first.

    @classmethod
    def of(
        cls,
        rows: np.ndarray,
        weights: np.ndarray,
        lengths: ArrayLike,
        factors: np.ndarray | float = 1.0,
    ) -> "Blocks":
        table, dtype = np.atleast_2d(lengths), working_dtype(rows)
        if table.shape[1] == 1:
            return cls(table, np.ones(1), dtype, factors)

        def by_block(values: np.ndarray) -> np.ndarray:
            starts = table.cumsum() - table.ravel()
            return (
                np.add.reduceat(values * np.square(factors), starts)
                .reshape(table.shape)
                .sum(axis=0)
            )

        mean, shares = mean_row(rows, weights), (weights / weights.sum()).astype(dtype)
        variances = np.zeros(len(mean))
        for part in row_blocks(rows.shape, numbers=2**20):
            variances += shares[part] @ np.square(rows[part] - mean)
        # A block that never varies, as colour does not in grey images, must not be blown up.
        rounding = 16 * np.finfo(dtype).eps ** 2 * by_block(np.square(mean, dtype=float))
        energies = by_block(variances)
        return cls(table, np.where(energies > rounding, energies, np.inf), dtype, factors)

    def scales(self, shares: Sequence[float] | None = None) -> np.ndarray:
        """A factor for each feature that makes each block's energy its share: by default, equal."""
        by_block = np.sqrt(np.divide(shares or 1 / len(self.energies), self.energies))
        by_column = np.repeat(np.tile(by_block, len(self.lengths)), self.lengths.ravel())
        return (by_column * self.factors).astype(self.dtype)


def extremes_of(rows: np.ndarray) -> np.ndarray:
    """Each column's least value, and its greatest."""
    parts = [rows[part] for part in row_blocks(rows.shape, numbers=2**20)]
    found = np.array(list(in_threads(lambda part: (part.min(axis=0), part.max(axis=0)), parts)))
    return np.array([found[:, 0].min(axis=0), found[:, 1].max(axis=0)], np.float64)


def to_unit_ranges(extremes: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A factor for each column of `dtype` rows that makes its range 1.

    Unlike a deviation, a range does not blow up a column that is nearly always zero. A column that
    never varies has no known unit, and gets 0, unless it is all zeros, as a rare word's count is.
    """
    ranges, sizes = extremes[1] - extremes[0], np.abs(extremes).max(axis=0)
    varies = ranges > 4 * np.finfo(dtype).eps * sizes
    usual = np.median(ranges[varies]) if varies.any() else 1
    return 1 / np.select([varies, sizes == 0], [ranges, usual], np.inf)
