import tracemalloc

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics import average_precision_score

import kljax
from kljax import InputError, evaluate
from kljax.runtime import blocks
from tests.references.ranking import match_ranks


@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([3, 10**6]))
def test_scores_equal_a_sorted_list(seed, with_cameras, levels):
    rng = np.random.default_rng(seed)
    distances = rng.integers(levels, size=(9, 30)).astype(float)
    distances[distances == 2] = np.inf
    labels = [rng.integers(7, size=9), rng.integers(6, size=30)]
    labels += [rng.integers(2, size=9), rng.integers(2, size=30)] * with_cameras
    assume(ranks := list(match_ranks(distances, *labels)))
    scores = evaluate(distances, *labels)
    assert_allclose(scores.cmc[:30], [np.mean([r[0] <= k for r in ranks]) for k in range(1, 31)])
    assert_allclose(scores.mean_ap, np.mean([np.mean(np.arange(1, len(r) + 1) / r) for r in ranks]))
    assert_allclose(scores.mean_inp, np.mean([len(r) / r[-1] for r in ranks]))
    assert scores.scored == len(ranks)


def test_average_precision_equals_scikit_learns():
    rng = np.random.default_rng(0)
    distances, ids = rng.random((1, 200)), rng.integers(4, size=200)
    assert_allclose(
        evaluate(distances, [1], ids).mean_ap, average_precision_score(ids == 1, -distances[0])
    )


def test_both_rules_for_matches_at_ranks_1_and_3():
    arguments = [[1, 2, 3]], [7], [7, 0, 7]
    assert evaluate(*arguments).mean_ap == pytest.approx(0.8333, abs=1e-4)
    assert "trapezoid mAP 0.7917" in repr(evaluate(*arguments, ap_rule="trapezoid"))


def test_a_tie_goes_against_the_match_and_the_curve_stays_flat_past_the_gallery():
    assert (
        evaluate(np.ones((1, 10)), [0], range(10), max_rank=20).cmc.tolist() == [0] * 9 + [1] * 11
    )


def test_a_query_without_a_match_is_skipped():
    scores = evaluate([[0, 1], [0, 1]], [1, 9], [1, 2])
    assert (scores.mean_ap, scores.scored, scores.skipped) == (1, 1, 1)


@pytest.mark.parametrize(
    ("query", "gallery"),
    [
        ([2**32 + 1], [1, 2**32 + 1]),
        (["007"], ["7", "007"]),
        ([7], ["8", "7"]),
        (np.uint64([2**62 + 1]), [2**62, 2**62 + 1]),
    ],
)
def test_ids_of_any_kind_stay_distinct(query, gallery):
    assert evaluate([[0, 1]], query, gallery).first_ranks.tolist() == [2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ([[1, 2]], [1], [1, 2], [0], [0, 0]),
            "same-camera rule removed every match.*--no-cameras",
        ),
        (([[np.nan, 2]], [1], [1, 2]), "NaN"),
        (([[1, np.nan]], [1], [1, 2]), "NaN"),
        (([[1, 2]], [1], [1, 2, 3]), "shape"),
        (([[1, 2]], [1], [1, 2], [0]), "both"),
        (([[1, 2]], [5], [1, 2]), "nothing to score"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        evaluate(*arguments)


def test_the_block_size_does_not_change_scores_from_vectors(monkeypatch):
    rng = np.random.default_rng(0)
    queries, gallery = rng.normal(size=(50, 4)), rng.normal(size=(300, 4))
    ids = rng.integers(20, size=50), rng.integers(20, size=300)
    expected = evaluate(cdist(queries, gallery), *ids).average_precisions
    for numbers in (1, 2000, 10**6):
        monkeypatch.setattr(blocks, "BLOCK_NUMBERS", numbers)
        assert_array_equal(
            kljax.evaluate_vectors(queries, gallery, *ids).average_precisions, expected
        )


def test_a_large_gallery_is_scored_without_its_matrix():
    gallery = np.random.default_rng(0).normal(size=(200_000, 4)).astype(np.float32)
    tracemalloc.start()
    scores = kljax.evaluate_vectors(gallery[:2000], gallery, np.arange(2000), np.arange(200_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert scores.mean_ap == 1
    assert peak < 300e6  # The matrix is 1.6 GB.
