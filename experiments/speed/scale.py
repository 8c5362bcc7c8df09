"""Jobs past the size where everything fits in memory at once. Each returns its accuracy."""

import tempfile

import numpy as np

import kljax
from experiments.speed.inputs import clustered
from experiments.speed.peers import Work


def streamed_fit() -> Work:
    part, parts = 100_000, 20
    with tempfile.TemporaryFile() as file:
        rows = np.memmap(file, np.float32, "w+", shape=(parts, part, 512))
    ids = np.empty((parts, part), int)
    for number in range(parts):
        rows[number], ids[number] = clustered(part, 512, 10_000, seed=number)

    def work() -> float:
        model = kljax.KLDiscriminant(shrinkage=0.01, kernel="linear", normalize=False)
        for block, labels in zip(rows, ids, strict=True):
            model.partial_fit(block, labels)
        return model.score(*clustered(1000, 512, 10_000, seed=parts))

    return work


def kernel_fit() -> Work:
    rows, ids = clustered(101_000, 256, 1000, noise=2)
    model = kljax.KLDiscriminant(kernel="rbf")
    return lambda: model.fit(rows[1000:], ids[1000:]).score(rows[:1000], ids[:1000])


def large_evaluation() -> Work:
    rows, ids = clustered(11_659 + 82_161, 256, 3060, noise=1.5)
    cameras = np.arange(len(ids)) % 15
    parts = [part for whole in (rows, ids, cameras) for part in np.split(whole, [11_659])]
    return lambda: kljax.evaluate_vectors(*parts).cmc[0]


def large_search() -> Work:
    rows, ids = clustered(1_001_000, 256, 50_000)
    return lambda: np.mean(
        ids[1000:][kljax.search(rows[:1000], rows[1000:], 20)[1][:, 0]] == ids[:1000]
    )
