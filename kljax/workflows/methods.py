"""Learners by the names that the command line uses."""

import json
import re
from typing import TYPE_CHECKING, Any

import kljax
from kljax.errors import InputError

if TYPE_CHECKING:
    from kljax.learners.base import MetricLearner

RECOMMENDED = "kl-discriminant"
METHODS = {
    "kl": "KLMetric",
    RECOMMENDED: "KLDiscriminant",
    "balanced-kissme": "BalancedKISSME",
    "kissme": "KISSME",
    "mahalanobis": "Mahalanobis",
    "euclidean": "Euclidean",
    "xqda": "XQDA",
    "itml": "ITML",
    "lmnn": "LMNN",
    "prdc": "PRDC",
}


def make_learner(method: "str | MetricLearner") -> "MetricLearner":
    """An unfitted learner from `NAME[:key=value,...]`, or a copy of the given one.

    >>> make_learner("balanced-kissme:gamma=1.2,psd=false")
    BalancedKISSME(gamma=1.2, psd=False)
    """
    if not isinstance(method, str):
        return type(method)(**method.get_params())
    name, _, settings = method.partition(":")
    if name not in METHODS:
        raise InputError(f"Unknown method {name!r}. Choose from {', '.join(METHODS)}.")
    learner = getattr(kljax, METHODS[name])()
    # A comma starts a new setting only where a name and "=" follow, so lists can hold commas.
    for setting in filter(None, re.split(r",(?=\s*\w+\s*=)", settings)):
        key, equals, text = (part.strip() for part in setting.partition("="))
        if not equals or key not in learner.get_params():
            raise InputError(
                f"{name} has no setting {setting!r}. Write key=value, with a key from "
                f"{', '.join(learner.get_params())}."
            )
        learner.set_params(**{key: _value(text)})
    learner._check_settings()
    return learner


def method_name(method: "str | MetricLearner") -> str:
    if isinstance(method, str):
        return method
    names = {learner: name for name, learner in METHODS.items()}
    return names.get(type(method).__name__, type(method).__name__)


def chosen_settings(learner: "MetricLearner") -> dict[str, Any]:
    """What a fitted learner took for each setting that it was left to choose."""
    chosen = {}
    for key, value in learner.get_params().items():
        used = getattr(learner, f"{key}_", None)
        if isinstance(value, str) and value == "auto" and used is not None:
            chosen[key] = used.tolist() if hasattr(used, "tolist") else used
    return {key: value for key, value in chosen.items() if value != [1.0]}


def _value(text: str) -> Any:
    try:
        return json.loads(text.lower().replace("none", "null"))
    except ValueError:
        return float(text) if re.fullmatch(r"\.\d+|\d+\.", text) else text
