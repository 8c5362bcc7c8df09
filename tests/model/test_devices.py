"""On two virtual devices: constants go to a device once, and only answers come back."""

import gc
import os
import subprocess
import sys
import weakref

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import kljax
from kljax.runtime import devices
from tests.support import identities

X, y, _ = identities()
X = X.astype(np.float32)


def test_on_two_devices():
    script = "from tests.model.test_devices import *; jax_rows(); numpy_rows()"
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    subprocess.run([sys.executable, "-W", "error", "-c", script], env=environment, check=True)


def models():
    yield kljax.KLDiscriminant(0.1, "rbf", 1, 0.7, [[1, 2], [2, 1]], [1, 1]).fit(X, y)
    yield kljax.KISSME(psd=False, shrinkage=0.1).fit(X, y.astype(str))


def record_transfers():
    """A list that gets the shape of each NumPy array that is sent to a device."""
    sent, put = [], jax.device_put

    def counting(tree, *place):
        sent.extend(leaf.shape for leaf in jax.tree.leaves(tree) if isinstance(leaf, np.ndarray))
        return put(tree, *place)

    jax.device_put = counting
    return sent


def jax_rows():
    device = jax.devices()[-1]
    rows, sent = jax.device_put(X, device), record_transfers()
    for model in models():

        def answers(rows, model=model):
            embedded = model.embed(rows)
            on_device = embedded, model.pairwise_distances(rows), model.decision_function(rows)
            return on_device, model.predict(rows), model.metric_.nearest(embedded, embedded, 3)

        expected = answers(X)
        with jax.transfer_guard("disallow"):
            answers(rows)
            assert sent
            sent.clear()
            found = answers(rows)
            assert not sent
        assert all(array.devices() == {device} for array in found[0])
        for one, wanted in zip(found[0], expected[0], strict=True):
            assert_allclose(one, wanted, atol=1e-3)
        assert_array_equal(found[1], expected[1])
        assert_array_equal(found[2][1], expected[2][1])

        metric = jax.device_put(model.metric_, device)
        with jax.transfer_guard("disallow"):
            assert metric.embed(X).devices() == {device}


def numpy_rows():
    """Large work on NumPy arrays uses every device, and still gives NumPy arrays."""
    sent = record_transfers()
    for model in models():
        embedded, distances = model.embed(X), model.pairwise_distances(X)
        devices.WORTH_SENDING, limit = 0, devices.WORTH_SENDING
        with jax.transfer_guard("disallow"):
            model.embed(X)
            distances_from = model.distances_to(embedded)
            distances_from(embedded)
            sent.clear()
            found = model.embed(X), distances_from(embedded)
            assert [shape[1] for shape in sent] == [X.shape[1], embedded.shape[1]]  # Only rows.
            assert_array_equal(kljax.search(X, X, 1)[1][:, 0], np.arange(len(X)))
        assert all(type(array) is np.ndarray for array in found)
        assert_allclose(found[0], embedded, atol=1e-4)
        assert_allclose(found[1], distances, atol=1e-3)
        devices.WORTH_SENDING = limit


def test_a_models_copy_on_a_device_goes_with_the_model():
    model = kljax.Mahalanobis().fit(X, y)
    model.transform(jax.numpy.asarray(X))
    leaf = jax.tree.leaves(model.metric_)[-1]
    (copy,) = map(weakref.ref, devices._copies[id(leaf)].values())
    del model, leaf
    gc.collect()
    assert copy() is None


@pytest.mark.parametrize("case", ["spread", "far clusters", "copies"])
def test_search_on_a_device_is_exact(case):
    rng = np.random.default_rng(0)
    gallery = rng.normal(size=(3000, 4))
    gallery += {"far clusters": 1e4 * rng.choice([-1, 1], (3000, 1))}.get(case, 0)
    gallery = np.float32(gallery[rng.integers(50, size=3000)] if case == "copies" else gallery)
    queries = gallery[:20] + np.float32(0.01)
    distances, indices = kljax.search(queries, jax.numpy.asarray(gallery), 5)
    exact = cdist(queries, gallery, "sqeuclidean")
    assert_array_equal(indices, exact.argsort(axis=1, kind="stable")[:, :5])
    assert_allclose(distances, np.sort(exact)[:, :5], rtol=1e-5)
    with pytest.raises(kljax.InputError, match="NaN"):
        kljax.search(queries * np.nan, jax.numpy.asarray(gallery), 5)
