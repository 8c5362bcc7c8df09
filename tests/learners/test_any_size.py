"""The default model with few classes, few samples, odd units, and classes that it never saw."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import kljax
from kljax import KLDiscriminant
from tests.support import identities

PLAIN = {"kernel": "linear", "normalize": False, "standardize": False}


def population(classes, width, noise):
    """A function from ids to fresh samples."""
    rng = np.random.default_rng(0)
    means = rng.normal(size=(classes, width))
    return lambda ids: means[ids] + noise * rng.normal(size=(len(ids), width))


def each(classes, count):
    return np.repeat(np.arange(classes), count)


def table(X, y=None):
    return kljax.Dataset("rows", np.arange(len(X)).astype(str), y, features=X)


@pytest.mark.parametrize("width", [7, 60, 400])
def test_with_a_whole_remainder_it_is_the_mahalanobis_distance_in_the_whole_space(width):
    X, y, _ = identities(4, [2, 3, 6, 9], width)
    model = KLDiscriminant(0.2, remainder=1, held_out=False, **PLAIN).fit(X, y)
    deviations = X - np.array([X[y == label].mean(axis=0) for label in y])
    within = deviations.T @ deviations / 16
    within += 0.2 * np.trace(within) / min(width, 19) * np.eye(width)
    assert_allclose(model.get_mahalanobis_matrix(), np.linalg.inv(within), atol=1e-9)


def test_the_remainder_changes_no_choice_among_the_fitted_classes():
    X, y, _ = identities(5, 6, 3000, noise=8)
    probes = identities(5, 20, 3000, noise=8)[0]
    scores = [
        KLDiscriminant(0.1, remainder=r, held_out=False, **PLAIN)
        .fit(X, y)
        .decision_function(probes)
        for r in (0, 0.1)
    ]
    assert np.ptp(scores[0] - scores[1], axis=1).max() < 1e-6 < (scores[0] - scores[1]).min()


def test_a_sketched_remainder_is_near_the_exact_one_and_passes_through_jax(monkeypatch, tmp_path):
    X, y, _ = identities(4, 5, 9000)
    model, probes = KLDiscriminant(0.1, remainder=0.5, **PLAIN), identities(6, 1, 9000, seed=1)[0]
    monkeypatch.setattr("kljax.core.host.remainder.LONGEST", 4000)
    found = model.fit(X, y).pairwise_distances(probes)
    assert model.transform(probes).shape == (6, 3 + 1999)
    assert_allclose(jax.jit(model.pairwise_distances)(probes), found, rtol=1e-3)
    kljax.save(model, tmp_path / "model")
    assert_array_equal(kljax.load(tmp_path / "model").pairwise_distances(probes), found)
    monkeypatch.setattr("kljax.core.host.remainder.NEVER_SKETCHED", 9000)
    assert_allclose(found, model.fit(X, y).pairwise_distances(probes), rtol=0.15)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("classes", [2, 3, 10])
def test_a_model_of_few_classes_searches_others_about_as_well_as_euclidean(classes, kernel):
    draw, y, unseen = population(110, 40, 0.8), each(classes, 20), np.arange(10, 110)
    model, queries, gallery = (
        KLDiscriminant(kernel=kernel).fit(draw(y), y),
        draw(unseen),
        draw(unseen),
    )
    ours, plain = (
        np.mean(distances.argmin(axis=1) == np.arange(100))
        for distances in (model.pairwise_distances(queries, gallery), cdist(queries, gallery))
    )
    assert ours > plain - (0.05 if kernel == "linear" else 0.2)


def test_noise_among_many_classes_is_not_taken_for_structure():
    draw, y, unseen = population(600, 300, 1.5), each(300, 3), np.arange(300, 600)
    X, queries, gallery = draw(y), draw(unseen), draw(unseen)
    weighted, plain = (
        KLDiscriminant(10, held_out=flag, **PLAIN).fit(X, y).pairwise_distances(queries, gallery)
        for flag in (True, False)
    )
    assert np.corrcoef(weighted.ravel(), plain.ravel())[0, 1] > 0.95


def test_a_columns_unit_and_zero_change_nothing():
    X, y = load_wine(return_X_y=True)
    other = X * 10 ** np.random.default_rng(0).uniform(-6, 6, 13)
    other += 100 * other[0]
    first, second = (KLDiscriminant().fit(T[::2], y[::2]).decision_function(T) for T in (X, other))
    assert_allclose(first, second, rtol=1e-6)


def test_embeddings_and_pixels_are_left_on_their_own_scale():
    digits = kljax.load_digits()[:600]
    assert not KLDiscriminant().fit(digits.features, digits.ids).standardize_
    assert not KLDiscriminant().fit(*identities(10, 3, 500)[:2]).standardize_


def test_single_samples_do_as_well_as_euclidean():
    draw, truth = population(80, 24, 0.6), each(80, 10)
    y, test = np.r_[0:80, each(10, 2)], draw(truth)
    X = draw(y)
    nearest = cdist(test, X[:80]).argmin(axis=1)
    assert KLDiscriminant().fit(X, y).score(test, truth) > np.mean(nearest == truth) - 0.02
    assert_array_equal(KLDiscriminant().fit(X[:80], y[:80]).predict(test), nearest)


def test_classes_along_one_line_stay_apart_in_partial_fit():
    rng, y, truth = np.random.default_rng(0), each(30, 5), each(30, 20)
    X, test = (rng.normal(size=(len(k), 10)) + np.outer(6 * k, np.eye(10)[0]) for k in (y, truth))
    right = LinearDiscriminantAnalysis().fit(X, y).score(test, truth)
    assert KLDiscriminant().partial_fit(X, y).score(test, truth) > right - 0.03


def test_a_class_is_as_near_its_fresh_samples_as_if_it_were_enrolled():
    draw, y, fresh = population(30, 2000, 3), each(30, 4), each(30, 20)
    X, again, test = draw(y), draw(y), draw(fresh)

    def excess(held_out):
        """How much further out the classes are than the means of other samples of them."""
        model = KLDiscriminant(3, remainder=0, held_out=held_out, **PLAIN).fit(X, y)
        truth, enrolled = model.pool(model.embed(test), fresh), model.pool(model.embed(again), y)
        return np.vdot(model.class_embeddings_, truth) / np.vdot(enrolled, truth) - 1

    assert abs(excess(True)) < 0.2 < 1 < excess(False)


@pytest.mark.parametrize("classes", [60, 200])
def test_embeddings_that_are_already_white_keep_every_direction(classes):
    draw, y, unseen = population(500, 400, 1.5), each(classes, 5), np.arange(200, 500)
    model, queries, gallery = KLDiscriminant().fit(draw(y), y), draw(unseen), draw(unseen)
    ours, plain = (
        np.mean(distances.argmin(axis=1) == np.arange(300))
        for distances in (model.pairwise_distances(queries, gallery), cdist(queries, gallery))
    )
    assert ours > plain - 0.03


def test_enrolled_classes_do_as_well_as_fitted_ones_under_one_threshold():
    draw, y, truth = population(430, 30, 0.7), each(30, 12), each(30, 50)
    data, test = table(draw(y), y), table(draw(truth))
    enrolled = kljax.enrol(kljax.fit(data[y < 20], false_accept=0.05), data[y >= 20])
    assert len(set(enrolled.thresholds)) == 1
    answers, refitted = (kljax.classify(model, test) for model in (enrolled, kljax.fit(data)))
    for part in (truth < 20, truth >= 20):
        assert np.mean((answers.ids == truth)[part]) > np.mean((refitted.ids == truth)[part]) - 0.02
        assert answers.known[part].mean() > 0.7
    assert kljax.classify(enrolled, table(draw(30 + each(400, 1)))).known.mean() < 0.1


def test_scoring_a_bare_model_on_its_training_samples_says_so():
    data = table(*identities()[:2])
    model = KLDiscriminant().fit(data.features[::2], data.ids[::2])
    with pytest.warns(UserWarning, match="fitted on 24 of the 48 query"):
        kljax.evaluate_model(data, data, model)


def test_a_threshold_from_few_classes_of_long_rows_accepts_their_own_samples():
    draw, y = population(306, 400, 1.4), each(6, 8)
    model = kljax.fit(table(draw(y), y), false_accept=0.05)
    assert kljax.classify(model, table(draw(each(6, 20)))).known.mean() > 0.9
    assert kljax.classify(model, table(draw(np.arange(6, 306)))).known.mean() < 0.15


@pytest.mark.parametrize(("width", "noise", "count"), [(500, 3, 3), (3000, 7, 6)])
def test_noisy_long_rows_are_classified_and_enrolled_as_well_as_by_euclidean(width, noise, count):
    draw, y, truth = population(20, width, noise), each(20, count), each(20, 30)
    X, test = draw(y), draw(truth)
    plain = kljax.Euclidean().fit(X, y).score(test, truth)
    assert KLDiscriminant().fit(X, y).score(test, truth) > plain - 0.06
    model = kljax.enrol(kljax.fit(table(X, y)[y < 10]), table(X, y)[y >= 10])
    right = kljax.classify(model, table(test)).ids == truth
    assert min(right[truth < 10].mean(), right[truth >= 10].mean()) > plain - 0.15


def test_one_wide_gap_between_classes_hides_no_other_direction():
    draw, y, unseen = population(400, 20, 0.6), each(200, 4), np.arange(200, 400)
    X, queries, gallery = (draw(k) + 200 * (k % 2)[:, None] for k in (y, unseen, unseen))
    model = KLDiscriminant(kernel="linear").fit(X, y)
    assert np.mean(model.pairwise_distances(queries, gallery).argmin(axis=1) + 200 == unseen) > 0.85


def test_a_row_of_placeholders_does_not_spoil_a_table():
    X, y = load_wine(return_X_y=True)
    X[6] = -999
    assert KLDiscriminant().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.93


@pytest.mark.parametrize("seed", range(8))
def test_classes_with_one_mean_give_a_finite_model(seed):
    X = np.tile(np.random.default_rng(seed).normal(size=(10, 6)).round(), (4, 1))
    model = KLDiscriminant(blocks=[[1, 1], [1, 3]], standardize=True).fit(X, each(4, 10))
    assert np.isfinite(model.decision_function(X)).all()
