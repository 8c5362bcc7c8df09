"""Training rows with their encoded labels, and sums over groups of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from kljax.errors import InputError
from kljax.runtime import blocks
from kljax.runtime.blocks import row_blocks
from kljax.runtime.products import scatter, working_dtype
from kljax.sightings import first_rows, sightings, with_sets


@dataclass(frozen=True)
class Samples:
    """Rows, with classes, cameras and sets as codes from 0. Every class code has a row."""

    rows: np.ndarray
    classes: np.ndarray
    cameras: np.ndarray | None = None
    sets: np.ndarray | None = None

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.classes)

    @cached_property
    def class_means(self) -> np.ndarray:
        return group_means(self.rows, self.classes)

    @cached_property
    def mean(self) -> np.ndarray:
        return self.counts @ self.class_means / len(self.rows)

    def with_rows(self, rows: np.ndarray) -> "Samples":
        return self if rows is self.rows else replace(self, rows=rows)

    def subset(self, chosen: np.ndarray) -> "Samples":
        classes = np.unique(self.classes[chosen], return_inverse=True)[1]
        others = (None if codes is None else codes[chosen] for codes in (self.cameras, self.sets))
        return Samples(self.rows[chosen], classes, *others)

    def without_copies(self) -> "Samples":
        """One row for each group of near copies, which would make any setting look well founded.

        The sets become whole sightings, for validation to keep together.
        """
        copies = sightings(self.rows, self.classes)
        whole = (
            self
            if self.sets is None
            else replace(self, sets=with_sets(copies, self.classes, self.sets))
        )
        return whole if copies.max() + 1 == len(copies) else whole.subset(first_rows(copies))

    @property
    def degrees_of_freedom(self) -> int:
        return len(self.rows) - len(self.counts)


def check_learnable(counts: np.ndarray, singletons_suffice: bool = False) -> None:
    """Raise unless classes of these sizes show both what varies and what tells classes apart."""
    if len(counts) < 2:
        raise InputError("The training data has only one class. A metric needs at least two.")
    if counts.max() < 2 and not singletons_suffice:
        raise InputError(
            "Every class has a single sample, so nothing shows how a class varies. "
            "Give at least one class two samples, or use the Euclidean distance."
        )


def check_varies(energy: float) -> None:
    """Raise if a measure of the samples' spread is zero."""
    if energy == 0:
        raise InputError("All the training samples are identical, so there is nothing to learn.")


def group_means(
    rows: np.ndarray, groups: np.ndarray, through: Callable[[np.ndarray], np.ndarray] | None = None
) -> np.ndarray:
    """The mean row of each group, summed in float64, of the rows or of `through(rows)`."""
    counts = np.bincount(groups)
    sums = np.zeros((len(counts), (through(rows[:1]) if through else rows).shape[1]))
    for block in row_blocks(rows.shape, numbers=2**25 if through else 2**20):
        values = through(rows[block]) if through else rows[block]
        present, local = np.unique(groups[block], return_inverse=True)
        members = sparse.csr_array((np.ones(len(local)), (local, np.arange(len(local)))))
        sums[present] += members @ values.astype(np.float64, copy=False)
    sums /= np.maximum(counts, 1)[:, None]
    return sums


def group_scatter(
    rows: np.ndarray, groups: np.ndarray, means: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Σ_g w_g Σ_(x in g) (x − μ_g)(x − μ_g)ᵀ, for weights that are not negative."""
    dtype = working_dtype(rows)
    centres, roots = means.astype(dtype), np.sqrt(weights).astype(dtype)
    counted = np.flatnonzero(
        ((np.bincount(groups, minlength=len(means)) > 1) & (weights > 0))[groups]
    )
    total = np.zeros((rows.shape[1], rows.shape[1]))
    for block in row_blocks((len(counted), len(total)), max(total.size, blocks.BLOCK_NUMBERS)):
        chosen = counted[block]
        residuals = np.empty((len(chosen), rows.shape[1]), dtype)
        for part in row_blocks(residuals.shape, numbers=2**16):
            group = groups[chosen[part]]
            np.subtract(rows[chosen[part]], centres[group], out=residuals[part])
            residuals[part] *= roots[group, None]
        total += scatter(residuals)
    return total


def total_scatter(rows: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Σ (x − μ)(x − μ)ᵀ."""
    return group_scatter(rows, np.zeros(len(rows), np.intp), mean[None], np.ones(1))


def centred_columns(rows: np.ndarray, mean: np.ndarray) -> Iterator[np.ndarray]:
    """`rows - mean` a block of columns at a time, so that wide data is never copied whole."""
    centre = mean.astype(working_dtype(rows))
    for columns in row_blocks((rows.shape[1], len(rows)), numbers=max(2**25, 4096 * len(rows))):
        yield rows[:, columns] - centre[columns]
