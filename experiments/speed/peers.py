"""Each job twice: by kljax and by a peer. A side imports its library, as environments differ.

Work may return a function, which then computes the answer to compare outside the timing.
"""

import importlib.util
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from experiments.speed.inputs import clustered, pictures
from tests.references import descriptors, lomo, metrics

Work = Callable[[], Any]
QUERIES, GALLERY = 3368, 15913
IMAGES = {"lomo": 256, "elf": 256, "gog": 64}


def _fastreid() -> Path:
    return Path(importlib.util.find_spec("fastreid").submodule_search_locations[0], "evaluation")


def _ranking() -> tuple[np.ndarray, ...]:
    """Market-1501's shape, with no two distances of a query equal."""
    rng = np.random.default_rng(0)
    query_ids, gallery_ids = rng.integers(750, size=QUERIES), rng.integers(750, size=GALLERY)
    distances = np.empty((QUERIES, GALLERY), np.float32)
    for row, identity in zip(distances, query_ids, strict=True):
        row[np.argsort(rng.normal(size=GALLERY) - 3 * (gallery_ids == identity))] = np.arange(
            GALLERY
        )
    return (
        distances,
        query_ids,
        gallery_ids,
        rng.integers(6, size=QUERIES),
        rng.integers(6, size=GALLERY),
    )


def scoring_ours() -> Work:
    from kljax import evaluate

    data = _ranking()
    return lambda: [*(scores := evaluate(*data)).cmc[:50], scores.mean_ap]


def scoring_peer() -> Work:
    import pyximport

    pyximport.install(setup_args={"include_dirs": np.get_include()}, language_level=3)
    sys.path.append(str(_fastreid() / "rank_cylib"))
    evaluate, data = importlib.import_module("rank_cy").evaluate_cy, _ranking()
    return lambda: [*(scores := evaluate(*data, 50))[0], np.mean(scores[1], dtype=float)]


def _embeddings() -> list[np.ndarray]:
    return np.split(clustered(QUERIES + GALLERY, 256, 750, noise=1.5)[0], [QUERIES])


def rerank_ours() -> Work:
    from kljax import rerank

    data = _embeddings()
    return lambda: rerank(*data)[:50]


def rerank_peer() -> Work:
    from sklearn.metrics import euclidean_distances

    rerank, (q, g) = runpy.run_path(str(_fastreid() / "rerank.py"))["re_ranking"], _embeddings()
    return lambda: rerank(*(euclidean_distances(a, b) for a, b in ((q, g), (q, q), (g, g))))[:50]


def _haystack() -> list[np.ndarray]:
    return np.split(clustered(202_000, 256, 5000)[0], [2000])


def search_ours() -> Work:
    from kljax import search

    data = _haystack()
    return lambda: search(*data, 20)[0]


def search_peer() -> Work:
    import faiss

    queries, gallery = _haystack()
    (index := faiss.IndexFlatL2(256)).add(gallery)
    return lambda: index.search(queries, 20)[0]


def product_peer() -> Work:
    queries, gallery = _haystack()
    tile = np.empty((2000, 4000), np.float32)
    return lambda: len([np.matmul(queries, part.T, out=tile) for part in np.split(gallery, 50)])


def _shape_of(embedded: np.ndarray) -> np.ndarray:
    distances = np.square(embedded - embedded[0]).sum(axis=1)
    return distances / distances.mean()


def _discriminant(model: Any) -> Work:
    rows, ids = clustered(12936, 2048, 751)
    return lambda: model.fit(rows, ids) and (lambda: _shape_of(model.transform(rows[:100])))


def _fitting(model: Any) -> Work:
    rows, ids = clustered(14000, 1920, 640)
    return lambda: len(model.fit(rows, ids).classes_)


def discriminant_ours() -> Work:
    from kljax import KLDiscriminant

    return _discriminant(KLDiscriminant(1e-6, "linear", normalize=False, held_out=False))


def automatic_ours() -> Work:
    from kljax import KLDiscriminant

    return _fitting(KLDiscriminant(kernel="linear"))


def lda_peer() -> Work:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    return _fitting(LinearDiscriminantAnalysis())


def lda_eigen_peer() -> Work:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    return _discriminant(LinearDiscriminantAnalysis("eigen"))


def lda_svd_peer() -> Work:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    return _discriminant(LinearDiscriminantAnalysis("svd"))


def _constraints() -> tuple[np.ndarray, np.ndarray]:
    rows, ids = clustered(4000, 100, 2000)
    similar = rows[np.argsort(ids)].reshape(2000, 2, 100)
    return np.vstack([similar, rows.reshape(2000, 2, 100)], dtype=float), np.repeat([1, -1], 2000)


