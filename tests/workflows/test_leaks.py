"""Sets, copies and near copies stay on one side of every split."""

import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.datasets import load_wine

import kljax
from kljax import Dataset, InputError
from kljax.learners.samples import Samples
from kljax.learners.validation import validation_sample
from kljax.sightings import copies_are_rare, sightings
from tests.support import identities


def table(X, y, **fields):
    return Dataset("rows", np.arange(len(X)).astype(str), y, features=X, **fields)


def population(classes, each, width=40, noise=1.5, seed=0):
    y = np.repeat(np.arange(classes), each)
    means = np.random.default_rng(0).normal(size=(classes, width))
    return means[y] + noise * np.random.default_rng([seed, 1]).normal(size=(len(y), width)), y


def frames(X, y, count=4, jitter=1e-3):
    X = np.repeat(X, count, axis=0)
    return X + jitter * np.random.default_rng(2).normal(size=X.shape), np.repeat(y, count)


@given(
    st.sampled_from([20, 700]),
    st.integers(2, 9),
    st.sampled_from([0, 1e-4, 0.1]),
    st.integers(0, 99),
)
def test_copies_are_found_in_any_order_unit_and_place(width, each, jitter, seed):
    X, y = frames(*population(6, each, width, seed=seed), jitter=jitter)
    X[:, 0] *= 1e6
    order = np.random.default_rng(seed).permutation(len(y))
    found = sightings(1e-3 * X[order] + 500, y[order])
    assert len(set(found)) == len(set(zip(found, order // 4, strict=True))) == 6 * each


def test_classes_of_one_sighting_each_and_very_large_classes():
    for shape in ((20, 1), (2, 4000)):
        X, y = frames(*population(*shape))
        assert_array_equal(sightings(X, y), np.arange(len(y)) // 4)


@pytest.mark.parametrize(
    ("counts", "jitter"), [([100, 1, 1, 1], 0.01), ([7, 2, 2], 0.1), ([5], 0.1)]
)
def test_sightings_of_uneven_length(counts, jitter):
    X, y = population(10, 3)
    more = population(10, len(counts), seed=1)
    lengths = np.r_[np.full(30, 4), np.tile(counts, 10)]
    rows, classes = frames(np.r_[X, more[0] + 1], np.r_[y, more[1] + 10], lengths, jitter)
    assert_array_equal(sightings(rows, classes), np.repeat(np.arange(len(lengths)), lengths))


def test_lmnn_takes_no_target_from_a_rows_own_sighting():
    X, y, _ = identities(40, 3, 4, noise=0.15)
    X = np.c_[X, 2 * np.random.default_rng(1).normal(size=(120, 4))]
    for jitter, sets in ((0, None), (0.5, np.arange(360) // 4)):
        model = kljax.LMNN().fit(*frames(X[:90], y[:90], jitter=jitter), sets=sets)
        assert kljax.retrieval_scorer(model, X[90:], y[90:]) > 0.7


def test_independent_samples_are_not_taken_for_copies():
    rng, digits, y = np.random.default_rng(0), kljax.load_digits(), np.arange(400) % 2
    corners = rng.choice([-1, 1], (400, 1)) * np.c_[np.ones(400), 2 * y - 1]
    cases = [
        (digits.features, digits.ids),
        load_wine(return_X_y=True),
        (rng.normal(size=(400, 1)) + 1e4 * y[:, None], y),
        (corners + 0.2 * rng.normal(size=(400, 2)), y),
        (np.float32(rng.random((400, 20_000)) < 1e-3), y),
    ]
    X, five = population(5, 80, 20, noise=1)
    apart, _ = population(5, 80, 20, noise=0.1)
    cases += [
        (np.exp(2 * X), five),
        (np.where(five[:, None] == 0, apart / 2, X), five),
        (np.float32(X[:, :6] > 0), five),
        (apart, np.where(rng.random(400) < 0.05, (five + 1) % 5, five)),
        population(30, 10, 10, noise=0.01),
    ]
    for X, classes in cases:
        assert len(set(sightings(X, classes))) > 0.9 * len(X)


@pytest.mark.parametrize("protocol", ["closed-set", "disjoint"])
@pytest.mark.parametrize("jitter", [0, 0.01])
def test_copies_of_noise_score_at_chance(protocol, jitter):
    data = table(*frames(*population(20, 4, noise=100), jitter=jitter))
    assert kljax.benchmark(data, "euclidean", protocol=protocol).results[0].cmc[0] < 0.2


def test_a_resaved_image_stays_with_its_original(tmp_path):
    for n in range(24):
        (folder := tmp_path / str(n % 4)).mkdir(exist_ok=True)
        blocks = np.random.default_rng(n).integers(0, 255, (6, 3), np.uint8)
        image = Image.fromarray(blocks).resize((48, 96))
        image.save(folder / f"{n}.png")
        image.resize((40, 80)).save(folder / f"{n}.jpg", quality=80)
    data = kljax.load_data(tmp_path)
    for split in kljax.make_splits(data):
        train, query = (
            {path.stem for path in data.paths[rows]} for rows in (split.train, split.query)
        )
        assert (len(train), len(query), train & query) == (12, 12, set())


def test_a_given_split_loses_the_training_samples_that_leak():
    X, y = population(6, 4)
    split = np.where(y < 3, "train", np.where(np.arange(24) % 4, "gallery", "query"))
    X[0], y[1], X[1] = X[16], y[13], X[13] + 1e-4  # Under another id, and under its own.
    data = table(X, y, split=split)
    assert kljax.make_splits(data)[0].train.tolist() == list(range(2, 12))
    assert "2 training samples were left out" in kljax.benchmark(data, "euclidean").describe()


def test_rows_that_are_alike_by_chance_or_by_rounding_are_not_leaks():
    X, y = population(20, 10, 3)
    for rows in (np.float32(X > 0), X + 1e9):
        assert len(kljax.make_splits(table(rows, y), "disjoint")[0].train) == 100


def test_splits_that_claim_to_be_disjoint_must_be(tmp_path):
    trials = [{"train": [0, 1, 4, 5], "query": [2], "gallery": [3, 6]}]
    (tmp_path / "s.json").write_text(json.dumps({"protocol": "disjoint", "trials": trials}))
    with pytest.raises(InputError, match="trains and tests on the identity 0"):
        kljax.benchmark(table(*population(2, 4)), splits=tmp_path / "s.json")


@pytest.mark.parametrize(
    "learner", [kljax.KLDiscriminant, kljax.Mahalanobis, kljax.KLMetric, kljax.XQDA]
)
@pytest.mark.parametrize("shape", [(10, 6), (40, 3)])
def test_copies_do_not_spoil_the_automatic_settings(learner, shape):
    X, y = population(*shape)
    test = population(shape[0], 20, seed=1)
    once, repeated = learner().fit(X, y), learner().fit(*frames(X, y, jitter=0))
    assert repeated.score(*test) > once.score(*test) - 0.03


@pytest.mark.parametrize("classes", [8, 30])
def test_validation_neither_divides_a_set_nor_matches_it_with_itself(classes):
    X, y = frames(*population(classes, 6, noise=100), jitter=30)
    sets = np.arange(len(y)) // 4
    _, folds = validation_sample(Samples(X, y, None, sets).without_copies(), 3000)
    assert folds
    for fold in folds:
        assert set(sets[fold.train]).isdisjoint(sets[fold.held_out])
        assert fold.precisions(X[fold.held_out]).mean() < 0.6


@pytest.mark.parametrize("marked", [False, True])
def test_the_promised_rate_holds_for_fresh_sightings(marked):
    X, y = frames(*population(30, 3), jitter=0.5 if marked else 1e-3)
    model = kljax.fit(table(X, y, sets=np.arange(360) // 4 if marked else None), false_accept=0.05)
    fresh = table(*population(30, 20, seed=1))
    answers = kljax.classify(model, fresh)
    delivered = np.mean(answers.known & (answers.ids == fresh.ids))
    assert model.validation["open_set_rate"] < delivered + 0.15


def test_the_thresholds_memory_is_linear_in_the_rows():
    data = table(*population(8000, 3, 4, 0.1))
    tracemalloc.start()
    kljax.fit(data, method="euclidean", false_accept=0.05)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 4800 * 6400 / 2  # Half of one fold's distances.


def test_a_query_finds_neither_itself_nor_its_copies_in_another_table():
    X, y = population(20, 3, 8)
    alone = kljax.retrieval_scorer(kljax.Euclidean().fit(X, y), X, y)
    for gallery in (table(X[::-1], y[::-1]), table(np.float32(X + 1e-4), y)):
        assert_allclose(kljax.evaluate_model(table(X, y), gallery).results[0].mean_ap, alone)
    assert kljax.retrieval_scorer(kljax.Euclidean().fit(X, y), *frames(X, y, 2, 0)) < alone + 0.1
    with pytest.raises(InputError, match="a copy of it"):
        kljax.evaluate_model(table(X[::3], y[::3]), table(X[::3], y[::3]))


def test_scoring_a_model_on_its_training_samples_says_so(tmp_path):
    data = table(*identities()[:2])
    kljax.fit(data[::2], tmp_path / "model", "mahalanobis")
    bare = kljax.XQDA().fit(data.features[::2], data.ids[::2])
    for model, queries, count in ((tmp_path / "model", data[:9], 5), (bare, data[::2], 24)):
        with pytest.warns(UserWarning, match=f"fitted on {count} of the {len(queries)} query"):
            outcome = kljax.evaluate_model(queries, data, model)
        assert outcome.as_dict()["queries_in_training"] == count
        assert kljax.evaluate_model(data[1::2], data[::2], model).queries_in_training == 0


def test_tracks_of_one_name_stay_apart_across_cameras_and_files():
    data = table(*identities(noise=0.05)[:2])
    model = kljax.fit(data, method="euclidean")
    tracks = replace(data[4:12], ids=None, sets=np.ones(8, int), cameras=np.arange(8) // 4)
    answers = kljax.classify(model, tracks)
    assert (list(answers.ids), list(answers.names)) == ([1, 2], ["1 in camera 0", "1 in camera 1"])
    files = [replace(part, cameras=None) for part in (tracks[:4], tracks[4:])]
    assert kljax.classify(model, files).ids.tolist() == [1, 2]
    assert len(kljax.classify(model, tracks, together=True).ids) == 1


@pytest.mark.parametrize("share", [0, 0.2, 1])
@pytest.mark.parametrize("jitter", [0, 1e-3])
def test_copies_are_found_in_large_classes_before_settings_are_chosen(share, jitter):
    X, y = population(3, 800)
    again = np.flatnonzero(np.random.default_rng(0).random(len(y)) < share)
    copies = X[again] + jitter * np.random.default_rng(1).normal(size=X[again].shape)
    samples = Samples(np.vstack([X, copies]), np.r_[y, y[again]])
    assert copies_are_rare(samples.rows, samples.classes) == (share == 0)
    assert len(samples.without_copies().rows) == len(X)
