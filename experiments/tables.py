"""The default learner on small tables, beside scikit-learn's usual classifiers."""

import numpy as np
from sklearn import datasets
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kljax
from experiments.study import SEED, Study
from experiments.timing import timed

TABLES = {
    "Wine": datasets.load_wine,
    "Breast cancer": datasets.load_breast_cancer,
    "Iris": datasets.load_iris,
    "Digits": datasets.load_digits,
}
PEERS = {
    "LDA": LinearDiscriminantAnalysis(),
    "Scaled logistic regression": make_pipeline(
        StandardScaler(), LogisticRegression(max_iter=1000)
    ),
    "Scaled nearest neighbours": make_pipeline(StandardScaler(), KNeighborsClassifier()),
}
HEADING = [
    "Accuracy, %",
    "`KLDiscriminant`",
    "In random units",
    *PEERS,
    "Cost of the automatic settings",
]


def run(study: Study) -> None:
    folds = RepeatedStratifiedKFold(
        n_splits=5, n_repeats=1 if study.quick else 4, random_state=SEED
    )
    rows = []
    for name, load in TABLES.items():
        X, y = (part[:: 5 if study.quick else 1] for part in load(return_X_y=True))
        units = 10 ** np.random.default_rng(SEED).uniform(-3, 3, X.shape[1])
        ours = kljax.KLDiscriminant()
        runs = [(ours, X), (ours, X * units), *((peer, X) for peer in PEERS.values())]
        scores = [cross_val_score(model, table, y, cv=folds).mean() for model, table in runs]
        cost = _cost_in_fits(X, y, study.trials(20))
        rows.append([name, *(f"{100 * score:.1f}" for score in scores), f"{cost:.1f} fits"])
    study.save("tables", [HEADING, *rows])


def _cost_in_fits(X: np.ndarray, y: np.ndarray, repeats: int) -> float:
    """A whole automatic fit's time, over that of one which is given the same settings."""
    chosen = kljax.load_matcher(kljax.KLDiscriminant().fit(X, y)).model.chosen
    automatic, given = (
        timed(lambda model=model: model.fit(X, y), repeats).warm
        for model in (kljax.KLDiscriminant(), kljax.KLDiscriminant(**chosen))
    )
    return automatic / given
