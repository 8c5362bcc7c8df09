"""Call the two traced forms of the discriminant, and keep the directions that carry anything.

A relative ridge is a multiple of the mean squared distance from a sample to its class's mean.
Unlike a shrinkage, a good one carries over from a subsample to all the rows.
"""

import numpy as np

from kljax.core.discriminant import (
    discriminant_coefficients,
    discriminant_directions,
)
from kljax.core.kernels import gaussian_kernel
from kljax.core.moments import ClassMoments
from kljax.errors import InputError
from kljax.runtime.blocks import bucket, padded
from kljax.runtime.devices import call_in_float64
from kljax.runtime.groups import group_means
from kljax.runtime.products import as_squared_distances

FLOAT32_ABOVE = 8192  # Samples. The ridge keeps such a system well conditioned, and memory matters.


def from_moments(moments: ClassMoments, dtype: np.dtype) -> np.ndarray:
    """Directions as rows, from the shrunk moments of `dtype` rows."""
    classes = len(moments.counts)
    spread = padded(moments.spread, bucket(classes, 16))
    values, directions = call_in_float64(discriminant_directions, moments.within, spread)
    return directions[: _useful(values, classes, dtype)]


def from_gram(
    gram: np.ndarray, classes: np.ndarray, weights: np.ndarray, relative_ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """Directions as weights on the samples, and the value of each at the samples' mean."""
    count, class_count = len(gram), int(classes.max()) + 1
    large = count > FLOAT32_ABOVE
    shape = (count if large else bucket(count, 64), bucket(class_count, 16))
    centred, indicators, means, unit = _centred_problem(
        gram, classes, weights, shape, gram.dtype if large else np.dtype(np.float64)
    )
    shares, rows = call_in_float64(
        discriminant_coefficients, centred, indicators, relative_ridge * unit
    )
    scales = np.sqrt(weights * (weights.sum() - class_count)).astype(rows.dtype)
    kept = rows[: _useful(shares, class_count, gram.dtype), :count] * scales
    kept -= kept.sum(axis=1, keepdims=True) * (weights / weights.sum())
    return kept, kept @ means


def kernel_of(
    grams: np.ndarray, mixture: np.ndarray, weights: np.ndarray, sharpness: float | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """The samples' kernel matrix for a mixture of Gram matrices, and its rates unless it is linear.

    The RBF kernel is exp(−sharpness · d² / mean d²).
    """
    mixture = mixture.astype(grams.dtype)
    inner = np.tensordot(mixture, grams, axes=1)
    if sharpness is None:
        return inner, None
    norms = inner.diagonal().copy()
    rate = np.array([sharpness / (2 * np.average(norms, weights=weights) or 1)], grams.dtype)
    return gaussian_kernel(rate, as_squared_distances(inner, norms, norms)[None]), rate * mixture


def _centred_problem(
    gram: np.ndarray, classes: np.ndarray, weights: np.ndarray, shape: tuple, dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The Gram matrix and indicators for `discriminant_coefficients`, padded with zeros to `shape`.

    Each sample is centred, and multiplied by the root of its weight. Then come the matrix's column
    means, and the mean squared distance from a sample to its class's mean.
    """
    count, shares, roots = len(gram), weights / weights.sum(), np.sqrt(weights)
    counts, class_rows = group_means(gram, classes, weights=weights)
    means = counts @ class_rows / counts.sum()
    centred, indicators = np.zeros((shape[0], shape[0]), dtype), np.zeros(shape, dtype)
    used = np.subtract(gram, means.astype(dtype), out=centred[:count, :count])
    used -= (means - shares @ means).astype(dtype)[:, None]
    indicators[np.arange(count), classes] = counts[classes] ** -0.5
    indicators[:count, : len(counts)] -= np.sqrt(counts) / counts.sum()
    if weights.max() > 1:
        used *= roots * roots[:, None]
        indicators[:count] *= roots[:, None]
    total = weights @ (gram.diagonal() - means)
    within = weights @ (gram.diagonal() - class_rows[classes, np.arange(count)])
    unit = within / (counts.sum() - len(counts)) if within > 1e-6 * total else total / counts.sum()
    return centred, indicators, means.astype(dtype), float(unit)


def _useful(values: np.ndarray, classes: int, dtype: np.dtype) -> int:
    if not np.isfinite(values).all():
        raise InputError("The within-class covariance cannot be inverted. Raise `shrinkage`.")
    rounding = max(16 * np.finfo(dtype).eps, 1e-11) * values[0]
    return int(np.clip(np.count_nonzero(values > rounding), 1, classes - 1))
