"""Choose the discriminant's settings by ranking embeddings that were computed as if held out."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np

from kljax.core.host.blocks import Blocks
from kljax.core.host.discriminant import kernel_of
from kljax.core.host.leave_out import HeldOut, Regression
from kljax.errors import InputError
from kljax.learners.discriminant.rules import (
    FEWEST_TO_NORMALISE,
    USUAL_POWER,
    Choice,
    Evidence,
    Request,
    Size,
    usual_power,
)
from kljax.learners.samples import Samples
from kljax.learners.validation import Fold, choose, validation_sample
from kljax.model.stages import Normalise
from kljax.runtime.blocks import in_threads
from kljax.runtime.products import products_on_threads
from kljax.runtime.stored import StoredRows

RIDGE_STEPS = (10, 0.1, 1e-5)  # The last is for an outlier that makes up nearly all the scatter.
SHARPNESS_STEP, MOST_STEPS = 2, 3
POWERS = (0.0, USUAL_POWER, 1.0)
WEIGHT_ROUNDS = 2
ROWS_OF_A_CLASS = 6  # In a subsample. With few classes it would favour what suits few classes.
FEW_MISSES, FEW_MISSES_SHARE = 6, 0.02  # Of the precisions' sum: too little for a clear gain.


def choose_settings(
    samples: Samples, blocks: dict[bool, Blocks], request: Request
) -> tuple[Choice, float]:
    """The choice, and its relative ridge.

    Copies add no evidence, so all is chosen without them, and the ridge is then carried over.
    """
    whole, (standardize, first) = Size.of(samples), next(iter(blocks.items()))
    count = len(first.energies)
    if not (request.is_open(count) and samples.degrees_of_freedom):
        choice = request.by_rule(whole, count, request.kernels(whole)[0], standardize)
        return choice, request.relative_ridge(choice, whole, Evidence(whole.freedom))
    # NumPy and SciPy each have a pool of BLAS threads, and the two would fight between small jobs.
    with products_on_threads():
        distinct = samples.without_copies()
        size = Size.of(distinct)
        starts = [request.by_rule(size, count, one, standardize) for one in request.kernels(size)]
        # The work grows as the cube of this, and a fit's as rows times features squared or more.
        most = int(np.clip(distinct.rows.size**0.5 / 6, 900, 3000))
        sample, folds = validation_sample(
            distinct, most, most // ROWS_OF_A_CLASS, leave_one_out=True
        )
        choice, evidence = starts[0], Evidence.of(sample, first.scales(starts[0].weights))
        if folds:
            measured = Size.of(sample) if request.shrinkage is None else whole
            ridge_of = partial(request.relative_ridge, size=measured, evidence=evidence)
            tuner = Tuner(sample, folds, blocks, request, ridge_of)
            choice = tuner.choice(starts, is_small_part=2 * tuner.size.rows < size.rows)
    if request.shrinkage is not None:
        return choice, request.relative_ridge(choice, whole, evidence)
    return choice, request.relative_ridge(choice, size, evidence) * whole.freedom / size.freedom


class Tuner:
    """Scores choices on a subsample, with one factorisation for each and no refits.

    `blocks` holds the columns' scales as given (False) and standardized (True), where allowed.
    """

    def __init__(
        self,
        sample: Samples,
        folds: list[Fold],
        blocks: dict[bool, Blocks],
        request: Request,
        ridge_of: Callable[[Choice], float],
    ) -> None:
        self.sample, self.folds, self.blocks, self.request = sample, folds, blocks, request
        self.size, self.ridge_of = Size.of(sample), ridge_of
        self._has_match = np.concatenate([fold.has_match for fold in folds])
        self._grams: dict[bool, np.ndarray] = {}
        self._embedded: dict[Choice, list[HeldOut]] = {}
        self._scores: dict[Choice, np.ndarray] = {}

    def choice(self, starts: Sequence[Choice], is_small_part: bool) -> Choice:
        """From the rule's choice for each kernel: weights, ridge, kernel, units, and the rest."""
        first = self._ridge(self._weights(starts[0]))
        others = [start._replace(weights=first.weights) for start in starts[1:]]
        best = self._best(first, others, doubt=2 if first.sharpness else 0.5)
        best = self._best(best, [best._replace(standardize=units) for units in self.blocks])
        if best != first:
            best = self._ridge(best)
        if best.sharpness and self.request.sharpness is None:
            # More rows want a sharper kernel, so a small part is no reason for a broader one.
            steps = [SHARPNESS_STEP, 1 / SHARPNESS_STEP][: 1 if is_small_part else 2]
            best = self._walk(best, "sharpness", steps)
        return self._power(best)

    def _weights(self, choice: Choice) -> Choice:
        """Try each block at twice its weight. The surer a gain or loss, the further it moves."""
        for _ in range(WEIGHT_ROUNDS):
            if (
                len(choice.weights) == 1
                or self.request.weights
                or self._leaves_nothing_to_gain(choice)
            ):
                break
            weights = np.array(choice.weights)
            doubled = weights * (1 + np.eye(len(weights)))
            trials = [choice._replace(weights=tuple(row)) for row in doubled]
            scores = self._precisions([choice, *trials])
            gains = scores[1:] - scores[0]
            certainty = gains.mean(axis=1) / (gains.std(axis=1) / gains.shape[1] ** 0.5 + 1e-12)
            weights *= 2 ** np.clip(np.nan_to_num(certainty) / 4, -1, 1)
            choice = choice._replace(weights=tuple(weights / weights.sum()))
            self._embedded.clear()
        return choice

    def _ridge(self, choice: Choice) -> Choice:
        fixed = self.request.shrinkage is not None
        return choice if fixed else self._walk(choice, "caution", RIDGE_STEPS)

    def _walk(self, choice: Choice, name: str, factors: Sequence[float]) -> Choice:
        """Multiply a setting by the best of the factors, for as long as that is clearly better."""
        doubt = 2 if choice.sharpness else 1  # The rules for a kernel are seldom far out.
        for _ in range(MOST_STEPS):
            value = getattr(choice, name)
            others = [choice._replace(**{name: value * factor}) for factor in factors]
            if (best := self._best(choice, list(filter(self._is_stable, others)), doubt)) == choice:
                break
            choice, factors = best, [factors[others.index(best)]]
        return choice

    def _power(self, choice: Choice) -> Choice:
        if choice.power is not None or self._leaves_nothing_to_gain(choice):
            return choice
        found = self._held_out(choice)
        if not found or len(found[0].divergences) < FEWEST_TO_NORMALISE:
            return choice
        usual = usual_power(found[0].divergences)
        return self._best(choice, [choice._replace(power=one) for one in POWERS if one != usual])

    def _is_stable(self, choice: Choice) -> bool:
        """In a kernel's space, as in wide data, only the ridge weights some directions."""
        is_singular = choice.sharpness or self.size.width > self.size.freedom
        return choice.caution >= (0.09 if is_singular else 0)

    def _best(self, preferred: Choice, others: Sequence[Choice], doubt: float = 1) -> Choice:
        choices = list(dict.fromkeys([preferred, *others]))
        if len(choices) == 1 or self._leaves_nothing_to_gain(preferred):
            return preferred
        return choose(choices, [self._precisions(choices)], 0, doubt)

    def _leaves_nothing_to_gain(self, choice: Choice) -> bool:
        misses = (1 - self._precisions([choice])[0])[self._has_match]
        return bool(misses.sum() < min(FEW_MISSES, FEW_MISSES_SHARE * len(misses)))

    def _precisions(self, choices: Sequence[Choice]) -> np.ndarray:
        """A row of precisions for each choice, or of NaN if it cannot be solved."""

        def score(choice: Choice) -> np.ndarray:
            if not (found := self._held_out(choice)):
                return np.full(len(self._has_match), np.nan)
            power = usual_power(found[0].divergences) if choice.power is None else choice.power
            embedded = (Normalise(1.0, power)(one.embeddings) for one in found)
            return np.concatenate(list(map(Fold.precisions, self.folds, embedded)))

        new = [choice for choice in choices if choice not in self._scores]
        for choice in new:
            if not self._is_narrow(choice) and choice.standardize not in self._grams:
                self._grams[choice.standardize] = self._block_grams(self.blocks[choice.standardize])
        self._scores.update(zip(new, in_threads(score, new), strict=True))
        return np.array([self._scores[choice] for choice in choices])

    def _held_out(self, choice: Choice) -> list[HeldOut]:
        """For each fold, or for none if the choice cannot be solved."""
        if (key := choice._replace(power=None)) not in self._embedded:
            try:
                regression, weighted = self._regression(choice), self.request.held_out
                self._embedded[key] = [
                    regression.without_each(fold.sets, weighted)
                    if fold.relevance is None
                    else regression.without_classes(fold.held_out, weighted)
                    for fold in self.folds
                ]
            except InputError:
                self._embedded[key] = []
        return self._embedded[key]

    def _regression(self, choice: Choice) -> Regression:
        sample, weights = self.sample, np.array(choice.weights)
        ridge = self.ridge_of(choice)
        if self._is_narrow(choice):
            rows = self._centred * self.blocks[choice.standardize].scales(choice.weights)
            return Regression.on_rows(rows, sample.classes, ridge)
        grams = self._grams[choice.standardize]
        kernel = kernel_of(grams, weights, sample.row_weights, choice.sharpness)[0]
        return Regression.on_kernel(kernel, sample.classes, ridge)

    def _is_narrow(self, choice: Choice) -> bool:
        return not choice.sharpness and self.size.width < self.size.rows

    @cached_property
    def _centred(self) -> np.ndarray:
        return self.sample.rows - self.sample.rows.mean(axis=0, dtype=np.float64)

    def _block_grams(self, blocks: Blocks) -> np.ndarray:
        count, size = len(blocks.energies), len(self.sample.rows)
        rows = StoredRows(self.sample.rows, self.sample.mean, blocks.scales((1.0,) * count))
        grams = np.zeros((count, size, size), blocks.dtype)
        for index, gram in enumerate(in_threads(StoredRows.gram, rows.split(blocks.lengths.flat))):
            grams[index % count] += gram
        return grams
