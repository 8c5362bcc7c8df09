"""Choose the discriminant's settings on held-out training data, one after another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kljax.errors import InputError
from kljax.labels import encode
from kljax.learners.discriminant.fusion import Fusion
from kljax.learners.discriminant.kernel import Support, kernel_matrix
from kljax.learners.discriminant.solving import from_gram
from kljax.learners.samples import Samples
from kljax.learners.validation import MANY_CLASSES, Fold, choose, validation_sample
from kljax.retrieval.distances import squared_norms
from kljax.runtime.blocks import in_threads
from kljax.runtime.products import products_on_threads

STRENGTHS = (1e-7, 1e-4, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
SHARPNESSES = (0.25, 0.5, 1.0, 2.0, 4.0)
POWERS = (0.0, 0.7, 1.0)
FEWEST_TO_NORMALISE = 8  # Directions. With fewer, a sample's length is much of what is known.
WEIGHT_ROUNDS = 2


@dataclass(frozen=True)
class Choice:
    """A value for every setting."""

    weights: tuple[float, ...]
    sharpness: float | None  # None for the linear kernel.
    strength: float  # The ridge as `from_gram` takes it, which carries over to more samples.
    power: float


@dataclass(frozen=True)
class Request:
    """The settings that a caller has fixed. None leaves one to be chosen."""

    kernel: str | None
    weights: tuple[float, ...] | None
    sharpness: float | None
    shrinkage: float | None
    power: float | None

    def by_rule(self, counts: np.ndarray, width: int, blocks: int, kernel: str) -> Choice:
        """What stands unless validation shows better.

        Unseen identities want a broad kernel and embeddings near unit length: not at it, or samples
        that resemble many others come first too often. A few known classes want neither.
        """
        many = len(counts) >= MANY_CLASSES
        sharpness = None if kernel == "linear" else self.sharpness or (0.5 if many else 2.0)
        strength = (
            0.03 if self.shrinkage is None else self.shrinkage / scarcity(counts, width, sharpness)
        )
        power = self.power
        if power is None:
            power = 0.7 if many and _can_normalise(counts, width, sharpness) else 0.0
        return Choice(self.weights or (1 / blocks,) * blocks, sharpness, strength, power)


def scarcity(counts: np.ndarray, width: int, sharpness: float | None) -> float:
    """Dimensions for each degree of freedom: what turns a ridge's strength into a shrinkage."""
    count = int(counts.sum())
    return (count - 1 if sharpness else min(width, count - 1)) / max(count - len(counts), 1)


def choose_settings(samples: Samples, fusion: Fusion, request: Request) -> Choice:
    """Choose on the rows without their copies, and carry the ridge over to all the rows."""
    is_fixed = request.kernel == "linear" and None not in (request.shrinkage, request.power)
    distinct = samples if is_fixed and fusion.table.shape[1] == 1 else samples.without_copies()
    choice = _tuned(distinct, fusion, request)
    if request.shrinkage is None:
        repeats = samples.degrees_of_freedom / max(distinct.degrees_of_freedom, 1)
        return replace(choice, strength=choice.strength * repeats)
    needed = scarcity(samples.counts, samples.rows.shape[1], choice.sharpness)
    return replace(choice, strength=request.shrinkage / needed)


