"""The same work on the host, on an accelerator from NumPy arrays, and on arrays already there."""

from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import jax
import numpy as np

import kljax
from experiments.speed.inputs import clustered
from experiments.study import Study
from experiments.timing import timed
from kljax.runtime import devices


def compare(study: Study, hardware: dict[str, object]) -> None:
    if jax.default_backend() == "cpu":
        study.give_up("an accelerator")
    rows, ids = clustered(12_936, 2048, 751, noise=3)
    vectors = clustered(1_002_000, 256, 50_000)[0]
    linear = kljax.KLDiscriminant(0.01, "linear", normalize=False)
    kernel = kljax.KLDiscriminant(0.03, "rbf", 0.5, 0.7).fit(rows[:8000], ids[:8000])
    metric = kljax.Metric.from_matrix(np.eye(256, dtype=np.float32))
    jobs: dict[str, tuple[Callable[..., Any], list[np.ndarray]]] = {
        "`transform` of 12,936 × 2,048, by an RBF model of 8,000": (kernel.transform, [rows]),
        "`pairwise_distances`, 3,368 × 15,913 × 256": (
            metric.pairwise_distances,
            [vectors[:3368], vectors[3368:19_281]],
        ),
        "`search`, top 20 of 2,000 in 1,000,000 × 256": (
            lambda queries, gallery: kljax.search(queries, gallery, 20)[0],
            [vectors[:2000], vectors[2000:]],
        ),
        "`class_moments` of 12,936 × 2,048": (
            lambda X, y: kljax.core.class_moments(X, y, 751).within,
            [rows, ids],
        ),
        "Linear `KLDiscriminant.fit`, 12,936 × 2,048": (
            lambda X: linear.fit(X, ids).pairwise_distances(rows[:9]),
            [rows],
        ),
    }
    table = [["Seconds (cold)", "Host alone", "NumPy arrays", "JAX arrays", "Gap"]]
    for title, (work, arrays) in jobs.items():
        with patch.object(devices, "WORTH_SENDING", np.inf):
            runs = [timed(partial(work, *arrays))]
        for given in (arrays, jax.device_put(arrays)):
            runs.append(timed(lambda work=work, given=given: jax.block_until_ready(work(*given))))
        host, *others = (np.asarray(run.result) for run in runs)
        gap = max(np.abs(other - host).max() for other in others) / np.abs(host).max()
        table.append([title, *(f"{run.warm:.3f} ({run.cold:.2f})" for run in runs), f"{gap:.0e}"])
        print(*table[-1], sep=" | ", flush=True)
    study.save("speed_accelerator", table, hardware=hardware)
