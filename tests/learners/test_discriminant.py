import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import eigh, orth
from scipy.spatial.distance import cdist
from sklearn.datasets import make_circles
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import kljax
from kljax import InputError, KLDiscriminant
from kljax.core.host import sketched_kernel
from kljax.learners.discriminant import fitting
from tests.support import identities

FISHER = {"remainder": 0, "held_out": False, "standardize": False, "normalize": False}
FIXED = {"shrinkage": 0.2, **FISHER}


def fisher_distances(rows, labels, probes, shrinkage=0.2):
    """Regularised Fisher directions by scipy, in the span of the rows."""
    basis = orth((rows - rows.mean(axis=0)).T, rcond=1e-7)
    rows, classes = rows @ basis, len(set(labels))
    means = np.array([rows[labels == label].mean(axis=0) for label in labels])
    within = (rows - means).T @ (rows - means) / (len(rows) - classes)
    within += shrinkage * np.trace(within) / len(within) * np.eye(len(within))
    embedded = probes @ basis @ eigh(np.cov(means.T), within)[1][:, 1 - classes :]
    return cdist(embedded, embedded, "sqeuclidean")


@pytest.mark.parametrize("width", [3, 12, 70])
def test_it_is_a_regularised_fisher_discriminant(width):
    X, y, _ = identities(6, [1, 2, 4, 5, 8, 10], width)
    probes = np.random.default_rng(1).normal(size=(8, width))
    model = KLDiscriminant(kernel="linear", **FIXED).fit(X, y)
    assert_allclose(model.pairwise_distances(probes), fisher_distances(X, y, probes), atol=1e-8)


def test_without_shrinkage_it_is_scikit_learns_lda():
    X, y, _ = identities(4, 20, 6)
    embedded = LinearDiscriminantAnalysis().fit(X, y).transform(X)
    ours = KLDiscriminant(0, **FISHER).fit(X, y).pairwise_distances(X)
    theirs = cdist(embedded, embedded, "sqeuclidean")
    assert_allclose(ours / ours.mean(), theirs / theirs.mean(), atol=1e-8)


def test_the_kernel_form_is_the_same_in_the_kernels_space():
    X, y, _ = identities(5, 5, 4)
    everything = np.vstack([X, X[:6] + 0.5])
    squares = cdist(everything, everything, "sqeuclidean")
    values, vectors = np.linalg.eigh(np.exp(-squares / squares[:25, :25].mean()))
    explicit = vectors * np.sqrt(values)
    model = KLDiscriminant(kernel="rbf", sharpness=1, **FIXED).fit(X, y)
    assert_allclose(
        model.pairwise_distances(everything[25:]),
        fisher_distances(explicit[:25], y, explicit[25:]),
        atol=1e-6,
    )


@pytest.mark.parametrize("classes", [4, 20])
def test_blocks_are_scaled_and_each_region_adds_a_discriminant(classes):
    X, y, _ = identities(classes, 4, 30)
    first = np.isin(np.arange(30), [*range(4), *range(14, 20)])
    scaled = X.copy()
    for block, weight in ((first, 0.25), (~first, 0.75)):
        scaled[:, block] *= (weight / X[:, block].var(axis=0).sum()) ** 0.5
    X[:, first] *= 1000
    model = KLDiscriminant(kernel="linear", blocks=[[4, 10], [6, 10]], weights=[1, 3], **FIXED).fit(
        X, y
    )
    if classes == 20:
        views = [(slice(30), 0.5), (slice(14), 0.25), (slice(14, 30), 0.25)]
        # A tall view's ridge keeps the whole row's strength, so its share follows its width.
        expected = sum(
            share
            * fisher_distances(
                scaled[:, run], y, scaled[:, run], 0.2 * scaled[:, run].shape[1] / 30
            )
            for run, share in views
        )
        assert_allclose(model.pairwise_distances(X), expected, atol=1e-7)
    plain = KLDiscriminant(kernel="linear", **FIXED).fit(scaled, y)
    whole = model.transform(X)[:, : classes - 1]
    assert_allclose(
        2 * cdist(whole, whole, "sqeuclidean"), plain.pairwise_distances(scaled), atol=1e-7
    )


def test_unit_length():
    X, y, _ = identities(width=20)
    model = KLDiscriminant(normalize=True, blocks=[[8], [12]]).fit(X, y)
    assert_allclose(np.linalg.norm(model.transform(X + 1), axis=1), 1)
    assert_allclose(np.linalg.norm(model.pool(model.transform(X + 1), y), axis=1), 1)
    with pytest.raises(InputError, match="one direction"):
        KLDiscriminant(normalize=True, remainder=0).fit(X, y % 2)


