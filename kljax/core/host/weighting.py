"""What each direction counts for in the distance, by one rule for any number of classes."""

from typing import NamedTuple

import numpy as np

from kljax.core.held_out import held_out_divergences, held_out_outside

HALF_REMAINDER, NO_REMAINDER = 16, 128  # Classes.
NO_FLAT_REMAINDER, LEAST_FLAT_REMAINDER = 512, 0.02  # Classes, and a weight.
HALF_WEIGHT = 1 / 400  # Of the total divergence: a direction that carries this much counts half.
ALWAYS_KEPT = 256  # Directions. A further one must carry nearly the mean divergence.
NEARLY = 0.9


def remainder_weight(counts: np.ndarray) -> float:
    """ρ: what a direction is worth if nothing is known of it. It falls from 1 to 0 with evidence.

    Single samples are no evidence, so classes count only up to the degrees of freedom.
    """
    classes = min(len(counts), counts.sum() - len(counts))
    return max(1 - (classes / NO_REMAINDER) ** 2, 0) / (1 + (classes / HALF_REMAINDER) ** 2)


class Weighting(NamedTuple):
    """How to weight the directions of a discriminant of classes with these `counts`."""

    counts: np.ndarray
    held_out: bool
    floor: float  # The least weight of a direction.

    @classmethod
    def of(cls, counts: np.ndarray, held_out: bool) -> "Weighting":
        return cls(counts, held_out, remainder_weight(counts))

    def weights(self, means: np.ndarray, share: float = 1) -> np.ndarray:
        """For the leading directions that are worth keeping, from the classes' mean embeddings.

        A discriminant with a smaller `share` of the distance keeps fewer.
        """
        if not self.held_out or not means.any():
            return np.ones(means.shape[1])
        divergences = held_out_divergences(means.astype(np.float64), self.counts)
        evidence = divergences / (divergences + HALF_WEIGHT * divergences.sum())
        strong = np.flatnonzero(divergences >= NEARLY * divergences.mean())
        kept = len(evidence) if self.floor else max(int(ALWAYS_KEPT * share**0.5), strong[-1] + 1)
        return self.floor + (1 - self.floor) * evidence[:kept]

    def remainder(self, means: np.ndarray, width: int) -> float:
        """The remainder's weight: the floor, or more if classes differ about as much along its
        directions as along these. They do in embeddings that a network has already whitened."""
        (classes, size), fading = means.shape, 1 - (len(means) / NO_FLAT_REMAINDER) ** 2
        if not self.held_out or fading <= 0 or not 1 < size == classes - 1 < width:
            return self.floor
        means = means.astype(np.float64)
        divergences = held_out_divergences(means, self.counts)
        outside = held_out_outside(means, self.counts) / (width - size)
        evidence = outside / (outside + HALF_WEIGHT * divergences.sum())
        extra = fading * evidence * min(outside / divergences.mean(), 1)
        return self.floor + (1 - self.floor) * float(extra if extra > LEAST_FLAT_REMAINDER else 0)

    def fresh_means(self, means: np.ndarray, noise: float) -> np.ndarray:
        """Where each class's next samples will lie, which is nearer the centre than its own do.

        The noise in a class's mean helped to choose the directions. It adds `noise`, the squared
        length of a fresh sample's whitened noise, to the between-class scatter along each one.
        """
        scatter = self.counts @ np.square(means, dtype=np.float64)
        if not self.held_out or not scatter.all():
            return means
        return means * np.maximum(1 - noise / scatter, 0).astype(means.dtype)
