"""The discriminant's settings, and the value that each has until validation shows a better one."""

from typing import NamedTuple

import numpy as np

from kljax.core.host.ridge import ledoit_wolf_ridge
from kljax.core.host.weighting import remainder_weight
from kljax.learners.samples import Samples

USUAL_POWER = 0.6
KERNEL_PAYS = 5000  # Degrees of freedom.
FEWEST_TO_NORMALISE = 8  # Directions. With fewer, a sample's length is much of what is known.


class Size(NamedTuple):
    """How much data there is."""

    class_weights: np.ndarray
    rows: float  # A row of weight 3 stands for three, but one of weight 0.1 is still a row.
    width: int

    @classmethod
    def of(cls, samples: Samples) -> "Size":
        rows = np.maximum(samples.row_weights * samples.unit, 1).sum()
        return cls(samples.class_weights, rows, samples.rows.shape[1])

    @property
    def freedom(self) -> float:
        return max(self.class_weights.sum() - len(self.class_weights), 1)

    @property
    def crowding(self) -> float:
        """Near 1 where the features are about as many as the degrees of freedom, and otherwise 0.

        There, chance alone gives the within-class scatter directions of almost no variance.
        """
        return max(min(self.width / self.freedom, self.freedom / self.width) ** 2 - 1 / 64, 0)

    def shrinkage_per_ridge(self, sharpness: float | None) -> float:
        """What turns a relative ridge into a shrinkage: dimensions for each degree of freedom."""
        return (self.rows - 1 if sharpness else min(self.width, self.rows - 1)) / self.freedom


class Choice(NamedTuple):
    """A value for every setting."""

    weights: tuple[float, ...]
    standardize: bool
    sharpness: float | None  # None for the linear kernel.
    caution: float  # The ridge, as a multiple of the rule's.
    power: float | None  # None leaves it to `usual_power`, once the directions are known.


class Request(NamedTuple):
    """The settings that a caller has fixed. None leaves one to be chosen."""

    kernel: str | None
    weights: tuple[float, ...] | None
    held_out: bool
    sharpness: float | None
    shrinkage: float | None
    power: float | None

    def by_rule(self, size: Size, blocks: int, kernel: str, standardize: bool) -> Choice:
        """Unseen classes want a broad kernel, and a few known ones a sharper one."""
        usual = 0.75 + 1.25 * remainder_weight(size.class_weights)
        sharpness = None if kernel == "linear" else self.sharpness or usual
        weights = self.weights or (1 / blocks,) * blocks
        return Choice(weights, standardize, sharpness, 1.0, self.power)

    def is_open(self, blocks: int) -> bool:
        """Whether anything is left to validate. The units alone are not worth it."""
        shape = [self.sharpness] * (self.kernel != "linear") + [self.weights] * (blocks > 1)
        return None in (self.kernel, self.shrinkage, self.power, *shape)

    def kernels(self, size: Size) -> list[str]:
        """Those that are worth a trial, the rule's first.

        On wide data a kernel's gain comes only with more rows than validation can look at.
        """
        if self.kernel or self.shrinkage == 0:
            return [self.kernel or "linear"]
        return ["rbf", "linear"] if size.width > size.freedom > KERNEL_PAYS else ["linear", "rbf"]

    def relative_ridge(self, choice: Choice, size: Size, evidence: "Evidence") -> float:
        """For data of this size. The `evidence` and the caution may come from a part of it.

        Few degrees of freedom show little of how classes vary, so the ridge is then large. It also
        keeps a small share of the scatter as that grows. A part says little about that share, and
        may only lower it for tall data, whose smallest variances can be real.
        """
        if self.shrinkage is not None:
            return self.shrinkage / size.shrinkage_per_ridge(choice.sharpness)
        scarce, lasting = 8 / evidence.freedom, size.freedom / 16_000
        if choice.sharpness:
            return choice.caution * (0.05 + scarce) + lasting / 10
        if size.width < size.freedom:
            lasting *= min(choice.caution, 1)
        usual = (0.03 + scarce) * min(2 * size.width / size.freedom, 1)
        return choice.caution * (usual + size.crowding * evidence.ledoit_wolf) + lasting


class Evidence(NamedTuple):
    """What the rule for the ridge reads from some rows."""

    freedom: float
    ledoit_wolf: float = 0.0

    @classmethod
    def of(cls, samples: Samples, scales: np.ndarray) -> "Evidence":
        if not (size := Size.of(samples)).crowding:
            return cls(size.freedom)
        deviations = (samples.rows - samples.class_means()[samples.classes]) * scales
        narrow = deviations if size.width < size.rows else deviations.T
        return cls.of_scatter(narrow.T @ narrow, size)

    @classmethod
    def of_scatter(cls, scatter: np.ndarray, size: Size) -> "Evidence":
        return cls(size.freedom, ledoit_wolf_ridge(scatter, size.freedom, size.width))


def effective_count(sizes: np.ndarray) -> float:
    """How many of some non-negative sizes matter: all if they are equal, and 1 if one is all."""
    sizes = sizes / (sizes.max() or 1)
    return float(sizes.sum() ** 2 / (sizes @ sizes or 1))


def standardizing(extremes: np.ndarray, size: Size) -> list[bool]:
    """The values of `standardize` that are worth a trial, the rule's first.

    Where one or two columns would drown the rest, the units cannot be alike. Pixels and embeddings
    have most of their columns on one scale, and descriptors have more columns than there are rows.
    """
    ranges = extremes[1] - extremes[0]
    if effective_count(np.square(ranges / (ranges.max() or 1))) < 3:
        return [True]
    least, median, most = np.quantile(ranges[ranges > 0], [0, 0.5, 1])
    on_one_scale = 2 * median >= most and 32 * least >= most
    return [False, True] if on_one_scale or size.width >= size.rows else [True, False]


def usual_power(divergences: np.ndarray) -> float:
    """Short of unit length, where samples that resemble many others rank first too often."""
    return USUAL_POWER * (effective_count(divergences) >= FEWEST_TO_NORMALISE)
