"""The default recipe on things other than people, beside the usual ways to use DINOv2."""

from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kljax
from experiments.study import Study, for_disjoint_trials, percent
from kljax.features.token_stripes import LAYERS_TAKEN

HEADING = ["Rank 1", "Default", "`fused`", "Class token, cosine", "Class token, logistic probe"]


def run(study: Study) -> None:
    rows, results = [], {}
    for name, data in study.data_sets("Grocery Store", "Omniglot").items():
        part, settings = (
            for_disjoint_trials(data),
            {"protocol": "disjoint", "trials": study.trials(5)},
        )
        results[name] = [
            *study.benchmark(part, "kl-discriminant", None, **settings),
            *study.benchmark(part, "kl-discriminant", "fused", **settings),
            *study.benchmark(_class_tokens(part), "euclidean", None, **settings),
        ]
        rows.append([f"{name}, disjoint", *map(percent, results[name]), ""])
        if data.split is not None:
            rows.append([f"{name}, its own split", *(f"{100 * s:.1f}" for s in _own_split(data))])
    study.save("objects", [HEADING, *rows], results=results)


def _own_split(data: kljax.Dataset) -> list[float]:
    """The share of test images that each way names rightly. The cosine takes the nearest image."""
    test, tokens = data.part("query"), _class_tokens(data)
    models = (kljax.fit(data, features=features) for features in (None, "fused"))
    scores = [np.mean(kljax.classify(model, test).ids == test.ids) for model in models]
    train, test = tokens.part("train"), tokens.part("query")
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    for peer in (KNeighborsClassifier(1, metric="cosine"), probe):
        scores.append(peer.fit(train.features, train.ids).score(test.features, test.ids))
    return scores


def _class_tokens(data: kljax.Dataset) -> kljax.Dataset:
    """The last block's, at unit length, so that Euclidean distance ranks as the cosine does."""
    described = kljax.extract(data)
    extractor = kljax.features.Extractor.from_description(described.extracted_as)
    # Each region holds half of each class token, as the last of DINOv2's blocks.
    ends = np.cumsum(extractor.blocks).reshape(2, -1)[:, LAYERS_TAKEN]
    halves = [described.features[:, end - extractor.weights.width // 2 : end] for end in ends]
    tokens = np.hstack(halves, dtype=np.float32)
    return replace(data, name=f"{data.name}, as tokens", features=tokens)
