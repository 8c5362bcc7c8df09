import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from kljax.features.gaussian_log import patch_vectors, strip_vector, upper_places
from tests.references.descriptors import flat_gaussians


def moments(samples):
    means = samples.mean(axis=-1)
    centred = samples - means[..., None]
    return np.float32(means), np.float32(centred @ centred.mT / samples.shape[-1])


@pytest.mark.parametrize(("offset", "spread"), [(2, 0.5), (3, 0), (0, 0), (0, 5), (3, 1e-3)])
def test_a_strip_matches_an_eigendecomposition(offset, spread):
    rng = np.random.default_rng(0)
    samples = offset * rng.normal(size=(1, 45, 1)) + spread * rng.normal(size=(1, 45, 30))
    means, covariances = moments(samples)
    with jax.enable_x64():
        ours = jax.jit(strip_vector)(means[0], covariances[0])
    assert_allclose(ours, flat_gaussians(means, covariances.astype(float))[0], atol=1e-4)


def test_patches_match_eigendecompositions_from_flat_to_rough():
    rng = np.random.default_rng(0)
    spreads = np.r_[0, np.geomspace(1e-3, 1, 15)][:, None, None]
    samples = (1 - spreads) * rng.random((16, 8, 1)) + spreads * rng.random((16, 8, 25))
    means, covariances = moments(samples)
    ours = jax.jit(patch_vectors)(
        means.T, {(i, j): covariances[:, i, j] for i, j in upper_places(8)}
    )
    assert_allclose(ours.T, flat_gaussians(means, covariances.astype(float)), atol=0.02)
