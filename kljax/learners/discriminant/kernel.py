"""Inner products with stored training rows, and the kernels made from them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kljax.learners.discriminant.fusion import runs, views
from kljax.retrieval.distances import squared_norms
from kljax.runtime.blocks import in_threads, row_blocks, slices
from kljax.runtime.products import product

QUANTISED_ABOVE = 2**26  # Numbers. More are kept in eight bits each.
ROWS_AT_ONCE = COLUMNS_AT_ONCE = 4096


@dataclass(frozen=True)
class Support:
    """Training rows, centred and scaled: `values * steps`. A kernel model keeps them."""

    mean: np.ndarray
    scales: np.ndarray
    regions: np.ndarray  # Their lengths.
    values: np.ndarray
    steps: np.ndarray

    @classmethod
    def of(
        cls,
        rows: np.ndarray,
        mean: np.ndarray,
        scales: np.ndarray,
        regions: np.ndarray,
        quantise: bool,
    ) -> "Support":
        if not quantise:
            values = rows - mean
            values *= scales
            return cls(mean, scales, regions, values, np.ones_like(mean))
        blocks = row_blocks(*rows.shape, numbers=2**20)
        reach = np.zeros_like(mean)
        for largest in in_threads(lambda block: np.abs(rows[block] - mean).max(axis=0), blocks):
            np.maximum(reach, largest, out=reach)
        unit = np.where(reach > 0, reach / 127, 1)
        values = np.empty(rows.shape, np.int8)
        for block, levels in zip(
            blocks,
            in_threads(lambda block: np.rint((rows[block] - mean) / unit), blocks),
            strict=True,
        ):
            values[block] = levels
        return cls(mean, scales, regions, values, unit * scales)

    def columns(self, run: slice) -> np.ndarray:
        return (
            self.values[:, run] * self.steps[run]
            if self.values.dtype == np.int8
            else self.values[:, run]
        )

    def grams(self, into: np.ndarray | None = None) -> np.ndarray:
        """The rows' inner products with each other for each region, or summed `into` groups."""
        into = np.arange(len(self.regions)) if into is None else into
        grams = np.zeros((into.max() + 1, len(self.values), len(self.values)), self.mean.dtype)
        for region, run in self._runs():
            block = self.columns(run)
            grams[into[region]] += product(block, block)
        return grams

    def kernels(
        self, rows: np.ndarray, own_norms: np.ndarray, sharpness: float | None
    ) -> Iterator[np.ndarray]:
        """For each view, the kernel between other rows and these, whose norms are `own_norms`."""
        inner = np.zeros((len(self.regions), len(rows), len(self.values)), self.mean.dtype)
        norms = np.zeros(inner.shape[:2], inner.dtype)
        for region, run in self._runs():
            block = ((rows[:, run] - self.mean[run]) * self.scales[run]).astype(
                inner.dtype, copy=False
            )
            inner[region] += product(block, self.columns(run))
            norms[region] += squared_norms(block)
        for seen, _ in views(len(self.regions)):
            yield kernel_matrix(
                inner[seen].sum(axis=0),
                norms[seen].sum(axis=0),
                own_norms[seen].sum(axis=0),
                sharpness,
            )

    def combine(self, coefficients: np.ndarray, regions: slice) -> np.ndarray:
        """Weights on these rows as weights on the features, zero outside `regions`."""
        weights = coefficients.astype(self.mean.dtype)
        components = np.zeros((len(weights), len(self.mean)), weights.dtype)
        for region, run in self._runs():
            if regions.start <= region < regions.stop:
                components[:, run] = product(weights, self.columns(run).T) * self.scales[run]
        return components

    def _runs(self) -> list[tuple[int, slice]]:
        return [
            (region, slice(whole.start + part.start, whole.start + part.stop))
            for region, whole in enumerate(runs(self.regions))
            for part in slices(whole.stop - whole.start, COLUMNS_AT_ONCE)
        ]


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

    list(in_threads(convert, row_blocks(*inner.shape, numbers=2**20)))
    return inner
