"""What is kept of a fitted learner: enough to answer without its class, or scikit-learn."""

from copy import copy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

import kljax
from kljax.core.host.weighting import LEAST_SIGNAL, kept_share
from kljax.errors import InputError
from kljax.model.gallery import Gallery
from kljax.model.metric import Metric
from kljax.runtime.groups import group_means
from kljax.runtime.namespaces import on_host
from kljax.runtime.products import squared_norms
from kljax.workflows.methods import METHODS, method_name

if TYPE_CHECKING:
    from kljax.learners.base import MetricLearner


@dataclass(frozen=True)
class Record:
    metric: Metric
    gallery: Gallery | None = None
    kind: str = "Metric"  # The name of one of kljax's classes, or else `module:Class`.
    settings: dict[str, Any] = field(default_factory=dict)
    fitted: dict[str, Any] = field(default_factory=dict)  # Its other attributes, such as `gamma_`.
    source: "MetricLearner | None" = None  # The learner itself, unless this came from a file.

    @classmethod
    def of(cls, model: "MetricLearner | Metric") -> "Record":
        if isinstance(model, Metric):
            return cls(on_host(model))
        name = type(model).__name__
        if not isinstance(model, kljax.MetricLearner):
            raise InputError(f"A model must be a kljax learner or a `Metric`, not a {name}.")
        if not hasattr(model, "metric_"):
            raise InputError(f"This {name} is not fitted. Call its `fit` first.")
        fitted = {key: value for key, value in vars(model).items() if key[0] != "_" == key[-1]}
        metric, gallery = fitted.pop("metric_"), fitted.pop("gallery_")
        is_ours = name in METHODS.values() and type(model) is getattr(kljax, name)
        kind = name if is_ours else f"{type(model).__module__}:{name}"
        kind, settings = getattr(model, "stands_for", (kind, model.get_params(deep=False)))
        return cls(metric, gallery, kind, settings, fitted, model)

    @property
    def name(self) -> str:
        return method_name(self.kind)

    @property
    def width(self) -> int:
        return int(self.fitted.get("n_features_in_") or self.metric.width or 0)

    @property
    def chosen(self) -> dict[str, Any]:
        """What the learner took for each setting that it was left to choose."""
        chosen = {}
        for key, value in self.settings.items():
            used = self.fitted.get(f"{key}_")
            if isinstance(value, str) and value == "auto" and used is not None:
                chosen[key] = used.tolist() if hasattr(used, "tolist") else used
        return {key: value for key, value in chosen.items() if value != [1.0]}

    @property
    def shrinks_classes(self) -> bool:
        """Whether its classes' embeddings are their means less the noise in those."""
        return bool(self.settings.get("held_out") and self.fitted.get("noise_"))

    def class_embeddings(self, embedded: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """For new classes, given as codes, so that they stand as the fitted ones do."""
        if not self.shrinks_classes:
            return self.metric.pool(embedded, classes)
        counts, means = group_means(embedded, classes)
        # The new samples' own scatter, if they show one, and the fit's estimate as one more.
        scatter = squared_norms(embedded - means[classes]).sum() + self.fitted["noise_"]
        noise = scatter / (len(classes) - len(counts) + 1) / counts
        signal = np.maximum(squared_norms(means) - noise, LEAST_SIGNAL * noise)
        shares = kept_share(signal, noise, self.fitted["remainder_"])
        return (means * shares[:, None]).astype(embedded.dtype)

    def learner(self) -> "MetricLearner":
        """An estimator with this metric and these classes. No stored name is ever imported."""
        from kljax.workflows.adapters import StoredLearner

        if self.source is not None:
            learner = copy(self.source)
        elif self.kind in METHODS.values():
            learner = getattr(kljax, self.kind)(**self.settings)
        else:
            learner = StoredLearner(self.kind, self.settings)
        learner.__dict__.pop("feature_names_in_", None)
        fitted = {key: value for key, value in self.fitted.items() if key[0] != "_" == key[-1]}
        own = {"metric_": self.metric, "gallery_": self.gallery, "n_features_in_": self.width}
        learner.__dict__.update(fitted | own)
        return learner
