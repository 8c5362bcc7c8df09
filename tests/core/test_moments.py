"""The moments against statistics summed class by class and pair by pair."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from kljax import InputError, core
from tests.references import metrics
from tests.support import identities, quick_jit

X, y, _ = identities(5, [1, 2, 3, 4, 5], 3)
CAMERAS, WEIGHTS = np.random.default_rng(0).integers([[0], [1]], 3, size=(2, len(y)))
REPEATED = np.repeat(np.arange(len(y)), WEIGHTS)


def summary(rows, codes, weights, cameras):
    """With codes from 1 to 5 of 7, so that two classes have no rows."""
    classes = core.class_moments(rows, codes + 1, 7, weights)
    pooled = core.class_moments(rows, codes + 1, 7, weights, "samples")
    pairs = [core.pair_moments(rows, codes + 1, 7, weights, one) for one in (None, cameras)]
    covariances = [matrix for one in pairs for matrix in (one.within, one.dissimilar)]
    return classes.counts, classes.between, classes.within, pooled.within, *covariances


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_moments_equal_plain_sums(traced, weighted):
    rows, codes, cameras = (part[REPEATED] if weighted else part for part in (X, y, CAMERAS))
    residuals = rows - np.array([rows[codes == code].mean(axis=0) for code in codes])
    expected = (
        np.bincount(codes + 1, minlength=7),
        *metrics.chen_statistics(rows, codes),
        residuals.T @ residuals / (len(rows) - 5),
        *metrics.pair_covariances(rows, codes, None),
        *metrics.pair_covariances(rows, codes, cameras),
    )
    with jax.enable_x64():
        function = quick_jit(summary) if traced else summary
        found = function(X, y, WEIGHTS if weighted else None, CAMERAS)
    for one, wanted in zip(found, expected, strict=True):
        assert isinstance(one, jax.Array if traced else np.ndarray)
        assert_allclose(one, wanted, atol=1e-10)


def test_narrow_integer_labels_do_not_overflow():
    rows, codes, cameras = identities(200, 3, 2)
    expected = core.pair_moments(rows, codes, 200, None, cameras).within
    for function in (core.pair_moments, quick_jit(core.pair_moments, static_argnums=2)):
        found = function(rows, codes.astype(np.uint8), 200, None, cameras.astype(np.uint8))
        assert_allclose(found.within, expected, rtol=1e-3)


def test_codes_out_of_range_are_never_passed_over():
    assert np.isnan(core.class_moments(jax.numpy.asarray(X), y + 1, 5).within).all()
    with pytest.raises(InputError, match="from 0 to 4"):
        core.class_moments(X, y + 1, 5)
    with pytest.raises(InputError, match="pooling"):
        core.class_moments(X, y, 5, pooling="class")
