"""Call the core's two forms of the discriminant, and keep the directions that carry anything."""

import numpy as np
from scipy import sparse

from kljax.core.discriminant import discriminant_coefficients, discriminant_directions
from kljax.errors import InputError
from kljax.runtime.blocks import bucket, padded
from kljax.runtime.products import in_float64

FLOAT32_ABOVE = 8192  # Samples. The ridge keeps such a system well conditioned, and memory matters.


def from_moments(within: np.ndarray, spread: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Directions as rows. `within` has its ridge."""
    classes = len(spread)
    values, directions = in_float64(
        discriminant_directions, within, padded(spread, bucket(classes, 16))
    )
    return directions[: _useful(values, classes, dtype)]


def from_gram(
    gram: np.ndarray, classes: np.ndarray, strength: float
) -> tuple[np.ndarray, np.ndarray]:
    """Directions as weights on the samples, and the value of each at the samples' mean.

    The ridge is `strength` times the mean squared distance from a sample to its class's mean.
    """
    count, counts = len(gram), np.bincount(classes)
    dtype = gram.dtype if count > FLOAT32_ABOVE else np.dtype(np.float64)
    size = bucket(count, 64) if count <= FLOAT32_ABOVE else count
    means = gram.mean(axis=0, dtype=np.float64).astype(dtype)
    centred = np.zeros((size, size), dtype)
    np.subtract(gram, means, out=centred[:count, :count])
    centred[:count, :count] -= (means - means.mean())[:, None]
    indicators = np.zeros((size, bucket(len(counts), 16)), dtype)
    indicators[np.arange(count), classes] = counts[classes] ** -0.5
    indicators[:count] -= indicators[:count].mean(axis=0)

    freedom = count - len(counts)
    total = float(np.trace(centred, dtype=np.float64))
    within = total - _between_trace(centred, classes, counts)
    ridge = strength * (within / freedom if within > 1e-6 * total else total / count)
    shares, coefficients = in_float64(discriminant_coefficients, centred, indicators, ridge)
    kept = coefficients[: _useful(shares, len(counts), gram.dtype), :count] * freedom**0.5
    kept -= kept.mean(axis=1, keepdims=True)
    return kept, kept @ means


def _between_trace(gram: np.ndarray, classes: np.ndarray, counts: np.ndarray) -> float:
    members = sparse.csr_array(
        (np.ones(len(classes), gram.dtype), (classes, np.arange(len(classes)))),
        shape=(len(counts), len(gram)),
    )
    own = (members @ gram)[classes, np.arange(len(classes))]
    return float((own / counts[classes]).sum())


def _useful(values: np.ndarray, classes: int, dtype: np.dtype) -> int:
    if not np.isfinite(values).all():
        raise InputError("The within-class covariance cannot be inverted. Raise `shrinkage`.")
    rounding = max(16 * np.finfo(dtype).eps, 1e-11) * values[0]
    return int(np.clip(np.count_nonzero(values > rounding), 1, classes - 1))
