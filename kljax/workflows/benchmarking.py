"""Fit and score methods on the same splits of one data set."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kljax.data.dataset import Dataset
from kljax.data.loading import Data, load_data, load_digits
from kljax.data.protocols import Split, default_protocol, make_splits, read_splits, write_splits
from kljax.learners.base import MetricLearner
from kljax.retrieval.scoring import APRule, check_ap_rule
from kljax.runtime.files import PathLike
from kljax.runtime.progress import progress_bar
from kljax.workflows.extraction import Size, extractor_for, vectors_of
from kljax.workflows.matcher import Matcher
from kljax.workflows.methods import RECOMMENDED, chosen_settings, make_learner, method_name
from kljax.workflows.ranking import check_rerankable, rank, relevance_of
from kljax.workflows.results import MethodResult, Results

DEMO_METHODS = (RECOMMENDED, "kl", "balanced-kissme", "euclidean")


def benchmark(
    data: Data,
    methods: Sequence[str | MetricLearner] = (RECOMMENDED,),
    features: str | None = None,
    *,
    size: Size | None = None,
    protocol: str | None = None,
    trials: int = 10,
    seed: int = 0,
    probes: int | None = None,
    splits: PathLike | None = None,
    save_splits: PathLike | None = None,
    cameras: bool = True,
    multiple_query: bool = False,
    rerank: bool = False,
    ap_rule: APRule = "non-interpolated",
    examples: bool = False,
) -> Results:
    """Fit each method on each trial's training samples alone, and rank the trial's queries.

    `methods` are names as on the command line, or learners. `rerank` adds a re-ranked result after
    each plain one. `examples` keeps the first trial's rankings, which a report shows.
    """
    check_ap_rule(ap_rule)
    methods = [methods] if isinstance(methods, str | MetricLearner) else methods
    for learner in [make_learner(method) for method in methods] * rerank:
        check_rerankable(learner)
    data = load_data(data, multiple_query=multiple_query)
    data = data if cameras else replace(data, cameras=None)
    extractor = extractor_for(data, features, size)
    if splits is None:
        protocol = protocol or default_protocol(data)
        rounds = make_splits(data, protocol, trials, seed, probes)
    else:
        protocol, rounds = read_splits(splits, data)
    for split in rounds:
        if len(split.gallery):
            labelled = replace(data, features=None)
            relevance_of(labelled[split.query], labelled[split.gallery])
    if save_splits is not None:
        write_splits(save_splits, data, protocol, rounds)
    if len(rounds) > 1:
        data, rounds = _used_rows(data, rounds)
        data = replace(data, features=vectors_of(data, extractor))

    described = extractor.features if extractor else "given"
    results = [
        [
            MethodResult(method_name(method), described, reranked)
            for reranked in (False, True)[: 1 + rerank]
        ]
        for method in methods
    ]
    sizes = []
    with progress_bar("Trials", len(rounds) * len(methods)) as advance:
        for trial, split in enumerate(rounds):
            train = data[split.train]
            train = replace(train, features=vectors_of(train, extractor))
            fitted = []
            for method in methods:
                start = time.perf_counter()
                fitted.append(
                    (
                        Matcher.fitted(make_learner(method), train, extractor),
                        time.perf_counter() - start,
                    )
                )
            del train
            for (matcher, seconds), own in zip(fitted, results, strict=True):
                queries = matcher.embed(data[split.query])
                gallery = (
                    matcher.embed(data[split.gallery])
                    if len(split.gallery)
                    else matcher.classes(replace(data, features=None)[split.train])
                )
                sizes.append(len(gallery.rows))
                for result in own:
                    shown = examples and trial == 0
                    result.rankings.append(
                        rank(matcher.learner, queries, gallery, result.reranked, ap_rule, shown)
                    )
                    result.seconds.append(seconds)
                    result.chosen.append(chosen_settings(matcher.learner))
                advance(1)
    flat = [result for own in results for result in own]
    return Results(
        data.name,
        protocol,
        sizes[0],
        flat,
        seed if splits is None and protocol != "official" else None,
    )


def demo(trials: int = 5, examples: bool = False) -> Results:
    """`benchmark` on scikit-learn's handwritten digits, with half of each class for training."""
    return benchmark(load_digits(), DEMO_METHODS, trials=trials, examples=examples)


def _used_rows(data: Dataset, rounds: list[Split]) -> tuple[Dataset, list[Split]]:
    """Drop the samples that no trial uses, so that they are never described."""
    used = np.unique(np.concatenate([rows for split in rounds for rows in vars(split).values()]))
    if len(used) == len(data):
        return data, rounds
    return data[used], [
        Split(*(np.searchsorted(used, rows) for rows in vars(split).values())) for split in rounds
    ]
