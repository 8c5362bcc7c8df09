"""Eq. 21 beside the true gradient of eq. 20: they differ by diag(B)/2."""

import jax
import numpy as np

from experiments.study import SEED, Study
from kljax import core


def run(study: Study) -> None:
    rng = np.random.default_rng(SEED)
    m, m0 = (np.cov(rng.normal(size=(8, 30))) for _ in range(2))
    with jax.enable_x64():
        between = np.asarray(core.between_scatter(0.5 * rng.normal(size=(4, 8))))
        problem = (m, between, m0, 1.0, 2.0)
        true = np.asarray(core.free_entries(jax.grad(core.precision_objective)(*problem)))
        printed = np.asarray(core.paper_gradient(*problem))
    panels = {
        "jax.grad of eq. 20": true,
        "Eq. 21 as printed": printed,
        "Their difference": true - printed,
        "diag(B)/2": np.diag(np.diag(between)) / 2,
    }
    reach = np.abs(printed).max()
    with study.figure("gradient_gap", height=1.9) as figure:
        for ax, (title, matrix) in zip(axes := figure.subplots(1, 4), panels.items(), strict=True):
            cells = ax.pcolormesh(matrix[::-1], cmap="RdBu_r", vmin=-reach, vmax=reach)
            ax.set(title=title, aspect="equal", xticks=[], yticks=[])
        figure.colorbar(cells, ax=axes, shrink=0.8)
    study.save(
        "gradient_gap", residual=np.abs(true - printed - panels["diag(B)/2"]).max(), matrices=panels
    )
