"""A model of a few classes: searching classes that it never saw, and enrolling more."""

from dataclasses import replace

import numpy as np

import kljax
from experiments.study import SEED, Study, for_disjoint_trials
from kljax.data.protocols import Split

DATA_SETS = ("Market-1501", "VIPeR", "3DPeS", "CAVIAR4REID", "ORL", "Grocery Store", "Omniglot")
FITTED_CLASSES = (3, 10, 30)
ENROLLED_SHARE = 0.25
MOST_SAMPLES = 2000


def run(study: Study) -> None:
    searching, enrolling = [], []
    for name, data in study.data_sets(*DATA_SETS).items():
        data = kljax.extract(for_disjoint_trials(data, MOST_SAMPLES))
        splits = kljax.make_splits(data, "disjoint", study.trials(3), SEED)
        cells = [np.mean([_search(data, one, n) for one in splits], axis=0) for n in FITTED_CLASSES]
        searching.append([name, *(f"{ours:.1f} ({plain:.1f})" for ours, plain in cells)])
        if np.bincount(np.unique(data.ids, return_inverse=True)[1]).max() > 2:
            splits = kljax.make_splits(data, "closed-set", study.trials(3), SEED)
            scores = np.mean([_enrol(data, *trial) for trial in enumerate(splits)], axis=0)
            enrolling.append([name, *(f"{ours:.1f} ({refit:.1f})" for ours, refit in scores.T)])
    heading = ["Rank 1 (Euclidean)", *(f"Fitted on {count} classes" for count in FITTED_CLASSES)]
    study.save("few_classes", [heading, *searching])
    study.save(
        "enrolment", [["Right, % (after a refit)", "Fitted classes", "Enrolled"], *enrolling]
    )


def _search(data: kljax.Dataset, split: Split, classes: int) -> list[float]:
    """Euclidean distance gets the same training rows, from which to balance the descriptors."""
    train = data[split.train]
    chosen = np.random.default_rng(SEED).permutation(np.unique(train.ids))[:classes]
    train, queries, gallery = (
        train[np.isin(train.ids, chosen)],
        data[split.query],
        data[split.gallery],
    )
    models = (kljax.fit(train, method=method) for method in ("kl-discriminant", "euclidean"))
    return [100 * kljax.evaluate_model(queries, gallery, m).results[0].cmc[0] for m in models]


def _enrol(data: kljax.Dataset, seed: int, split: Split) -> list[list[float]]:
    train, queries = data[split.train], replace(data[split.query], sets=None)
    ids = np.random.default_rng(seed).permutation(np.unique(train.ids))
    is_new, asks_new = (
        np.isin(part.ids, ids[: int(ENROLLED_SHARE * len(ids))]) for part in (train, queries)
    )
    scores = []
    for model in (kljax.enrol(kljax.fit(train[~is_new]), train[is_new]), kljax.fit(train)):
        right = kljax.classify(model, queries).ids == queries.ids
        scores.append([100 * right[~asks_new].mean(), 100 * right[asks_new].mean()])
    return scores
