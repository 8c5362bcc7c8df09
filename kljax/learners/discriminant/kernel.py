"""Inner products with stored training rows, and the kernels made from them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from kljax.learners.discriminant.fusion import runs, views
from kljax.retrieval.distances import squared_norms
from kljax.runtime.blocks import in_threads, row_blocks, slices
from kljax.runtime.products import add_gram, add_product, mirror_lower, product

QUANTISED_ABOVE = 2**26  # Numbers. More are kept in eight bits each.
ROWS_AT_ONCE = COLUMNS_AT_ONCE = 4096


@dataclass(frozen=True)
class Support:
    """Training rows, as they are or in eight bits, and how any row is centred and scaled."""

    mean: np.ndarray
    scales: np.ndarray
    regions: np.ndarray  # Their lengths.
    rows: np.ndarray
    steps: np.ndarray | None = None  # If set, `rows * steps` is already centred and scaled.

    def compact(self) -> "Support":
        """A copy for a model to keep."""
        if self.rows.size <= QUANTISED_ABOVE:
            return replace(self, rows=self.rows.copy())
        blocks = row_blocks(self.rows.shape, numbers=2**20)
        reaches = in_threads(lambda block: np.abs(self.rows[block] - self.mean).max(axis=0), blocks)
        reach = reduce(np.maximum, reaches)
        unit, levels = np.where(reach > 0, reach / 127, 1), np.empty(self.rows.shape, np.int8)

        def quantise(block: slice) -> None:
            levels[block] = np.rint((self.rows[block] - self.mean) / unit)

        list(in_threads(quantise, blocks))
        return replace(self, rows=levels, steps=unit * self.scales)

    def grams(self, into: np.ndarray | None = None) -> np.ndarray:
        """The rows' inner products with each other for each region, or summed `into` groups."""
        into = np.arange(len(self.regions)) if into is None else into
        grams = np.zeros((into.max() + 1, len(self.rows), len(self.rows)), self.mean.dtype)
        for region, _, block in self._columns():
            add_gram(grams[into[region]], block)
        for gram in grams:
            mirror_lower(gram)
        return grams

    def kernels(
        self, rows: np.ndarray, own_norms: np.ndarray, sharpness: float | None
    ) -> Iterator[np.ndarray]:
        """For each view, the kernel between other rows and these, whose norms are `own_norms`."""
        inner = np.zeros((len(self.regions), len(rows), len(self.rows)), self.mean.dtype)
        norms = np.zeros(inner.shape[:2], inner.dtype)
        others = replace(self, rows=rows, steps=None)._columns()
        for (region, _, ours), (_, _, theirs) in zip(self._columns(), others, strict=True):
            add_product(inner[region], theirs, ours)
            norms[region] += squared_norms(theirs)
        for seen, _ in views(len(self.regions)):
            yield kernel_matrix(
                summed(inner[seen]), summed(norms[seen]), summed(own_norms[seen]), sharpness
            )

    def combine(self, weights: list[np.ndarray]) -> np.ndarray:
        """Each view's weights on these rows as weights on the features, one view below another."""
        places = runs(np.array([len(view) for view in weights]))
        components = np.zeros((places[-1].stop, len(self.mean)), self.mean.dtype)
        for region, run, block in self._columns():
            for view, place, (seen, _) in zip(
                weights, places, views(len(self.regions)), strict=True
            ):
                if seen.start <= region < seen.stop:
                    np.multiply(
                        product(view, block.T), self.scales[run], out=components[place, run]
                    )
        return components

    def _columns(self) -> Iterator[tuple[int, slice, np.ndarray]]:
        """Runs of columns, centred and scaled in one reused buffer, after region and place."""
        buffer = np.empty(
            len(self.rows) * min(COLUMNS_AT_ONCE, self.regions.max()), self.mean.dtype
        )
        for region, whole in enumerate(runs(self.regions)):
            for part in slices(whole.stop - whole.start, COLUMNS_AT_ONCE):
                run = slice(whole.start + part.start, whole.start + part.stop)
                block = buffer[: len(self.rows) * (part.stop - part.start)].reshape(
                    len(self.rows), -1
                )
                if self.steps is None:
                    np.subtract(self.rows[:, run], self.mean[run], out=block)
                    block *= self.scales[run]
                else:
                    np.multiply(self.rows[:, run], self.steps[run], out=block)
                yield region, run, block


def summed(parts: np.ndarray) -> np.ndarray:
    """The sum over regions, without a copy where there is one."""
    return parts[0] if len(parts) == 1 else parts.sum(axis=0)


def kernel_matrix(
    inner: np.ndarray, row_norms: np.ndarray, column_norms: np.ndarray, sharpness: float | None
) -> np.ndarray:
    """exp(−sharpness · d² / mean d²) − 1, or with no sharpness the inner products themselves.

    It overwrites `inner`. The columns are training rows, and give the mean. Taking 1 away changes
    no centred result, and keeps a broad kernel's small variations in float32.
    """
    if sharpness is None:
        return inner
    rate = sharpness / (2 * float(column_norms.mean()) or 1)

    def convert(rows: slice) -> None:
        block = inner[rows]
        block *= 2 * rate
        block -= rate * row_norms[rows, None]
        block -= rate * column_norms
        np.expm1(np.minimum(block, 0, out=block), out=block)

    list(in_threads(convert, row_blocks(inner.shape, numbers=2**20)))
    return inner
