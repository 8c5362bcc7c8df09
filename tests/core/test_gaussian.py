import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from kljax import core
from tests.support import definite


def gaussians(seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=3), definite(rng, 3), rng.normal(size=3), definite(rng, 3)


@pytest.mark.parametrize("seed", range(3))
def test_eq_4_agrees_with_monte_carlo(seed):
    arguments = gaussians(seed)
    p, q = multivariate_normal(*arguments[:2]), multivariate_normal(*arguments[2:])
    x = p.rvs(200_000, random_state=seed)
    ratios = p.logpdf(x) - q.logpdf(x)
    assert abs(core.gaussian_kl(*arguments) - ratios.mean()) < 4 * ratios.std() / len(x) ** 0.5


def test_eq_7_sums_eq_6_which_is_eq_4_with_one_covariance():
    rng = np.random.default_rng(0)
    means, sigma = rng.normal(size=(5, 3)), definite(rng, 3)
    pairs = [(a, b) for a in means for b in means]
    divergences = [core.shared_covariance_kl(a, b, sigma) for a, b in pairs]
    assert_allclose(
        divergences, [core.gaussian_kl(a, sigma, b, sigma) for a, b in pairs], atol=1e-12
    )
    assert_allclose(core.between_scatter(means), sum(np.outer(a - b, a - b) for a, b in pairs))
    assert_allclose(core.total_divergence(sigma, core.between_scatter(means)), sum(divergences))


@given(
    st.lists(st.floats(-50, 50), min_size=2, max_size=12).filter(
        lambda values: np.var(values) > 1e-6
    )
)
def test_theorem_1_holds_for_any_distribution(values):
    rms = np.sqrt(np.mean(np.subtract.outer(values, values) ** 2))
    assert_allclose(core.within_class_distance(np.array([[np.var(values)]])), rms)


@given(st.integers(0, 10**6), st.integers(1, 4))
def test_theorem_2(seed, features):
    values = np.random.default_rng(seed).exponential(size=(features, 7))
    each = [np.sqrt(np.mean(np.subtract.outer(row, row) ** 2)) for row in values]
    assert_allclose(
        core.within_class_distance(np.diag(values.var(axis=1))), np.prod(each) ** (1 / features)
    )


def test_gradients_agree_with_finite_differences():
    arguments = gaussians(0)
    check_grads(core.gaussian_kl, arguments, order=2, eps=1e-6)
    check_grads(core.total_divergence, arguments[1::2], order=2, eps=1e-6)
    check_grads(core.within_class_distance, arguments[1:2], order=2, eps=1e-6)
