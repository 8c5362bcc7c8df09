"""Fit and score methods on the same splits of one data set."""

import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from kljax.data.dataset import Dataset
from kljax.data.loading import Data, Roles, load_data, load_digits
from kljax.data.protocols import Split, Splitter, default_protocol, read_splits, write_splits
from kljax.features import Extractor
from kljax.learners.base import MetricLearner
from kljax.retrieval.scoring import APRule, check_ap_rule
from kljax.runtime.files import PathLike, check_writable
from kljax.runtime.progress import progress_bar
from kljax.workflows.extraction import Size, extractor_for, vectors_of
from kljax.workflows.matcher import Embedded, Matcher
from kljax.workflows.methods import RECOMMENDED, make_learner
from kljax.workflows.ranking import check_rerankable, relevance_of
from kljax.workflows.results import Results, method_results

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
    roles: Roles = None,
) -> Results:
    """Fit each method on each trial's training samples alone, and rank the trial's queries.

    `methods` are names as on the command line, or learners. `rerank` adds a re-ranked result after
    each plain one. `examples` keeps the first trial's rankings, which a report shows. `roles` is as
    for `load_data`, and the settings of the splits as for `make_splits`.
    """
    check_ap_rule(ap_rule)
    methods = [methods] if isinstance(methods, str | MetricLearner) else methods
    for learner in map(make_learner, methods):
        if rerank:
            check_rerankable(learner)
    check_writable(save_splits, [data])
    data = load_data(data, roles=roles, multiple_query=multiple_query)
    data = data if cameras else replace(data, cameras=None)
    extractor = extractor_for(data, features, size)
    splitter = Splitter(data)
    if splits is None:
        protocol = protocol or default_protocol(data)
        rounds = splitter.draw(protocol, trials, seed, probes)
    else:
        protocol, rounds = read_splits(splits, data)
        rounds = list(map(splitter.separated, rounds))
    data = replace(data, sightings=splitter.sightings)
    labels_only = replace(data, features=None)
    for split in rounds:
        if len(gallery := _gallery_rows(data, split)):
            relevance_of(labels_only[split.query], labels_only[gallery])
    if save_splits is not None:
        write_splits(save_splits, data, protocol, rounds)
    if len(rounds) > 1:
        data, rounds = _used_rows(data, rounds)
        data = replace(data, features=vectors_of(data, extractor))

    results = [method_results(method, extractor, rerank) for method in methods]
    with progress_bar("Trials", len(rounds) * len(methods)) as advance:
        for trial, split in enumerate(rounds):
            for (matcher, seconds), own in zip(
                _fit_all(methods, data[split.train], extractor), results, strict=True
            ):
                embedded = matcher.embed(data[split.query]), _gallery(matcher, data, split)
                for result in own:
                    result.add_trial(matcher.learner, *embedded, ap_rule, examples and trial == 0)
                    result.seconds.append(seconds)
                advance(1)
    seeded = splits is None and protocol != "official"
    outcome = Results(data.name, protocol, list(chain(*results)), seed if seeded else None)
    return replace(outcome, copies_left_out=splitter.left_out)


def demo(trials: int = 5, examples: bool = False) -> Results:
    """`benchmark` on scikit-learn's handwritten digits, with half of each class for training."""
    return benchmark(load_digits(), DEMO_METHODS, trials=trials, examples=examples)


def _used_rows(data: Dataset, rounds: list[Split]) -> tuple[Dataset, list[Split]]:
    """Drop the samples that no trial uses, so that they are never described."""
    used = np.unique(np.concatenate([rows for split in rounds for rows in vars(split).values()]))
    if len(used) == len(data):
        return data, rounds
    renumbered = [
        [np.searchsorted(used, rows) for rows in vars(split).values()] for split in rounds
    ]
    return data[used], [Split(*parts) for parts in renumbered]


def _fit_all(
    methods: Sequence[str | MetricLearner], train: Dataset, extractor: Extractor | None
) -> list[tuple[Matcher, float]]:
    """Each method's matcher and seconds. The training features are freed before any ranking."""
    train, fitted = replace(train, features=vectors_of(train, extractor)), []
    for learner in map(make_learner, methods):
        start = time.perf_counter()
        matcher = Matcher.fitted(learner, train, extractor)
        fitted.append((matcher, time.perf_counter() - start))
    return fitted


def _gallery_rows(data: Dataset, split: Split) -> np.ndarray:
    """Queries of classes that were not in training have only each other to find."""
    if len(split.gallery) or np.isin(data.labels[split.query], data.labels[split.train]).any():
        return split.gallery
    return split.query


def _gallery(matcher: Matcher, data: Dataset, split: Split) -> Embedded:
    if len(rows := _gallery_rows(data, split)):
        return matcher.embed(data[rows])
    return matcher.classes(replace(data, features=None)[split.train])
