"""Find how near strangers come, by fitting without some training identities."""

from dataclasses import replace

import numpy as np

from kljax.data.dataset import Dataset
from kljax.errors import InputError
from kljax.labels import encode, places_within
from kljax.retrieval.verification import Calibration, open_set_rate, verification_roc
from kljax.runtime.progress import progress_bar
from kljax.workflows.matcher import Matcher
from kljax.workflows.methods import chosen_settings, make_learner

FOLDS = 5
ENOUGH_STRANGERS = 1000
MOST_ENROLLED_PAIRS = 100_000


def check_calibration(data: Dataset, false_accept: float) -> None:
    """Raise if this data cannot show such a rate."""
    if not 0 < false_accept < 1:
        raise InputError(
            f"The false-accept rate is a share between 0 and 1, such as 0.05, not {false_accept}."
        )
    if (classes := len(np.unique(data.labels))) < FOLDS:
        raise InputError(
            f"A threshold needs at least {FOLDS} classes, to hold some out. There are {classes}."
        )
    if "unknown" in data.labels.astype(str):
        raise InputError(
            "A class is called 'unknown', which is the answer for strangers. Rename it."
        )
    if (len(data) + 1) * false_accept < 1:
        raise InputError(
            f"{len(data)} samples cannot show a false-accept rate of {false_accept}. "
            f"Raise it to {1 / len(data):.2g} or more, or add samples."
        )


def calibrated(matcher: Matcher, data: Dataset, false_accept: float) -> Matcher:
    """A copy with a threshold, and with its error rates on held-out samples.

    Each fold refits at the matcher's own settings, without a fifth of the identities and without
    one sample of each of the rest.
    """
    classes, rng = encode(data.labels), np.random.default_rng(0)
    folds = (rng.permutation(classes.max() + 1) % FOLDS)[classes]
    settings = chosen_settings(matcher.learner)
    records: list[dict[str, np.ndarray]] = []
    with progress_bar("Calibrating", FOLDS) as advance:
        for fold in range(FOLDS):
            stranger = folds == fold
            probe = (
                ~stranger
                & (places_within(classes, rng.random(len(classes))) == 0)
                & (np.bincount(classes)[classes] > 2)
            )
            learner = make_learner(matcher.learner).set_params(**settings)
            model = Matcher.fitted(learner, data[~stranger & ~probe], matcher.extractor)
            records.append(
                _strangers(model, data[stranger], rng)
                | (_probes(model, data[probe]) if probe.any() else {})
            )
            advance(1)
            if sum(len(record["nearest"]) for record in records) >= max(
                ENOUGH_STRANGERS, 10 / false_accept
            ):
                break

    def pooled(key: str) -> np.ndarray:
        return np.concatenate([np.empty(0), *(record[key] for record in records if key in record)])

    calibration = Calibration(
        false_accept, pooled("nearest"), float(pooled("classes").mean()), pooled("enrolled")
    )
    validation = {}
    if len(pooled("right")):
        roc = verification_roc(pooled("right"), pooled("wrong"))
        validation = {
            "roc_area": roc.area,
            "equal_error_rate": roc.equal_error_rate,
            "open_set_rate": open_set_rate(
                pooled("known"), pooled("correct") > 0, pooled("nearest"), false_accept
            ),
        }
    return replace(matcher, calibration=calibration, validation=validation)


def _strangers(model: Matcher, data: Dataset, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Distances from unknown queries to the fitted classes, and to each other's as if enrolled."""
    learner, rows = model.learner, model.embed(replace(data, sets=None)).rows
    fitted = learner.distances_to(model.classes().rows)(rows)
    others = learner.distances_to(learner.pool(rows, data.labels))(rows)
    others = others[encode(data.labels)[:, None] != np.arange(others.shape[1])]
    enrolled, wrong = (
        rng.permutation(pairs.ravel())[:MOST_ENROLLED_PAIRS] for pairs in (others, fitted)
    )
    return {
        "nearest": fitted.min(axis=1),
        "classes": np.array(fitted.shape[1:]),
        "enrolled": enrolled,
        "wrong": wrong,
    }


def _probes(model: Matcher, data: Dataset) -> dict[str, np.ndarray]:
    known = model.classes()
    distances = model.learner.distances_to(known.rows)(model.embed(replace(data, sets=None)).rows)
    own = np.searchsorted(known.data.labels, data.labels)
    return {
        "right": distances[np.arange(len(own)), own],
        "known": distances.min(axis=1),
        "correct": distances.argmin(axis=1) == own,
    }