def _tuned(samples: Samples, fusion: Fusion, request: Request) -> Choice:
    """Weights first; then each kernel's sharpness, ridge and normalisation; then the kernel."""
    shape = (samples.counts, samples.rows.shape[1])
    kernels = (
        [request.kernel]
        if request.kernel
        else ["linear"]
        if request.shrinkage == 0
        else ["linear", "rbf"]
    )
    starts = [request.by_rule(*shape, fusion.table.shape[1], kernel) for kernel in kernels]
    tuner = Tuner(samples, fusion)
    weights = request.weights or tuner.weights(starts[0])

    def tuned(choice: Choice) -> Choice:
        choice = replace(choice, weights=weights)
        if choice.sharpness and request.sharpness is None:
            choice = tuner.vary(choice, sharpness=SHARPNESSES)
        if request.shrinkage is None:
            # In a kernel's space, as in wide data, only the ridge weights some directions.
            singular = choice.sharpness or shape[1] > samples.degrees_of_freedom
            smallest = 0.01 if singular else 100 * np.finfo(fusion.mean.dtype).eps
            choice = tuner.vary(
                choice, strength=[value for value in STRENGTHS if value >= smallest]
            )
        if request.power is None and _can_normalise(*shape, choice.sharpness):
            choice = tuner.vary(choice, power=POWERS)
        return choice

    choices = [tuned(start) for start in starts]
    return tuner.best(choices, choices[0]) if len(choices) > 1 else choices[0]


def _can_normalise(counts: np.ndarray, width: int, sharpness: float | None) -> bool:
    return min(len(counts) - 1, np.inf if sharpness else width) >= FEWEST_TO_NORMALISE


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
        count, width = self.samples.rows.shape
        # A fifth of the rows, and no more than narrow data needs, keeps this near a fit's cost.
        return validation_sample(
            self.samples, int(np.clip(count // 5, 900, np.clip(width, 1500, 3000)))
        )

    @property
    def folds(self) -> list[Fold]:
        return self._split[1]

    @cached_property
    def grams(self) -> np.ndarray:
        table, blocks = self.fusion.table, self.fusion.table.shape[1]
        scales = self.fusion.scales(np.ones(blocks))
        pieces = Support(self.fusion.mean, scales, table.ravel(), self._split[0].rows)
        return pieces.grams(into=np.arange(table.size) % blocks)

    def weights(self, choice: Choice) -> tuple[float, ...]:
        """Double each block's weight in turn, and move it as far as the effect is beyond doubt."""
        for _ in range(WEIGHT_ROUNDS if len(choice.weights) > 1 and self.folds else 0):
            weights = np.array(choice.weights)
            doubled = [
                replace(choice, weights=tuple(weights * (1 + only)))
                for only in np.eye(len(weights))
            ]
            scores = np.hstack(self._precisions([choice, *doubled]))
            gains = scores[1:] - scores[0]
            certainty = gains.mean(axis=1) / (gains.std(axis=1) / gains.shape[1] ** 0.5 + 1e-12)
            weights *= 2 ** np.clip(np.nan_to_num(certainty) / 4, -1, 1)
            choice = replace(choice, weights=tuple(weights / weights.sum()))
        return choice.weights

    def vary(self, choice: Choice, **setting: Sequence[Any]) -> Choice:
        """The best of the values given for one setting."""
        ((name, values),) = setting.items()
        return self.best([replace(choice, **{name: value}) for value in values], choice)

    def best(self, choices: Sequence[Choice], preferred: Choice) -> Choice:
        return choose(choices, self._precisions(choices), choices.index(preferred), doubt=1)

    def _precisions(self, choices: Sequence[Choice]) -> list[np.ndarray]:
        """For each fold, a row of precisions for each choice."""
        if not self.folds:
            return []
        grams = self.grams

        def score(choice: Choice) -> list[np.ndarray]:
            key = replace(choice, power=0)
            try:
                if key not in self._embedded:
                    self._embedded[key] = self._embed_held_out(grams, choice)
            except InputError:
                return [np.full(len(fold.held_out), np.nan) for fold in self.folds]
            pairs = zip(self.folds, self._embedded[key], strict=True)
            return [fold.precisions(normalised(rows, choice.power)) for fold, rows in pairs]

        with products_on_threads():
            return [np.array(rows) for rows in zip(*in_threads(score, choices), strict=True)]

    def _embed_held_out(self, grams: np.ndarray, choice: Choice) -> list[np.ndarray]:
        inner = np.tensordot(np.array(choice.weights, grams.dtype), grams, axes=1)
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
