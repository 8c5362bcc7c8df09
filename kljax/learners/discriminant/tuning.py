"""Choose the discriminant's settings on held-out training data, one after another."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kljax.core.host.blocks import Blocks
from kljax.core.host.discriminant import from_gram, kernel_of
from kljax.errors import InputError
from kljax.labels import encode
from kljax.learners.samples import Samples
from kljax.learners.validation import MANY_CLASSES, choose, validation_sample
from kljax.model.stages import Normalise
from kljax.runtime.blocks import in_threads
from kljax.runtime.products import products_on_threads
from kljax.runtime.stored import StoredRows

RULE_RIDGE = 0.03
RELATIVE_RIDGES = (1e-7, 1e-4, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
SHARPNESSES = (0.25, 0.5, 1.0, 2.0, 4.0)
POWERS = (0.0, 0.7, 1.0)
FEWEST_TO_NORMALISE = 8  # Directions. With fewer, a sample's length is much of what is known.
WEIGHT_ROUNDS = 2


class Choice(NamedTuple):
    """A value for every setting."""

    weights: tuple[float, ...]
    sharpness: float | None  # None for the linear kernel.
    relative_ridge: float
    power: float


class Size(NamedTuple):
    """How much data there is."""

    class_weights: np.ndarray
    rows: float  # A row of weight 3 stands for three, but one of weight 0.1 is still a row.
    width: int

    @classmethod
    def of(cls, samples: Samples) -> "Size":
        rows = np.maximum(samples.row_weights * samples.unit, 1).sum()
        return cls(samples.class_weights, rows, samples.rows.shape[1])

    def shrinkage_per_ridge(self, sharpness: float | None) -> float:
        """What turns a relative ridge into a shrinkage: dimensions for each degree of freedom."""
        dimensions = self.rows - 1 if sharpness else min(self.width, self.rows - 1)
        return dimensions / max(self.class_weights.sum() - len(self.class_weights), 1)

    def can_normalise(self, sharpness: float | None) -> bool:
        return (
            min(len(self.class_weights) - 1, np.inf if sharpness else self.width)
            >= FEWEST_TO_NORMALISE
        )


class Request(NamedTuple):
    """The settings that a caller has fixed. None leaves one to be chosen."""

    kernel: str | None
    weights: tuple[float, ...] | None
    sharpness: float | None
    shrinkage: float | None
    power: float | None

    def by_rule(self, size: Size, blocks: int, kernel: str) -> Choice:
        """What stands unless validation shows better.

        Unseen identities want a broad kernel and embeddings near unit length: not at it, or samples
        that resemble many others come first too often. A few known classes want neither.
        """
        many = len(size.class_weights) >= MANY_CLASSES
        sharpness = None if kernel == "linear" else self.sharpness or (0.5 if many else 2.0)
        ridge, power = RULE_RIDGE, self.power
        if self.shrinkage is not None:
            ridge = self.shrinkage / size.shrinkage_per_ridge(sharpness)
        if power is None:
            power = 0.7 if many and size.can_normalise(sharpness) else 0.0
        return Choice(self.weights or (1 / blocks,) * blocks, sharpness, ridge, power)


def choose_settings(samples: Samples, blocks: Blocks, request: Request) -> Choice:
    """Choose on the rows without their copies, and carry the ridge over to all the rows."""
    size = Size.of(samples)
    fixed = request.kernel == "linear" and None not in (request.shrinkage, request.power)
    if fixed and len(blocks.energies) == 1:
        return request.by_rule(size, 1, "linear")
    distinct = samples.without_copies()
    choice = Tuner(distinct, blocks, request).choice()
    if request.shrinkage is not None:
        ridge = request.shrinkage / size.shrinkage_per_ridge(choice.sharpness)
        return choice._replace(relative_ridge=ridge)
    repeats = samples.degrees_of_freedom / max(distinct.degrees_of_freedom, 1)
    return choice._replace(relative_ridge=choice.relative_ridge * repeats)


class Tuner:
    """Scores choices on folds of a subsample, from one Gram matrix for each block."""

    def __init__(self, samples: Samples, blocks: Blocks, request: Request) -> None:
        self.samples, self.blocks, self.request = samples, blocks, request
        self.size, (count, width) = Size.of(samples), samples.rows.shape
        # A fifth of the rows, and no more than narrow data needs, keeps this near a fit's cost.
        most = int(np.clip(count // 5, 900, np.clip(width, 1500, 3000)))
        self.sample, self.folds = validation_sample(samples, most)
        self._embedded: dict[Choice, list[np.ndarray]] = {}

    def choice(self) -> Choice:
        """Weights first; then each kernel's sharpness, ridge and normalisation; then the kernel."""
        request, blocks = self.request, len(self.blocks.energies)
        possible = ["linear"] if request.shrinkage == 0 else ["linear", "rbf"]
        kernels = [request.kernel] if request.kernel else possible
        starts = [request.by_rule(self.size, blocks, kernel) for kernel in kernels]
        weights = request.weights or self._weights(starts[0])
        choices = [self._tuned(start._replace(weights=weights)) for start in starts]
        return self._best(choices, choices[0])

    def _tuned(self, choice: Choice) -> Choice:
        request, samples = self.request, self.samples
        if choice.sharpness and request.sharpness is None:
            choice = self._vary(choice, "sharpness", SHARPNESSES)
        if request.shrinkage is None:
            # In a kernel's space, as in wide data, only the ridge weights some directions.
            singular = choice.sharpness or self.size.width > samples.degrees_of_freedom
            least = 0.01 if singular else 100 * np.finfo(samples.mean.dtype).eps
            ridges = [r for r in RELATIVE_RIDGES if r >= least]
            choice = self._vary(choice, "relative_ridge", ridges)
        if request.power is None and self.size.can_normalise(choice.sharpness):
            choice = self._vary(choice, "power", POWERS)
        return choice

    def _weights(self, choice: Choice) -> tuple[float, ...]:
        """Try each block at twice its weight. The surer a gain or loss, the further it moves."""
        for _ in range(WEIGHT_ROUNDS if len(choice.weights) > 1 and self.folds else 0):
            weights = np.array(choice.weights)
            doubled = weights * (1 + np.eye(len(weights)))
            trials = [choice, *(choice._replace(weights=tuple(row)) for row in doubled)]
            scores = np.hstack(self._precisions(trials))
            gains = scores[1:] - scores[0]
            certainty = gains.mean(axis=1) / (gains.std(axis=1) / gains.shape[1] ** 0.5 + 1e-12)
            weights *= 2 ** np.clip(np.nan_to_num(certainty) / 4, -1, 1)
            choice = choice._replace(weights=tuple(weights / weights.sum()))
        return choice.weights

    def _vary(self, choice: Choice, name: str, values: Sequence[Any]) -> Choice:
        return self._best([choice._replace(**{name: value}) for value in values], choice)

    def _best(self, choices: Sequence[Choice], preferred: Choice) -> Choice:
        precisions = self._precisions(choices) if self.folds and len(choices) > 1 else []
        return choose(choices, precisions, choices.index(preferred), doubt=1)

    @cached_property
    def _grams(self) -> np.ndarray:
        rows, mean, count = self.sample.rows, self.samples.mean, len(self.blocks.energies)
        scales = self.blocks.scales((1.0,) * count)
        pieces = StoredRows(rows, mean, scales).split(self.blocks.lengths.flat)
        return np.stack([sum(piece.gram() for piece in pieces[n::count]) for n in range(count)])

    def _precisions(self, choices: Sequence[Choice]) -> list[np.ndarray]:
        """For each fold, a row of precisions for each choice."""
        grams = self._grams

        def score(choice: Choice) -> list[np.ndarray]:
            try:
                if (key := choice._replace(power=0)) not in self._embedded:
                    self._embedded[key] = self._embed_held_out(grams, choice)
            except InputError:
                return [np.full(len(fold.held_out), np.nan) for fold in self.folds]
            pairs = zip(self.folds, self._embedded[key], strict=True)
            return [fold.precisions(Normalise(1.0, choice.power)(rows)) for fold, rows in pairs]

        with products_on_threads():
            return [np.array(rows) for rows in zip(*in_threads(score, choices), strict=True)]

    def _embed_held_out(self, grams: np.ndarray, choice: Choice) -> list[np.ndarray]:
        classes, ones, embedded = self.sample.classes, self.sample.row_weights, []
        kernel = kernel_of(grams, np.array(choice.weights), ones, choice.sharpness)[0]
        for train, held_out, *_ in self.folds:
            columns = kernel.take(train, axis=1)
            problem = columns[train], encode(classes[train]), ones[train], choice.relative_ridge
            weights, offsets = from_gram(*problem)
            embedded.append((columns[held_out] @ weights.T - offsets).astype(kernel.dtype))
        return embedded
