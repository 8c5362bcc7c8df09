"""Each solver's gap to the optimum of eq. 20, against iterations and seconds."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

import kljax
from experiments.study import Study
from experiments.timing import Timing, timed
from kljax import core

LAM, GAMMA = 1.0, 1.0


def digits_problem() -> tuple[np.ndarray, np.ndarray, float, float]:
    """Eq. 20 on the digits, scaled so that its three terms all matter."""
    digits = kljax.load_digits()
    m0 = kljax.Mahalanobis(shrinkage=0.3).fit(digits.features, digits.ids).get_mahalanobis_matrix()
    means = np.array(
        [digits.features[digits.ids == digit].mean(axis=0) for digit in range(10)], float
    )
    between = np.asarray(core.between_scatter(means))
    return 64 * between / np.trace(between), 64 * m0 / np.trace(m0), LAM, GAMMA


def _timed(work: Callable[[], Any], repeats: int = 3) -> Timing:
    return timed(lambda: jax.block_until_ready(work()), repeats)


def run(study: Study) -> None:
    steps = 20 if study.quick else 3000
    with jax.enable_x64():
        problem = digits_problem()
        exact = _timed(partial(core.closed_form, *problem))
        optimum = float(core.precision_objective(exact.result, *problem))
        descend = partial(
            core.minimize, core.precision_objective, problem[1], args=problem, max_iterations=steps
        )
        runs = {
            "Eq. 23, s = 0.1": _timed(partial(core.paper_solve, *problem, 0.1, 1e-9, steps), 1),
            "SGD, 0.002": _timed(partial(descend, "sgd", step=2e-3), 1),
            "Adam, 0.01": _timed(partial(descend, "adam", step=1e-2), 1),
            "L-BFGS": _timed(partial(descend, "lbfgs"), 1),
        }
    table, gaps = [["Solver", "Stopped", "Steps", "Gap to the optimum", "ms"]], {}
    with study.figure("solvers") as figure:
        by_steps, by_seconds = figure.subplots(1, 2, sharey=True)
        for name, (_, seconds, solution) in runs.items():
            count = int(solution.iterations)
            shown = np.unique(np.geomspace(1, count, 120).round().astype(int))
            gap = np.maximum(np.asarray(solution.history)[shown] - optimum, 1e-13)
            by_steps.loglog(shown, gap)
            by_seconds.loglog(shown * seconds / count, gap, label=name)
            gaps[name] = {"steps": shown, "gap": gap, "seconds": seconds}
            table.append(
                [
                    name,
                    core.Status(int(solution.status)).name.lower(),
                    count,
                    f"{gap[-1]:.1e}",
                    f"{1000 * seconds:.1f}",
                ]
            )
        by_seconds.axvline(exact.warm, color="#777777", label="Closed form")
        by_steps.set(xlabel="Iterations", ylabel="Eq. 20 above its minimum")
        by_seconds.set(xlabel="Seconds, at each solver's mean pace")
        figure.legend(loc="outside upper center", ncols=5)
    study.save(
        "solvers", [*table, ["Closed form", "", "", "", f"{1000 * exact.warm:.1f}"]], gaps=gaps
    )
