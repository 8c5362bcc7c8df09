"""What each direction counts for in the distance, by one rule for any number of classes."""

from typing import NamedTuple

import numpy as np

from kljax.core.held_out import held_out_divergences, held_out_outside

HALF_REMAINDER, NO_REMAINDER = 16, 128  # Classes.
NO_FLAT_REMAINDER, LEAST_FLAT_REMAINDER = 512, 0.02  # Classes, and a weight.
HALF_WEIGHT = 1 / 400  # Of the total divergence: a direction that carries this much counts half.
ALWAYS_KEPT = 256  # Directions. A further one must carry nearly the mean divergence.
NEARLY = 0.9
MOST_ABOVE_MEDIAN = 100
LEAST_SIGNAL = 0.1  # Of the noise in a class's mean.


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

    def on(self, means: np.ndarray) -> "Worth":
        """For directions along which the classes have these mean embeddings."""
        rounding = 1e-9 * np.abs(means).max(axis=0) + 1e-100
        is_possible, means = np.all(means.std(axis=0) > rounding), means.astype(np.float64)
        unseen = held_out_divergences(means, self.counts) if self.held_out and is_possible else None
        return Worth(self.counts, means, unseen, remainder_weight(self.counts))


class Worth(NamedTuple):
    """What some directions are worth, and what follows from that."""

    counts: np.ndarray
    means: np.ndarray
    unseen: np.ndarray | None  # The held-out divergences. Without them, all directions are equal.
    floor: float  # The least weight of a direction.

    @property
    def scatter(self) -> np.ndarray:
        """Of the training classes' means along each direction."""
        return self.counts @ self.means**2

    def weights(self, share: float = 1) -> np.ndarray:
        """For the leading directions that are worth keeping.

        A discriminant with a smaller `share` of the distance keeps fewer.
        """
        if self.unseen is None:
            return np.ones(self.means.shape[1])
        divergences = _capped(self.unseen)
        evidence = divergences / (divergences + HALF_WEIGHT * divergences.sum())
        strong = np.flatnonzero(divergences >= NEARLY * divergences.mean())
        kept = len(evidence) if self.floor else max(int(ALWAYS_KEPT * share**0.5), strong[-1] + 1)
        return self.floor + (1 - self.floor) * evidence[:kept]

    def remainder(self, width: int) -> float:
        """The remainder's weight: the floor, or more if classes differ about as much along its
        directions as along these. They do in embeddings that a network has already whitened."""
        classes, size = self.means.shape
        fading = 1 - (classes / NO_FLAT_REMAINDER) ** 2
        if self.unseen is None or fading <= 0 or not 1 < size == classes - 1 < width:
            return self.floor
        divergences = _capped(self.unseen)
        outside = held_out_outside(self.means, self.counts) / (width - size)
        evidence = outside / (outside + HALF_WEIGHT * divergences.sum())
        extra = fading * evidence * min(outside / divergences.mean(), 1)
        return self.floor + (1 - self.floor) * float(extra if extra > LEAST_FLAT_REMAINDER else 0)

    def fresh_means(self, noise: float, remainder: float) -> np.ndarray:
        """Where each class's next samples will lie, which is nearer the centre than its own do.

        The directions keep all the noise in the classes' means, which adds `noise` to their scatter
        along each one. What else they have there is what unseen classes would, and an even share.
        """
        if self.unseen is None:
            return self.means
        unseen = self.counts.sum() * self.unseen
        scatter = unseen + max(self.scatter.mean() - unseen.mean(), 0)
        signal = np.maximum(scatter - noise, LEAST_SIGNAL * noise) / self.counts.mean()
        return self.means * kept_share(signal, noise / self.counts[:, None], remainder)


def kept_share(signal: np.ndarray, noise: np.ndarray, remainder: float) -> np.ndarray:
    """What to multiply a noisy class mean by. As far as the remainder is kept, every class keeps
    all of its noise, and none is favoured by it."""
    return 1 - max(1 - remainder, 0) * noise / np.maximum(signal + noise, 1e-300)


def _capped(divergences: np.ndarray) -> np.ndarray:
    """One wide gap between groups of classes must not make all else seem worthless."""
    return np.minimum(divergences, MOST_ABOVE_MEDIAN * np.median(divergences))
