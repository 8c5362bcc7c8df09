"""Learners that stand in for code that is not kljax's."""

import inspect
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from kljax.errors import InputError
from kljax.learners.base import Fit, MetricLearner, Traits
from kljax.learners.samples import Samples
from kljax.model.distances import Signed, SquaredEuclidean
from kljax.model.metric import Metric
from kljax.runtime.arrays import as_numbers
from kljax.runtime.products import working_dtype


@dataclass(repr=False, eq=False)
class StoredLearner(MetricLearner):
    """A loaded model whose class is not kljax's. It gives every answer, but cannot be refitted."""

    kind: str
    settings: dict[str, Any]

    @property
    def stands_for(self) -> tuple[str, dict[str, Any]]:
        return self.kind, self.settings

    def fit(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(f"A model file holds no code. To fit again, make a new {self.kind}.")


class Transformed(NamedTuple):
    """A stage that calls a fitted scikit-learn transformer. It cannot be traced or saved."""

    transformer: Any

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        result = as_numbers(self.transformer.transform(np.array(rows, working_dtype(rows))))
        return result.astype(working_dtype(result), copy=False)


@dataclass(repr=False, eq=False)
class TransformerLearner(MetricLearner):
    """The Euclidean distance after a scikit-learn transformer or pipeline.

    A pipeline that ends in a kljax learner has that learner's distance, and gives it the cameras.
    """

    transformer: Any

    @property
    def stands_for(self) -> tuple[str, dict[str, Any]]:
        return f"{type(self.transformer).__module__}:{type(self.transformer).__name__}", {}

    @property
    def _traits(self) -> Traits:
        distance = SquaredEuclidean if hasattr(self.transformer, "transform") else Signed
        return Traits(distance, singletons_suffice=True)

    def _learn(self, samples: Samples) -> Fit:
        front, last = split_pipeline(clone(self.transformer))
        # A copy, since a transformer may work in place, and other methods need the same rows.
        rows = np.array(samples.rows, working_dtype(samples.rows))
        if last is None:
            metric = Metric((Transformed(front.fit(rows, samples.classes)),))
            return metric, samples.with_rows(metric.embed(samples.rows)).class_means()
        stages = () if front is None else (Transformed(front),)
        rows = rows if front is None else front.fit_transform(rows, samples.classes)
        last.fit(as_numbers(rows), samples.classes, samples.cameras, samples.sets)
        return last.metric_._replace(stages=stages + last.metric_.stages), last.class_embeddings_


def split_pipeline(estimator: Any) -> tuple[Any, MetricLearner | None]:
    """What comes before a final kljax learner, and that learner. Either may be None."""
    steps: list[Any] = []
    last = estimator
    while isinstance(last, Pipeline):
        steps, last = steps + [step for _, step in last.steps[:-1]], last.steps[-1][1]
    if not isinstance(last, MetricLearner):
        return estimator, None
    return Pipeline([(f"step{n}", step) for n, step in enumerate(steps)]) if steps else None, last


def as_learner(estimator: Any) -> MetricLearner:
    """An unfitted copy of a learner, a transformer or a pipeline, as a learner."""
    if isinstance(estimator, Metric):
        raise InputError("A `Metric` is already fitted. Score it with `evaluate_model`.")
    if isinstance(estimator, MetricLearner):
        if inspect.getfullargspec(type(estimator)).varkw:
            raise InputError(
                f"{type(estimator).__name__} takes **keywords, which scikit-learn loses when it "
                "copies a learner. Name each setting in its `__init__`."
            )
        return clone(estimator)
    if isinstance(estimator, type):
        raise InputError(f"A method is an instance, so write {estimator.__name__}().")
    embeds = hasattr(estimator, "transform") or split_pipeline(estimator)[1] is not None
    if not (embeds and hasattr(estimator, "fit") and hasattr(estimator, "get_params")):
        raise InputError(
            f"A {type(estimator).__name__} gives no distance. A method must be a kljax learner, "
            "a scikit-learn transformer, or a pipeline whose last step is one of those."
        )
    return TransformerLearner(clone(estimator))
