"""The steps of an embedding. Each is a few arrays and one pure function, for NumPy and for JAX."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from kljax.core.kernels import gaussian_kernel
from kljax.runtime.namespaces import Array, namespace
from kljax.runtime.products import product, squared_norms
from kljax.runtime.stored import StoredRows, compare_by_region

Stage: TypeAlias = Any  # A named tuple of arrays that is called on rows.


def through(stages: Sequence[Stage], rows: Array) -> Array:
    for stage in stages:
        rows = stage(rows)
    return rows


class Centre(NamedTuple):
    """x − mean, in the mean's precision."""

    mean: Array

    def __call__(self, rows: Array) -> Array:
        return (rows - self.mean[None]).astype(self.mean.dtype, copy=False)


class Scale(NamedTuple):
    """Each column times its factor."""

    factors: Array

    def __call__(self, rows: Array) -> Array:
        return rows * self.factors[None]


class Project(NamedTuple):
    """The inner product with each row of `components`."""

    components: Array

    def __call__(self, rows: Array) -> Array:
        return product(rows, self.components)


class Normalise(NamedTuple):
    """Divide each row by `unit`, and then by its length to the `power`."""

    unit: Array
    power: Array

    def __call__(self, rows: Array) -> Array:
        squares = squared_norms(rows)[:, None] / self.unit**2
        lengths = namespace(squares).where(squares > 0, squares, 1) ** (self.power / 2)
        return rows / (self.unit * lengths)


class SideBySide(NamedTuple):
    """Pass the rows through each sequence of stages, and join the results."""

    branches: tuple[tuple[Stage, ...], ...]

    def __call__(self, rows: Array) -> Array:
        parts = [through(branch, rows) for branch in self.branches]
        return parts[0] if len(parts) == 1 else namespace(*parts).concat(parts, axis=1)


class DistancesToStored(NamedTuple):
    """Squared distances to stored rows in each region of the columns: (regions, rows, stored)."""

    regions: tuple[StoredRows, ...]

    def __call__(self, rows: Array) -> Array:
        return compare_by_region(self.regions, rows, as_distances=True)


class GaussianKernel(NamedTuple):
    """exp(−Σ rate × distance) − 1, with a rate for each region."""

    rates: Array

    def __call__(self, distances: Array) -> Array:
        return gaussian_kernel(self.rates, distances)


STAGES = (Centre, Scale, Project, Normalise, SideBySide, DistancesToStored, GaussianKernel)