@pytest.mark.parametrize("classes", [2, 3])
def test_distances_vary_within_few_classes(classes):
    X, y, _ = identities(classes, 30, 5)
    assert len(np.unique(KLDiscriminant().fit(X, y).pairwise_distances(X[:30]).round(9))) > 400


def test_validation_finds_the_kernel_and_the_useless_block():
    X, y = make_circles(200, noise=0.05, factor=0.4, random_state=0)
    model = KLDiscriminant().fit(X[:150], y[:150])
    assert (model.kernel_, model.score(X[150:], y[150:])) == ("rbf", 1)
    X, y, _ = identities(80, 3, 40, noise=0.8)
    noise = np.random.default_rng(1).normal(size=(240, 300))
    weights = (
        KLDiscriminant(blocks=[40, 300, 5]).fit(np.c_[X, noise, np.ones((240, 5))], y).weights_
    )
    assert weights[0] > 2 * weights[1]


@pytest.mark.parametrize("form", ["linear", "rbf"])
def test_many_samples_switch_to_landmarks_and_say_so(form, monkeypatch):
    X, y, _ = identities(8, 30, 4)
    X = X @ np.random.default_rng(0).normal(size=(4, 300))
    model = KLDiscriminant(kernel=form, sharpness=0.5, **FIXED)
    exact = model.fit(X, y).pairwise_distances(X[::5])
    monkeypatch.setattr(fitting, "LARGEST_EXACT", 200)
    monkeypatch.setattr(fitting, "LANDMARKS", 120)
    monkeypatch.setattr("kljax.runtime.stored.MOST_ROWS_AT_ONCE", 70)
    with pytest.warns(UserWarning, match="Nyström"):
        model.fit(X, y)
    assert model.landmarks_ == 120
    assert_allclose(model.pairwise_distances(X[::5]), exact, atol=0.01 * exact.mean())


@pytest.mark.parametrize("blocks", [None, [[700], [500]]])
def test_a_sketched_kernel_is_near_the_exact_one_and_passes_through_jax(
    blocks, monkeypatch, tmp_path
):
    X, y, _ = identities(30, 4, 40, noise=1)
    X = np.float32(X @ np.random.default_rng(0).normal(size=(40, 1200)))
    X += np.random.default_rng(1).normal(size=X.shape)
    model, probes = KLDiscriminant(kernel="rbf", sharpness=0.5, blocks=blocks, **FIXED), X[::3] + 1
    exact = model.fit(X, y).pairwise_distances(probes)
    monkeypatch.setattr(fitting, "QUANTISED_ABOVE", 0)
    for module in (fitting, sketched_kernel):
        monkeypatch.setattr(module, "SKETCH_LENGTH", 512)
    found = model.fit(X, y).pairwise_distances(probes)
    assert (120, 1200) not in [leaf.shape for leaf in jax.tree.leaves(model.metric_)]
    assert np.abs(found - exact).mean() < 0.06 * exact.mean()
    assert_allclose(model.pool(model.embed(X), y), model.class_embeddings_, atol=0.3)
    assert_allclose(jax.jit(model.pairwise_distances)(probes), found, atol=1e-3 * found.mean())
    kljax.save(model, tmp_path / "model")
    assert_allclose(kljax.load(tmp_path / "model").pairwise_distances(probes), found)


def test_a_large_kernel_model_keeps_eight_bits(monkeypatch):
    X, y, _ = identities(10, 6, 50)
    model = KLDiscriminant(kernel="rbf", sharpness=1, **FIXED)
    exact = model.fit(X, y).pairwise_distances(X + 0.1)
    monkeypatch.setattr(fitting, "QUANTISED_ABOVE", 0)
    assert np.int8 in [leaf.dtype for leaf in jax.tree.leaves(model.fit(X, y).metric_)]
    assert_allclose(model.pairwise_distances(X + 0.1), exact, atol=0.02 * exact.mean())


@pytest.mark.parametrize(
    "settings",
    [
        {"blocks": [2, 3]},
        {"blocks": [[2, 2], [2]]},
        {"weights": [1, 2]},
        {"kernel": "poly"},
        {"normalize": 2},
        {"remainder": -1},
        {"standardize": "yes"},
    ],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        KLDiscriminant(**settings).fit(*identities())
