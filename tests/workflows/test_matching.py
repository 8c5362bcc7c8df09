from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kljax
from kljax import Dataset, InputError
from kljax.workflows import benchmarking
from tests.support import identities, write_people


def vectors(*shape, **settings):
    X, y, _ = identities(*shape, **settings)
    return Dataset("vectors", np.arange(len(y)).astype(str), y, features=X)


@pytest.mark.parametrize("method", ["kl-discriminant", "xqda"])
def test_test_images_and_labels_cannot_reach_the_model(method, tmp_path, monkeypatch):
    fitted, fit = [], benchmarking.fitted_matcher
    monkeypatch.setattr(
        benchmarking,
        "fitted_matcher",
        lambda *arguments: fitted.append(fit(*arguments)) or fitted[-1],
    )
    train = write_people(tmp_path / "train", range(30), range(2))
    for run, ids in enumerate((range(40, 44), range(25, 35))):
        write_people(tmp_path / str(run) / "query", ids, [5])
        write_people(tmp_path / str(run) / "gallery", ids, [6, 7])
        (tmp_path / str(run) / "train").symlink_to(train)
        kljax.benchmark(tmp_path / str(run), method, rerank=True)
        kljax.save(fitted[run], tmp_path / f"{run}.kljax")
    assert (tmp_path / "0.kljax").read_bytes() == (tmp_path / "1.kljax").read_bytes()


def test_one_camera_is_refused_before_any_fitting(monkeypatch):
    plain = vectors(noise=1.5)
    data = replace(plain, cameras=np.zeros(48))
    (split,) = kljax.make_splits(plain, "disjoint", 1, 0)
    train, query, gallery = (plain[rows] for rows in vars(split).values())
    model = kljax.KISSME().fit(train.features, train.ids)
    distances = model.pairwise_distances(query.features, gallery.features)
    allowed = kljax.benchmark(data, "kissme", protocol="disjoint", trials=1, cameras=False)
    assert allowed.results[0].mean_ap == pytest.approx(
        kljax.evaluate(distances, query.ids, gallery.ids).mean_ap
    )
    monkeypatch.setattr(benchmarking, "fitted_matcher", lambda *_: pytest.fail("it was fitted"))
    with pytest.raises(InputError, match="same-camera rule"):
        kljax.benchmark(data, protocol="disjoint")


def test_a_benchmark_scores_what_the_learner_gives_and_its_splits_replay(tmp_path):
    data = vectors(20, noise=1)
    first = kljax.benchmark(
        data, "xqda", protocol="disjoint", trials=3, seed=5, save_splits=tmp_path / "s.json"
    )
    replayed = kljax.benchmark(data, [kljax.XQDA()], splits=tmp_path / "s.json")
    precisions = []
    for split in kljax.make_splits(data, "disjoint", 3, 5):
        train, query, gallery = (data[rows] for rows in vars(split).values())
        distances = (
            kljax.XQDA()
            .fit(train.features, train.ids)
            .pairwise_distances(query.features, gallery.features)
        )
        precisions.append(kljax.evaluate(distances, query.ids, gallery.ids).mean_ap)
    assert (
        first.results[0].mean_ap
        == replayed.results[0].mean_ap
        == pytest.approx(np.mean(precisions))
    )
    reach = 4.302653 * np.std(precisions, ddof=1) / 3**0.5
    assert_allclose(
        first.results[0].mean_ap_interval(),
        np.clip(np.mean(precisions) + np.array([-reach, reach]), 0, 1),
        atol=1e-6,
    )


@pytest.mark.parametrize("method", ["prdc", "kissme:psd=false"])
def test_learners_without_an_embedding_are_searched_but_not_reranked(method):
    data = vectors()
    matcher = kljax.fit(data, method=method)
    expected = np.sort(matcher.pairwise_distances(data.features, data.features))[:, :3]
    assert_allclose(kljax.search_gallery(matcher, data, data, 3).distances, expected)
    with pytest.raises(InputError, match="no embedding"):
        kljax.benchmark(data, method, rerank=True)


def test_the_threshold_holds_its_rate_before_and_after_enrolment():
    data = vectors(700, 4, 24, noise=0.4)
    matcher = kljax.fit(data[data.ids < 100], false_accept=0.1)
    larger = kljax.enrol(matcher, data[(data.ids >= 100) & (data.ids < 400)])
    assert larger.threshold < matcher.threshold
    assert_array_equal(larger.learner.components_, matcher.learner.components_)
    for model, classes in ((matcher, 100), (larger, 400)):
        assert 0.03 < kljax.classify(model, data[data.ids >= 400]).known.mean() < 0.17
        answers = kljax.classify(model, data[data.ids < classes])
        assert np.mean(answers.known & (answers.ids == data.ids[data.ids < classes])) > 0.95
    with pytest.raises(InputError, match="already has a class '5'"):
        kljax.enrol(matcher, data[:2], label="5")


def test_a_set_is_one_query():
    data = vectors()
    matcher = kljax.fit(data, method="mahalanobis")
    tracks = kljax.classify(matcher, replace(data, sets=np.full(48, "track")))
    assert tracks.ids.tolist() == list(range(12))
    assert_allclose(tracks.distances, 0, atol=1e-12)
    assert kljax.classify(matcher, data[4:8], together=True).ids.tolist() == [1]


def test_table_columns_are_matched_by_name():
    data = replace(vectors(width=3), columns=("a", "b", "c"))
    matcher = kljax.fit(data)
    turned = replace(data, features=data.features[:, ::-1], columns=("c", "b", "a"))
    assert_allclose(
        kljax.classify(matcher, turned).distances, kljax.classify(matcher, data).distances
    )
    with pytest.raises(InputError, match=r"takes 3 features.*has 6"):
        kljax.classify(matcher, vectors())


def test_a_query_never_finds_itself():
    data = vectors(noise=2)
    expected = kljax.retrieval_scorer(
        kljax.Euclidean().fit(data.features, data.ids), data.features, data.ids
    )
    assert kljax.evaluate_model(data, data).results[0].mean_ap == expected < 0.8
