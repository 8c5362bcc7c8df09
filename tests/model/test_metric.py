"""A `Metric` as a JAX value, against NumPy and finite differences."""

import pickle
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import kljax
from kljax import InputError, Metric, core
from kljax.workflows.methods import METHODS, make_learner
from tests.references.metrics import quadratic_distances
from tests.support import definite, identities, quick_jit

X, y, _ = identities()
RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(3, 6)), RNG.normal(size=(4, 6))
VARIANTS = [
    "balanced-kissme:psd=false,gamma=4",
    "balanced-kissme:psd=false,gamma=0",
    "kl-discriminant:kernel=rbf,normalize=0.7,blocks=[[1,2],[2,1]]",
    "kl-discriminant:kernel=linear,normalize=true,pca=4",
]


@pytest.fixture(autouse=True)
def in_float64():
    with jax.enable_x64():
        yield


@pytest.mark.parametrize("method", [*METHODS, *VARIANTS])
def test_jit_vmap_and_grad_pass_through_every_learners_metric(method):
    model = make_learner(method).fit(X, y)
    weights = np.random.default_rng(1).normal(size=(3, 4))

    def loss(metric, a, b):
        return (weights * metric.pairwise_distances(a, b)).sum()

    @quick_jit
    def traced(metric, a, b):
        by_pair = jax.vmap(jax.vmap(model.pairwise_distances, (None, 0)), (0, None))(a, b)
        scores = jax.vmap(model.decision_function)(a)
        answers = model.embed(a), scores, metric.pairwise_distances(a, b)
        return answers, by_pair, jax.grad(loss, (0, 1, 2))(metric, a, b)

    arguments = (model.metric_, A, B)
    answers, by_pair, gradients = traced(*arguments)
    expected = model.embed(A), model.decision_function(A), model.pairwise_distances(A, B)
    for found, wanted in zip((*answers, by_pair), (*expected, expected[2]), strict=True):
        assert isinstance(found, jax.Array)
        assert type(wanted) is np.ndarray
        assert_allclose(found, wanted, atol=1e-9)

    # Each array in turn moves along a direction of its own, in NumPy.
    leaves, structure = jax.tree.flatten(arguments)
    for index, gradient in enumerate(jax.tree.leaves(gradients)):
        step = 1e-6 * RNG.normal(size=gradient.shape)
        up, down = (
            loss(*structure.unflatten([*leaves[:index], moved, *leaves[index + 1 :]]))
            for moved in (np.asarray(leaves[index] + sign * step) for sign in (1, -1))
        )
        assert np.vdot(gradient, step) == pytest.approx((up - down) / 2, rel=1e-5, abs=1e-11)


