"""Choose the discriminant's settings on held-out training data, one after another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kljax.errors import InputError
from kljax.labels import encode
from kljax.learners.discriminant.fusion import Fusion
from kljax.learners.discriminant.kernel import Support, kernel_matrix
from kljax.learners.discriminant.solving import from_gram
from kljax.learners.samples import Samples
from kljax.learners.validation import Fold, choose, validation_sample
from kljax.retrieval.distances import squared_norms

RULE_STRENGTH = 0.1
STRENGTHS = (1e-7, 1e-4, 0.01, 0.03, RULE_STRENGTH, 0.3, 1.0, 3.0, 10.0)
SHARPNESSES = (0.25, 0.5, 1.0, 2.0, 4.0)
# Full unit length lets samples that resemble many others come first too often.
RULE_POWER = 0.7
POWERS = (0.0, RULE_POWER, 1.0)
FEWEST_TO_NORMALISE = 8  # Directions. With fewer, a sample's length is much of what is known.
WEIGHT_ROUNDS = 2


@dataclass(frozen=True)
class Choice:
    """A value for every setting."""

    weights: tuple[float, ...]
    sharpness: float | None  # None for the linear kernel.
    strength: float  # The ridge as `from_gram` takes it, which carries over to more samples.
    power: float


def normalised(embedded: np.ndarray, power: float, unit: float = 1.0) -> np.ndarray:
    """Divide rows by `unit`, and then by their length to this power."""
    lengths = np.sqrt(squared_norms(embedded))[:, None] / unit
    return embedded / (unit * np.where(lengths > 0, lengths, 1) ** power)


class Tuner:
    """Scores choices on folds of a subsample, from one Gram matrix for each block."""

    def __init__(self, samples: Samples, fusion: Fusion) -> None:
        self.samples, self.fusion = samples, fusion
        self._embedded: dict[Choice, list[np.ndarray]] = {}

    @cached_property
    def _split(self) -> tuple[Samples, list[Fold]]:
        return validation_sample(self.samples, int(np.clip(len(self.samples.rows) // 5, 900, 3000)))

    @property
    def folds(self) -> list[Fold]:
        return self._split[1]

    @cached_property
    def grams(self) -> np.ndarray:
        table, blocks = self.fusion.table, self.fusion.table.shape[1]
        scales = self.fusion.scales(np.ones(blocks))
        pieces = Support.of(
            self._split[0].rows, self.fusion.mean, scales, table.ravel(), quantise=False
        )
        return pieces.grams(into=np.arange(table.size) % blocks)

    def weights(self, choice: Choice) -> Choice:
        """Double each block's weight in turn, and move it as far as the effect is beyond doubt."""
        for _ in range(WEIGHT_ROUNDS if len(choice.weights) > 1 and self.folds else 0):
            weights, before = np.array(choice.weights), np.concatenate(self._precisions(choice))
            trials = [
                replace(choice, weights=tuple(weights * (1 + only)))
                for only in np.eye(len(weights))
            ]
            gains = np.array([np.concatenate(self._precisions(trial)) - before for trial in trials])
            certainty = gains.mean(axis=1) / (gains.std(axis=1) / len(before) ** 0.5 + 1e-12)
            weights *= 2 ** np.clip(np.nan_to_num(certainty) / 4, -1, 1)
            choice = replace(choice, weights=tuple(weights / weights.sum()))
        return choice

    def strength(self, choice: Choice) -> Choice:
        # In a kernel's space, as in wide data, only the ridge weights some directions.
        rows = self.samples.rows
        singular = choice.sharpness or rows.shape[1] > len(rows) - len(self.samples.counts)
        smallest = 0.01 if singular else 100 * np.finfo(self.fusion.mean.dtype).eps
        return self.best(
            [replace(choice, strength=value) for value in STRENGTHS if value >= smallest], choice
        )

    def sharpness(self, choice: Choice) -> Choice:
        return self.best([replace(choice, sharpness=value) for value in SHARPNESSES], choice)

    def power(self, choice: Choice) -> Choice:
        return self.best([replace(choice, power=value) for value in POWERS], choice)

    def best(self, choices: Sequence[Choice], preferred: Choice) -> Choice:
        by_fold = zip(*(self._precisions(choice) for choice in choices), strict=True)
        return choose(
            choices, [np.array(scores) for scores in by_fold], choices.index(preferred), doubt=1
        )

    def _precisions(self, choice: Choice) -> list[np.ndarray]:
        if not self.folds:
            return []
        key = replace(choice, power=0)
        try:
            if key not in self._embedded:
                self._embedded[key] = self._embed_held_out(choice)
        except InputError:
            return [np.full(len(fold.held_out), np.nan) for fold in self.folds]
        pairs = zip(self.folds, self._embedded[key], strict=True)
        return [fold.precisions(normalised(embedded, choice.power)) for fold, embedded in pairs]

    def _embed_held_out(self, choice: Choice) -> list[np.ndarray]:
        inner = np.tensordot(np.array(choice.weights, self.grams.dtype), self.grams, axes=1)
        norms = inner.diagonal().copy()
        kernel = kernel_matrix(inner, norms, norms, choice.sharpness)
        embedded = []
        for fold in self.folds:
            columns = kernel.take(fold.train, axis=1)
            weights, offsets = from_gram(
                columns[fold.train], encode(self._split[0].classes[fold.train]), choice.strength
            )
            embedded.append((columns[fold.held_out] @ weights.T - offsets).astype(kernel.dtype))
        return embedded
