"""What the learners with iterative solvers share."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from kljax import core
from kljax.errors import InputError
from kljax.learners.base import MetricLearner


class UnweightedLearner(MetricLearner):
    """It lists pairs or triplets of rows, for which a sample's weight has no exact meaning."""

    def fit(  # type: ignore[override]
        self,
        X: ArrayLike,
        y: ArrayLike,
        cameras: ArrayLike | None = None,
        sets: ArrayLike | None = None,
    ) -> Self:
        return super().fit(X, y, cameras, sets)


def record_run(learner: Any, run: "core.Solution", remedy: str) -> np.ndarray:
    """Store how a solver fared, and give its answer. Raise if it failed, and warn if cut short."""
    steps, status = int(run.iterations), core.Status(int(run.status)).name.lower()
    learner.n_iter_, learner.status_ = steps, status
    learner.history_ = np.array(run.history[: steps + 1])
    if status not in ("converged", "stalled", "max_iterations"):
        raise InputError(f"The solver failed ({status}) after {steps} steps. {remedy}.")
    if status != "converged":
        when = "when it stalled at step " if status == "stalled" else "at max_iter="
        message = f"{type(learner).__name__} had not converged {when}{steps}."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return run.value
