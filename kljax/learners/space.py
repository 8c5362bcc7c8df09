"""The step before every learner: PCA if asked for, and the training span if the data is wide.

With more features than samples, everything comes from the Gram matrix, and no d × d matrix is
formed. A learned metric is then zero outside the span.
"""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from scipy.sparse.linalg import eigsh

from kljax.learners.samples import centred_columns, check_varies, total_scatter
from kljax.runtime.lapack import pivoted_cholesky, solve_lower
from kljax.runtime.memory import require_memory
from kljax.runtime.products import add_gram, mirror_lower, product, project, working_dtype

# Float64 matrices of the solved size that are alive at the worst moment of a fit.
MATRICES_HELD = 16
MATRICES_HELD_BY_DESCENT = 80  # L-BFGS keeps its last steps and gradients.
# Compiled code, work in blocks and validation, which hardly grow with the data.
FIT_OVERHEAD_BYTES = 400e6
KEPT_NUMBERS = 2**25  # Wide data up to this size is centred once, and kept.


@dataclass(frozen=True)
class Space:
    """The training rows in orthonormal coordinates, and the way back."""

    mean: np.ndarray
    coordinates: np.ndarray
    lift: Callable[[np.ndarray], np.ndarray]  # Directions in these coordinates, as feature weights.
    origin: np.ndarray | float = 0.0  # Where the mean lies in these coordinates.

    @classmethod
    def unchanged(cls, mean: np.ndarray, rows: np.ndarray) -> "Space":
        return cls(mean, rows, lambda directions: directions, origin=mean)


def reduce(rows: np.ndarray, pca: float | None = None, matrices: int = MATRICES_HELD) -> Space:
    """The space that a learner works in. `pca` is a count, or a share of the energy."""
    job = f"Fitting {len(rows)} samples of {rows.shape[1]} features"
    remedy = "Set `pca` to fewer, use fewer samples, or use KLDiscriminant"
    require_memory(_bytes_to_fit(rows, pca, matrices), job, remedy)
    space = _reduced(rows, pca)
    if pca is not None:  # Only now is it known how many components a share keeps.
        require_memory(8 * matrices * space.coordinates.shape[1] ** 2, job, remedy)
    return space


def _reduced(rows: np.ndarray, pca: float | None) -> Space:
    mean = rows.mean(axis=0, dtype=np.float64).astype(working_dtype(rows))
    if rows.shape[1] >= len(rows):
        return _span(rows, mean, pca)
    if pca is None:
        return Space.unchanged(mean, rows)
    axes = principal_axes(total_scatter(rows, mean), pca, mean.dtype)[1]
    return Space(mean, project(rows, mean, axes), lambda directions: directions @ axes)


def _bytes_to_fit(rows: np.ndarray, pca: float | None, matrices: int) -> float:
    """The larger of what it takes to go to and from the space, and to solve in it."""
    (count, width), size = rows.shape, min(rows.shape)
    is_share = pca is not None and not isinstance(pca, Integral)
    most_kept = size if pca is None else min(size, pca * size if is_share else pca)
    # Wide data's directions are held three times over, and tall data's coordinates once.
    numbers = most_kept * (3 * width if width >= count else count * (pca is not None))
    reducing = 8 * 5 * size**2 + working_dtype(rows).itemsize * numbers
    solving = 0 if is_share else 8 * matrices * most_kept**2
    return FIT_OVERHEAD_BYTES + max(reducing, solving)


def principal_axes(
    scatter: np.ndarray, pca: float, dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray]:
    """The leading eigenvalues, and eigenvectors as rows, without those that are only rounding."""
    size, energy = len(scatter), np.trace(scatter)
    check_varies(energy)
    if isinstance(pca, Integral) and size > max(4096, 20 * int(pca)):
        values, vectors = eigsh(scatter, int(pca), v0=np.cos(np.arange(size)))
    else:
        values, vectors = np.linalg.eigh(scatter)
    values, axes = values[::-1], vectors.T[::-1]
    kept = int(np.count_nonzero(values > 4 * np.finfo(dtype).eps * values[0]))
    wanted = (
        pca if isinstance(pca, Integral) else np.searchsorted(values.cumsum(), pca * energy) + 1
    )
    kept = min(kept, int(wanted))
    return values[:kept], np.ascontiguousarray(axes[:kept])


def fix_signs(components: np.ndarray) -> np.ndarray:
    """Make each row's largest weight positive, in place, since an eigenvector's sign is arbitrary.

    Gives the factor of each row.
    """
    flips = np.where(components.max(axis=1) < -components.min(axis=1), -1, 1).astype(
        components.dtype
    )
    components *= flips[:, None]
    return flips


def gram_coordinates(gram: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Z with ZZᵀ = `gram`, which is overwritten, and the rows of Z that form a lower triangle.

    Pivoted Cholesky finds a basis of the span in a tenth of an eigendecomposition's time.
    """
    noise = 8 * len(gram) ** 0.5 * np.finfo(dtype).eps * gram.diagonal().max()
    factor, pivots, rank = pivoted_cholesky(gram, noise)
    coordinates = np.empty((len(gram), rank), dtype)
    coordinates[pivots] = np.tril(factor[:, :rank].astype(dtype))
    return coordinates, pivots[:rank]


def _span(rows: np.ndarray, mean: np.ndarray, pca: float | None) -> Space:
    centred = list(centred_columns(rows, mean)) if rows.size <= KEPT_NUMBERS else None
    gram = np.zeros((len(rows), len(rows)))
    for block in centred or centred_columns(rows, mean):
        add_gram(gram, block)
    mirror_lower(gram)
    check_varies(np.trace(gram))

    def combine(coefficients: np.ndarray) -> np.ndarray:
        weights = coefficients.astype(mean.dtype)
        blocks = centred or centred_columns(rows, mean)
        return np.hstack([product(weights, block.T) for block in blocks])

    if pca is not None:
        values, axes = principal_axes(gram, pca, mean.dtype)
        lengths = np.sqrt(values)
        coordinates = (axes.T * lengths).astype(mean.dtype)
        return Space(mean, coordinates, lambda directions: combine(directions / lengths @ axes))

    coordinates, pivots = gram_coordinates(gram, mean.dtype)
    coordinates, pivots = coordinates[:, : len(rows) - 1], pivots[: len(rows) - 1]

    def lift(directions: np.ndarray) -> np.ndarray:
        coefficients = np.zeros((len(directions), len(rows)))
        triangle = coordinates[pivots].astype(np.float64)
        coefficients[:, pivots] = solve_lower(triangle, directions.T, transposed=True).T
        return combine(coefficients)

    return Space(mean, coordinates, lift)
