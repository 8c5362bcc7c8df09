"""The default recipe on things other than people, beside the usual ways to use DINOv2."""

from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kljax
from experiments.study import Study, for_disjoint_trials, percent

HEADING = ["Rank 1", "Default", "`fused`", "Class token, cosine", "Class token, logistic probe"]


def run(study: Study) -> None:
    rows, results = [], {}
    for name, data in study.data_sets("Grocery Store", "Omniglot").items():
        tasks = {f"{name}, disjoint": (for_disjoint_trials(data), "disjoint")}
        if data.split is not None:
            tasks[f"{name}, its own split"] = data, "official"
        for title, (part, protocol) in tasks.items():
            settings = {"protocol": protocol, "trials": study.trials(5)}
            tokens = _class_tokens(part)
            results[title] = [
                *study.benchmark(part, "kl-discriminant", None, **settings),
                *study.benchmark(part, "kl-discriminant", "fused", **settings),
                *study.benchmark(tokens, "euclidean", None, **settings),
            ]
            probe = _probe(tokens) if protocol == "official" else ""
            rows.append([title, *map(percent, results[title]), probe])
    study.save("objects", [HEADING, *rows], results=results)


def _class_tokens(data: kljax.Dataset) -> kljax.Dataset:
    """The last block's, at unit length, so that Euclidean distance ranks as the cosine does."""
    described = kljax.extract(data)
    extractor = kljax.features.Extractor.from_description(described.extracted_as)
    end = sum(extractor.blocks[: len(kljax.features.Extractor("dinov2").blocks)])
    tokens = described.features[:, end - extractor.weights.width : end].astype(np.float32)
    return replace(data, name=f"{data.name}, as tokens", features=tokens)


def _probe(data: kljax.Dataset) -> str:
    train, test = data.part("train"), data.part("query")
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    return f"{100 * probe.fit(train.features, train.ids).score(test.features, test.ids):.1f}"
