import jax
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from scipy.linalg import eigh

from kljax import core
from kljax.core import lmnn
from tests.references import metrics
from tests.support import definite, identities


def test_xqda_directions_solve_the_generalised_eigenproblem():
    rng = np.random.default_rng(0)
    covariances = definite(rng, 4), definite(rng, 4)
    ratios, directions = core.xqda_directions(*covariances)
    assert_allclose(ratios, eigh(*covariances[::-1])[0][::-1])
    assert_allclose(jax.grad(core.xqda_objective)(directions[0], *covariances), 0, atol=1e-10)
    check_grads(core.xqda_objective, (rng.normal(size=4), *covariances), order=1)


# The counts differ, so that neither platform's code is served from the other's compilation.
@pytest.mark.parametrize(("gamma", "count", "platform"), [(0.3, 45, "cpu"), (1.0, 47, "default")])
def test_itml_in_blocks_equals_one_pair_at_a_time(gamma, count, platform, monkeypatch):
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *args, **ways: ways[platform](*args))
    rng = np.random.default_rng(0)
    differences, signs = rng.normal(size=(count, 4)), rng.choice([1.0, -1.0], count)
    bounds = np.where(signs > 0, 1.0, 6.0)
    run = core.itml_solve(differences, signs, bounds, gamma, 0.0, max_sweeps=5)
    assert_allclose(
        run.value, metrics.itml(differences, signs, bounds, gamma, sweeps=5), atol=1e-10
    )
    check_grads(core.itml_objective, (run.value, 2 * bounds, bounds, gamma), order=1, eps=1e-6)


def test_lmnn_objective_in_blocks_equals_the_triple_sum(monkeypatch):
    monkeypatch.setattr(lmnn, "PAIRS_AT_ONCE", 1)
    X, y, _ = identities(7, 5, 3)
    targets = np.array(
        [[i - i % 5 + (i + 1) % 5, i - i % 5 + (i + 2) % 5 if i % 2 else -1] for i in range(35)]
    )
    components = np.random.default_rng(0).normal(size=(2, 3))
    assert_allclose(
        core.lmnn_objective(components, X, y, targets, 0.3),
        metrics.lmnn_loss(components, X, y, targets, 0.3),
    )
    check_grads(lambda c: core.lmnn_objective(c, X, y, targets), (components,), order=1, eps=1e-7)


def test_prdc_follows_its_step_rule():
    rng = np.random.default_rng(0)
    near, far, earlier = (
        rng.random((20, 4)),
        rng.random((20, 3, 4)) * [3, 1, 1, 0.5],
        rng.normal(size=(20, 3)),
    )

    def loss(w):
        return np.logaddexp(0, earlier + (near @ w)[:, None] ** 2 - (far @ w) ** 2).mean()

    w = start = far.mean(axis=(0, 1)) - near.mean(axis=0)
    check_grads(core.prdc_objective, (w, near, far, earlier), order=1)
    size, gain = 0.1, 1
    while gain >= 1e-3:
        gradient, first = np.asarray(jax.grad(core.prdc_objective)(w, near, far, earlier)), size
        while loss(w - size * gradient) >= loss(w):
            size /= 2
        gain, w = 1 - loss(w - size * gradient) / loss(w), w - size * gradient
        size *= 2 if size == first else 1
    assert_allclose(core.prdc_direction(near, far, earlier, start, np.zeros((2, 4))).value, w)
    assert abs(core.prdc_direction(near, far, earlier, start, np.eye(2, 4)).value[:2]).max() < 1e-12


def test_itml_can_be_mapped_over_a_setting_that_its_start_ignores():
    problem = np.random.default_rng(0).normal(size=(4, 2)), np.array([1.0, 1, -1, -1]), np.ones(4)
    gammas = np.array([0.5, 2.0])
    mapped = jax.vmap(lambda gamma: core.itml_solve(*problem, gamma, 0.0, 2).value)(gammas)
    assert_allclose(mapped, [metrics.itml(*problem, gamma, sweeps=2) for gamma in gammas])
