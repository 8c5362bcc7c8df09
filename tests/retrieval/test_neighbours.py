import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import kljax
from kljax import InputError
from kljax.retrieval.distances import squared_distances
from kljax.retrieval.shortlist import Shortlist
from tests.references import ranking
from tests.support import identities


def assert_exact(queries, gallery, k):
    expected = cdist(queries, gallery, "sqeuclidean")
    distances, indices = kljax.search(queries, gallery, k)
    assert_allclose(distances, np.sort(expected)[:, :k], rtol=1e-5)
    assert_allclose(np.take_along_axis(expected, indices, axis=1), distances, rtol=1e-5)
    assert all(len(set(row)) == len(row) for row in indices)


@given(
    st.integers(1, 600),
    st.integers(1, 9000),
    st.integers(1, 40),
    st.sampled_from([np.float32, float]),
)
def test_search_equals_sorting_every_distance(queries, gallery, k, dtype):
    rng = np.random.default_rng(k)
    assert_exact(
        rng.normal(size=(queries, 3)).astype(dtype), rng.normal(size=(gallery, 3)).astype(dtype), k
    )


def test_search_is_exact_where_products_are_not():
    rng = np.random.default_rng(0)
    far_apart = np.float32(rng.normal(size=(9000, 4)) + 10_000 * rng.integers(2, size=(9000, 1)))
    assert_exact(far_apart[:20], far_apart, 5)
    assert_exact(np.zeros((3, 1)), np.arange(20_000.0)[::-1, None], 5)
    assert_exact(np.ones((3, 2)), np.ones((9000, 2)), 7)
    assert_exact(np.zeros((1, 1)), np.arange(9000.0)[:, None], 6000)


def test_close_points_far_from_the_origin():
    gallery = np.float32([[0], [10000], [10001]])
    assert_array_equal(squared_distances(gallery[1:], gallery)[:, 1:], [[0, 1], [1, 0]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1, 2]], [[1]], 1), "2 features.*has 1"),
        (([[1]], [[np.nan]], 1), "NaN"),
        (([[1]], [[1]], 0), "`k`"),
        (([[1]], [1], 1), "2-D"),
    ],
)
def test_search_names_bad_input(arguments, message):
    with pytest.raises(InputError, match=message):
        kljax.search(*arguments)


@pytest.mark.parametrize(
    ("count", "settings"),
    [(300, {}), (300, {"k1": 7, "k2": 1, "lam": 0.0}), (90, {"k1": 3, "k2": 9}), (12, {})],
)
def test_reranking_equals_the_dense_version(count, settings, monkeypatch):
    monkeypatch.setattr(sys.modules[kljax.rerank.__module__], "TILE", 64)
    X = np.random.default_rng(0).permutation(identities(50, 6, 8)[0])[:count].astype(np.float32)
    queries, gallery = X[: count // 6], X[count // 6 :]
    assert_allclose(
        kljax.rerank(queries, gallery, **settings),
        ranking.rerank(queries, gallery, **settings),
        atol=1e-5,
    )


def test_reranking_identical_items_is_finite():
    assert np.isfinite(kljax.rerank(np.ones((3, 2)), np.ones((40, 2)))).all()


@given(st.integers(1, 20), st.integers(1, 300), st.integers(1, 90), st.sampled_from("CF"))
def test_a_shortlist_keeps_the_smallest_of_tiles_in_either_layout(rows, width, k, order):
    rng = np.random.default_rng(k)
    # Some rows keep falling, so that they overflow while the others do not.
    trend = np.arange(900) * rng.choice([0, 0, -0.2, 1], size=(rows, 1))
    distances = np.round(rng.normal(size=(rows, 900)) * 50 + trend)
    shortlist = Shortlist(rows, k, distances.dtype)
    for start in range(0, 900, width):
        shortlist.offer(slice(None), distances[:, start : start + width].copy(order), start)
    values, columns = shortlist.best()
    assert_array_equal(values, np.sort(distances)[:, :k])
    assert_array_equal(np.take_along_axis(distances, columns, axis=1), values)
    assert all(len(set(row)) == k for row in columns)
