"""What is computed as if held out, against leaving out and refitting."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist

from kljax import KLDiscriminant, core
from kljax.core import held_out
from kljax.core.host.discriminant import from_gram, from_moments
from kljax.core.host.leave_out import Regression
from tests.support import identities


def on_principal_axes(means, counts):
    centred = means - np.average(means, axis=0, weights=counts)
    return centred @ np.linalg.svd(centred * np.sqrt(counts)[:, None], full_matrices=False)[2].T


@pytest.mark.parametrize("width", [4, 30])
def test_the_divergences_are_those_of_each_class_on_the_axes_of_the_others(width):
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 6, 12)
    means = on_principal_axes(rng.normal(size=(12, width)), counts)[:, :11]
    shares = counts / counts.sum()
    trained = shares @ means**2

    def nearness(values):
        width = held_out.SMOOTHING * trained[:, None]
        return values * width / ((values - trained[:, None]) ** 2 + width**2)

    total = 0
    for left in range(12):
        others = np.arange(12) != left
        deviations = means - np.average(means[others], axis=0, weights=shares[others])
        values, axes = np.linalg.eigh(deviations[others].T * shares[others] @ deviations[others])
        weight = shares[left] * (1 - shares[left]) ** 2
        total += weight * nearness(values) @ (deviations[left] @ axes) ** 2
    expected = total / nearness(trained).sum(axis=1) + held_out.TRAINING_SHARE * trained
    assert_allclose(core.held_out_divergences(means, counts), expected)


def test_the_divergences_are_near_those_of_fresh_classes():
    rng, deviations = np.random.default_rng(0), np.geomspace(3, 0.5, 300)
    means = rng.normal(size=(200, 300)) * deviations
    axes = np.linalg.svd(means - means.mean(axis=0))[2][:199]
    truth = np.square(axes * deviations).sum(axis=1)
    found = core.held_out_divergences(means @ axes.T, np.ones(200))
    assert (
        np.abs(np.log(found / truth)).mean()
        < 0.12
        < 0.5
        < np.abs(np.log((means @ axes.T).var(axis=0) / truth)).mean()
    )


def scatter_unit(X, y):
    return sum(np.square(X[y == k] - X[y == k].mean(axis=0)).sum() for k in set(y)) / (
        len(y) - len(set(y))
    )


def regressions(X, y, ridge):
    X = X - X.mean(axis=0)
    return Regression.on_kernel(X @ X.T, y, ridge), Regression.on_rows(X, y, ridge)


@pytest.mark.parametrize("width", [5, 90])
def test_leaving_classes_out_equals_a_refit(width):
    X, y, _ = identities(12, np.resize([2, 5, 3], 12), width)
    out = y % 3 == 1
    rows, freedom = np.count_nonzero(~out), np.count_nonzero(~out) - 8
    ridge = 0.3 * scatter_unit(X, y) / scatter_unit(X[~out], y[~out])
    shrinkage = ridge * min(width, rows - 1) / freedom
    model = KLDiscriminant(shrinkage, "linear", normalize=False, remainder=0, standardize=False)
    expected = model.fit(X[~out], y[~out]).transform(X[out]) / freedom**0.5
    for regression in regressions(X, y, 0.3):
        found = regression.without_classes(np.flatnonzero(out), True).embeddings
        assert_allclose(np.abs(found), np.abs(expected), atol=1e-6)


@pytest.mark.parametrize("width", [5, 90])
def test_leaving_each_set_out_equals_refitting_the_regression(width):
    X, y, _ = identities(4, 6, width)
    sets, ridge = np.r_[0, 0, 0, 1:20, 19, 20], 0.3 * scatter_unit(X, y)
    targets = np.eye(4)[y] / 6**0.5

    def predicted(train):
        mean, centre = X[train].mean(axis=0), targets[train].mean(axis=0)
        rows = X[train] - mean
        weights = np.linalg.solve(rows.T @ rows + ridge * np.eye(width), rows.T @ targets[train])
        return (X - mean) @ weights + centre

    outputs = np.array([predicted(sets != one)[row] for row, one in enumerate(sets)])
    shares, axes = np.linalg.eigh((targets - targets.mean(axis=0)).T @ predicted(sets >= 0))
    expected = outputs @ axes[:, 1:] / np.sqrt(shares * (1 - shares) + 1e-15)[1:]
    for regression in regressions(X, y, 0.3):
        assert_allclose(
            pdist(regression.without_each(sets, False).embeddings), pdist(expected), 1e-5
        )


def test_the_fresh_noise_is_the_same_by_either_route_and_near_the_truth():
    rng, y = np.random.default_rng(0), np.repeat(np.arange(40), 5)
    deviations = np.geomspace(2, 0.2, 150)
    X = rng.normal(size=(40, 150))[y] + rng.normal(size=(200, 150)) * deviations
    moments = core.class_moments(X, y, 40, pooling="samples")
    moments = moments.shrunk(0.5 * np.trace(moments.within) / 160)
    noise = from_moments(moments, X.dtype).noise
    assert from_gram(X @ X.T, y, np.ones(200), 0.5).noise == pytest.approx(noise)
    assert noise == pytest.approx(np.linalg.inv(moments.within).diagonal() @ deviations**2, rel=0.1)


def test_what_lies_outside_is_each_class_less_its_part_in_the_span_of_the_others():
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 6, 8)
    means, shares = (
        on_principal_axes(rng.normal(size=(8, 20)), counts)[:, :7],
        counts / counts.sum(),
    )
    expected = 0
    for left in range(8):
        first, *others = np.delete(means, left, axis=0)
        missed = np.linalg.lstsq((others - first).T, means[left] - first)[1][0]
        expected += shares[left] * (1 - shares[left]) ** 2 * missed
    assert held_out.held_out_outside(means, counts) == pytest.approx(expected)