def held_out_loss(metric):
    """Cross-entropy of held-out rows against each other's identities."""
    distances = metric.pairwise_distances(X[32::2], X[33::4])
    return -jax.nn.log_softmax(-distances / 10)[np.arange(8), np.arange(8) // 2].mean()


def chens_loss(rows, lam, gamma):
    moments = core.class_moments(rows, y[:32], 8).shrunk(0.1)
    m = core.closed_form(moments.between, jnp.linalg.inv(moments.within), lam, gamma)
    return held_out_loss(Metric.from_matrix(m))


def lis_loss(rows, ridge, gamma):
    moments = core.pair_moments(rows, y[:32], 8).shrunk(ridge)
    m = core.balanced_kissme_matrix(moments.within, moments.dissimilar + ridge * np.eye(6), gamma)
    return held_out_loss(Metric.from_matrix(m))


@pytest.mark.parametrize(
    ("loss", "settings", "model"),
    [
        (chens_loss, (2.0, 30.0), kljax.KLMetric(2.0, 30.0, eps=0.1, whiten=False)),
        (lis_loss, (0.1, 4.0), kljax.BalancedKISSME(4.0, psd=False, eps=0.1)),
    ],
    ids=["Chen", "Li"],
)
def test_a_held_out_loss_has_gradients_in_the_training_rows_and_settings(loss, settings, model):
    arguments = [X[:32], *settings]
    value, gradients = quick_jit(jax.value_and_grad(loss, (0, 1, 2)))(*arguments)
    assert_allclose(value, held_out_loss(model.fit(X[:32], y[:32]).metric_), rtol=1e-9)
    for index, gradient in enumerate(gradients):
        step = 1e-5 * RNG.normal(size=gradient.shape)
        up, down = (
            loss(*arguments[:index], arguments[index] + sign * step, *arguments[index + 1 :])
            for sign in (1, -1)
        )
        assert abs(up - down) > 1e-12
        assert_allclose(np.vdot(gradient, step), (up - down) / 2, rtol=1e-4)


def test_any_matrix_gives_its_distances_and_their_derivatives():
    positive, low_rank = definite(RNG, 6), A.T @ A
    distances = quick_jit(lambda m: Metric.from_matrix(m).pairwise_distances(A, B))
    total = quick_jit(jax.grad(lambda m: Metric.from_matrix(m).pairwise_distances(A, B).sum()))
    differences = (A[:, None] - B).reshape(-1, 6)
    for m in (positive, np.eye(6), low_rank, positive - low_rank, -np.eye(6), np.zeros((6, 6))):
        metric, expected = Metric.from_matrix(m), quadratic_distances(m, A, B)
        assert_allclose(metric.pairwise_distances(A, B), expected, atol=1e-10)
        assert_allclose(metric.matrix(), m, atol=1e-12)
        assert metric.is_euclidean == (np.linalg.eigvalsh(m)[0] > -1e-9)
        assert_allclose(distances(m), expected, atol=1e-10)
        assert_allclose(total(m), differences.T @ differences, atol=1e-5)
    assert len(Metric.from_matrix(low_rank).embed(A[0])) == 3
    embed = quick_jit(lambda m: Metric.from_matrix(m).embed(A))
    assert_allclose(embed(positive), Metric.from_matrix(positive).embed(A), atol=1e-12)


def test_a_traced_singular_matrix_still_embeds():
    def length(scale):
        return jnp.square(Metric.from_matrix(scale * A.T @ A).embed(B[0])).sum()

    assert_allclose(quick_jit(jax.value_and_grad(length))(1.0), np.square(A @ B[0]).sum(), 1e-6)


def test_features_in_very_different_units_keep_their_share_of_a_matrix():
    units, distances = np.geomspace(1, 1e5, 6), jax.jit(Metric.pairwise_distances)
    for m in (definite(RNG, 6) - A.T @ A, A.T @ A):
        scaled, rows = np.float32(m / units / units[:, None]), np.float32(B * units)
        for metric in (Metric.from_matrix(scaled), jax.jit(Metric.from_matrix)(scaled)):
            assert_allclose(distances(metric, rows), quadratic_distances(m, B, B), atol=2e-3)
    noisy = np.diag([1.0, 2, -1e-17]) + 1e-17 * np.eye(3)[::-1]
    assert Metric.from_matrix(noisy).is_euclidean


def test_a_prepared_gallery_keeps_no_tracer_and_no_stale_copy():
    metric, gallery, queries = Metric.from_matrix(np.eye(6)), B.copy(), jnp.asarray(A)
    distances_from = metric.distances_to(gallery)
    assert_allclose(jax.jit(lambda: distances_from(queries))(), distances_from(queries))
    view = gallery.view()
    view.flags.writeable = False
    for _ in range(2):
        gallery += 1
        assert_allclose(metric.distances_to(view)(queries), cdist(A, gallery, "sqeuclidean"))


def test_coincident_rows_have_first_and_second_derivatives():
    metric = Metric.from_matrix(definite(RNG, 6))
    check_grads(jax.jit(metric.pairwise_distances), (A[[0, 0, 1]], A), order=2, modes=["fwd"])


@pytest.mark.parametrize("copies", [1, 3])
def test_close_pairs_far_from_the_mean_stay_exact_in_jax(copies):
    rows = np.float32(np.vstack([1000 * A + 0.01 * n for n in range(copies)]))
    found = Metric.from_matrix(np.eye(6, dtype="f")).pairwise_distances(jnp.asarray(rows))
    assert_allclose(found, cdist(rows, rows, "sqeuclidean"), rtol=1e-5)


def test_a_fitted_metric_cannot_be_changed_through_any_array():
    rows = X.copy()
    model = kljax.KLDiscriminant(kernel="rbf").fit(rows, y)
    before = model.transform(A)
    rows[:] = 0
    assert not any(leaf.flags.writeable for leaf in jax.tree.leaves(model.metric_))
    assert_array_equal(model.transform(A), before)
    assert_array_equal(pickle.loads(pickle.dumps(model.metric_)).embed(A), before)


def test_enrolling_gives_a_bare_metric_its_classes(tmp_path):
    model = kljax.XQDA().fit(X, y)
    kljax.enrol(jax.device_put(model.metric_), kljax.Dataset("", y, y, features=X), tmp_path / "m")
    assert_allclose(kljax.load(tmp_path / "m").gallery.embeddings, model.class_embeddings_)
    assert_array_equal(kljax.load(tmp_path / "m").predict(A), model.predict(A))


def test_bad_input_is_named():
    model = kljax.XQDA().fit(X, y)
    for call, message in [
        (lambda: model.transform(jnp.asarray(A) * np.nan), "NaN"),
        (lambda: jax.jit(model.transform)(A[:, :2]), "takes 6 features"),
        (lambda: model.metric_.embed(A[:, :1]), "6 features"),
        (lambda: jax.jit(model.predict)(A), "cannot be traced"),
        (lambda: Metric.from_matrix(A), "square"),
        (lambda: Metric.from_matrix([[np.nan]]), "NaN"),
        (lambda: kljax.KLDiscriminant(normalize=True).fit(X, y).metric_.matrix(), "quadratic"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_classifying_a_vector_imports_neither_jax_nor_scikit_learn(tmp_path):
    data = kljax.Dataset("rows", y.astype(str), y, features=X)
    for number, method in enumerate([*VARIANTS, "prdc"]):
        kljax.fit(data, tmp_path / f"{number}.kljax", method, false_accept=0.1)
    np.savetxt(tmp_path / "one.csv", X[:1], delimiter=",")
    script = """
import sys, kljax.cli
for number in range(5):
    kljax.cli.app(["classify", f"{number}.kljax", "one.csv"], standalone_mode=False)
print({"jax", "sklearn", "scipy", "matplotlib"} & set(sys.modules))
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert (output.count("distance"), output.split()[-1]) == (5, "set()")
