"""Chen §4.6: training on classes costs less than training on pairs, as classes and images grow."""

from functools import partial

import numpy as np

import kljax
from experiments.study import SEED, Study
from experiments.timing import timed

WIDTH = 64


def by_listing_pairs(rows: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """KISSME's two sums over the (KN)²/2 pairs of eq. 31."""
    sums = np.zeros((2, WIDTH, WIDTH))
    for row in range(1, len(rows)):
        differences, same = rows[:row] - rows[row], ids[:row] == ids[row]
        for total, chosen in zip(sums, (differences[same], differences[~same]), strict=True):
            total += chosen.T @ chosen
    return sums


FITS = {
    "KISSME, listing pairs": by_listing_pairs,
    "KISSME, from moments": kljax.KISSME(shrinkage=0.1).fit,
    "Chen, closed form": kljax.KLMetric(gamma=1, shrinkage=0.1).fit,
}


def run(study: Study) -> None:
    steps = np.array([1, 2] if study.quick else [1, 2, 4, 8, 16])
    sweeps = {
        "Classes, of 8 images": [(25 * n, 8) for n in steps],
        "Images in each of 50 classes": [(50, 4 * n) for n in steps],
    }
    seconds = {}
    with study.figure("chen_cost") as figure:
        for axis, (ax, (title, shapes)) in enumerate(
            zip(figure.subplots(1, 2, sharey=True), sweeps.items(), strict=True)
        ):
            sizes = [shape[axis] for shape in shapes]
            seconds[title] = {
                name: [timed(partial(fit, *_data(*shape)), 2).warm for shape in shapes]
                for name, fit in FITS.items()
            }
            for name, values in seconds[title].items():
                ax.loglog(sizes, values, marker="o", markersize=3, label=name)
            ax.set(xlabel=title, ylabel="" if axis else "Seconds to fit")
            ax.set_xticks(sizes, map(str, sizes))
            ax.set_xticks([], minor=True)
        ax.legend()
    first = next(iter(sweeps))
    heading = [first, *(classes for classes, _ in sweeps[first])]
    table = [
        heading,
        *(
            [f"{name}, ms", *(f"{1000 * s:.1f}" for s in values)]
            for name, values in seconds[first].items()
        ),
    ]
    study.save("chen_cost", table, shapes=sweeps, seconds=seconds)


def _data(classes: int, each: int) -> tuple[np.ndarray, np.ndarray]:
    rng, ids = np.random.default_rng(SEED), np.repeat(np.arange(classes), each)
    return rng.normal(size=(classes, WIDTH))[ids] + rng.normal(size=(len(ids), WIDTH)), ids