def itml_ours() -> Work:
    from kljax import ITML

    (pairs, signs), model = _constraints(), ITML(bounds=(150, 450))
    return lambda: model.fit_pairs(pairs[:, 0], pairs[:, 1], signs).get_mahalanobis_matrix()


def itml_peer() -> Work:
    from metric_learn import ITML

    pairs, signs = _constraints()
    return lambda: ITML().fit(pairs, signs, bounds=np.array([150.0, 450])).get_mahalanobis_matrix()


def _lmnn(model: Any) -> Work:
    rows, ids = clustered(1000, 32, 10, noise=2.0)
    rows = rows * np.geomspace(0.3, 3, 32)
    apart = metrics.quadratic_distances(np.eye(32), rows, rows) + 1e9 * (ids[:, None] != ids)
    targets = apart.argsort(axis=1)[:, 1:4]
    return lambda: (
        model.fit(rows, ids) and (lambda: metrics.lmnn_loss(model.components_, rows, ids, targets))
    )


def lmnn_ours() -> Work:
    from kljax import LMNN

    return _lmnn(LMNN())


def lmnn_peer() -> Work:
    from metric_learn import LMNN

    return _lmnn(LMNN(init="identity", n_neighbors=3))


def _batched(name: str) -> Work:
    from kljax import features

    describe, images = getattr(features, name), pictures(IMAGES[name])
    return lambda: describe(images)


def _one_by_one(name: str, describe: Callable[[np.ndarray], np.ndarray]) -> Work:
    images = pictures(IMAGES[name])
    return lambda: np.array([describe(image) for image in images])


def lomo_ours() -> Work:
    return _batched("lomo")


def elf_ours() -> Work:
    return _batched("elf")


def gog_ours() -> Work:
    return _batched("gog")


def lomo_peer() -> Work:
    return _one_by_one("lomo", lomo.lomo)


def _opencv_hsv(unit: np.ndarray) -> np.ndarray:
    import cv2

    return cv2.cvtColor(unit.astype(np.float32, copy=False), cv2.COLOR_RGB2HSV) / np.float32(
        [360, 1, 1]
    )


def gog_peer() -> Work:
    return _one_by_one("gog", lambda image: descriptors.gog(image, _opencv_hsv))


def elf_peer() -> Work:
    import cv2

    kernels = [kernel.astype(np.float32) for kernel in descriptors.gabor_kernels()]
    axes = np.float32(descriptors.CHROMA / np.abs(descriptors.CHROMA).sum(axis=1, keepdims=True))

    def elf(image: np.ndarray) -> np.ndarray:
        unit = image / np.float32(255)
        grey = cv2.cvtColor(unit, cv2.COLOR_RGB2GRAY)
        lab = (
            cv2.cvtColor(unit, cv2.COLOR_RGB2Lab)[..., 1:] + np.float32([86.19, 107.86])
        ) / np.float32([184.43, 202.34])
        textures = [
            np.sqrt(
                np.abs(cv2.filter2D(grey, -1, k, borderType=cv2.BORDER_REFLECT))
                * np.float32(255 / 32)
            )
            for k in kernels
        ]
        planes = [
            *cv2.split(unit),
            *cv2.split(_opencv_hsv(unit))[:2],
            grey,
            *cv2.split(0.5 + unit @ axes.T),
            *cv2.split(lab),
            *textures,
        ]
        levels = [(plane * 16 + 1e-4).clip(0, 15).astype(np.uint8) for plane in planes]
        stripes = [level[k * 128 // 6 : (k + 1) * 128 // 6] for k in range(6) for level in levels]
        return np.concatenate(
            [cv2.calcHist([s], [0], None, [16], [0, 16]).ravel() / s.size for s in stripes]
        )

    return _one_by_one("elf", elf)


def _chen_problem() -> tuple[np.ndarray, np.ndarray]:
    """700 dimensions, at the scale of ELF's principal components."""
    rows, ids = clustered(3000, 700, 100)
    rows = rows * np.geomspace(0.3, 0.01, 700)
    means = np.array([rows[ids == label].mean(axis=0) for label in range(100)])
    return 200 * 99 * np.cov(means.T), np.linalg.inv(
        np.cov((rows - means[ids]).T) + 1e-6 * np.eye(700)
    )


def closed_form_ours() -> Work:
    import jax

    from kljax.core import closed_form

    jax.config.update("jax_enable_x64", True)
    between, m0 = _chen_problem()
    return lambda: np.asarray(closed_form(between + np.diag(np.diag(between)), m0, 1e4, 1e5)) - m0


def eq_23_peer() -> Work:
    import jax

    from kljax.core import paper_solve

    jax.config.update("jax_enable_x64", True)
    between, m0 = _chen_problem()
    return lambda: np.asarray(paper_solve(between, m0, 1e4, 1e5, 1e-7, 1e-10).value) - m0
