"""A user's own data: fit a matcher, add classes to it, and classify, search and score with it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from kljax.data.dataset import Dataset
from kljax.data.loading import Data, load_data, load_queries
from kljax.errors import InputError
from kljax.learners.base import MetricLearner
from kljax.learners.euclidean import Euclidean
from kljax.retrieval.scoring import APRule, check_ap_rule, distance_blocks
from kljax.retrieval.search import check_count, search, smallest
from kljax.runtime.files import PathLike, check_writable
from kljax.workflows.calibration import calibrated, check_calibration
from kljax.workflows.extraction import Size, extractor_for, vectors_of
from kljax.workflows.matcher import Embedded, Matcher
from kljax.workflows.methods import RECOMMENDED, make_learner
from kljax.workflows.model_file import load_matcher, save
from kljax.workflows.ranking import Matches, check_rerankable, relevance_of
from kljax.workflows.results import Results, method_results

Model = Matcher | MetricLearner | PathLike
Queries = Data | Sequence[Data]


@dataclass(frozen=True)
class Classification:
    """For each query: its nearest class, the distance, and whether that is near enough."""

    names: np.ndarray
    ids: np.ndarray
    distances: np.ndarray
    known: np.ndarray


def fit(
    data: Data,
    output: PathLike | None = None,
    method: str | MetricLearner = RECOMMENDED,
    features: str | None = None,
    *,
    size: Size | None = None,
    false_accept: float | None = None,
    cameras: bool = True,
) -> Matcher:
    """Learn a matcher from labelled data, or from its `train` part, and save it at `output`.

    `false_accept` also sets a threshold, so that `classify` takes about this share of unknown
    queries for known ones.
    """
    learner = make_learner(method)
    if output is not None:
        check_writable(output)
    data = load_data(data).part("train")
    data = replace(data, ids=data.labels, cameras=data.cameras if cameras else None)
    if false_accept is not None:
        check_calibration(data, false_accept)
    extractor = extractor_for(data, features, size)
    data = replace(data, features=vectors_of(data, extractor))
    matcher = Matcher.fitted(learner, data, extractor)
    if false_accept is not None:
        matcher = calibrated(matcher, data, false_accept)
    if output is not None:
        save(matcher, output)
    return matcher


def enrol(
    model: Model, data: Queries, output: PathLike | None = None, *, label: str | None = None
) -> Matcher:
    """Add the classes of `data`, or all of it as the class `label`. The metric stays."""
    matcher = load_matcher(model)
    new = load_queries(data, matcher.learner.n_features_in_)
    matcher = matcher.with_classes(
        new if label is None else replace(new, ids=np.full(len(new), label))
    )
    if output is not None:
        save(matcher, output)
    return matcher


def classify(model: Model, queries: Queries, *, together: bool = False) -> Classification:
    """Each query's nearest class. `together` takes all the queries as one set, such as a track."""
    matcher = load_matcher(model)
    matches = _nearest(matcher, _embedded_queries(matcher, queries, together), matcher.classes(), 1)
    distances, nearest = matches.distances[:, 0], matches.indices[:, 0]
    known = distances < matcher.thresholds[nearest]
    return Classification(matches.queries.names, matches.gallery.labels[nearest], distances, known)


def search_gallery(
    model: Model, queries: Queries, gallery: Data, k: int = 10, *, together: bool = False
) -> Matches:
    """Each query's `k` nearest entries of a gallery. Neither needs ids."""
    check_count("k", k)
    matcher = load_matcher(model)
    entries = load_data(gallery, width=matcher.learner.n_features_in_).part("gallery")
    return _nearest(
        matcher, _embedded_queries(matcher, queries, together), matcher.embed(entries), k
    )


def evaluate_model(
    query: Data,
    gallery: Data,
    model: Model | None = None,
    *,
    features: str | None = None,
    cameras: bool = True,
    rerank: bool = False,
    ap_rule: APRule = "non-interpolated",
) -> Results:
    """Score labelled queries against a labelled gallery, by a model or by Euclidean distance.

    A query that is also in the gallery is left out of its own ranking.
    """
    check_ap_rule(ap_rule)
    queries, entries = load_data(query).part("query"), load_data(gallery).part("gallery")
    if not cameras:
        queries, entries = replace(queries, cameras=None), replace(entries, cameras=None)
    if (queries.cameras is None) != (entries.cameras is None):
        raise InputError(
            "Only one of the queries and the gallery has cameras. Add them, or pass --no-cameras."
        )
    if queries.cameras is None:
        queries, entries = _without_self_matches(queries, entries, _same_source(query, gallery))
    relevance_of(queries, entries)
    if model is not None and features is not None:
        raise InputError("A model brings its own features, so --features does not apply.")
    matcher = _unlearned(entries, features) if model is None else load_matcher(model)
    if rerank:
        check_rerankable(matcher.learner)
    embedded = matcher.embed(queries), matcher.embed(entries)
    results = method_results(matcher.learner, matcher.extractor, rerank)
    for result in results:
        result.add_trial(matcher.learner, *embedded, ap_rule, examples=True)
    return Results(queries.name, "given", results)


def _same_source(first: Data, second: Data) -> bool:
    if isinstance(first, Dataset) or isinstance(second, Dataset):
        return first is second
    return Path(first).samefile(second)


def _without_self_matches(queries: Dataset, gallery: Dataset, same_source: bool) -> list[Dataset]:
    """Give each sample a camera of its own, so that a query in the gallery cannot find itself."""
    if queries.paths is not None and gallery.paths is not None:
        cameras = [
            np.array([str(path.resolve()) for path in part.files]) for part in (queries, gallery)
        ]
    elif same_source and queries.split is None:
        cameras = [np.arange(len(queries))] * 2
    else:
        return [queries, gallery]
    return [
        replace(part, cameras=own) for part, own in zip((queries, gallery), cameras, strict=True)
    ]


def _unlearned(data: Dataset, features: str | None) -> Matcher:
    extractor = extractor_for(data, features, None)
    like = vectors_of(data[:1], extractor)
    return Matcher(
        Euclidean().fit(np.repeat(like, 2, axis=0), [0, 1]), extractor, columns=data.columns
    )


def _embedded_queries(matcher: Matcher, queries: Queries, together: bool) -> Embedded:
    data = load_queries(queries, matcher.learner.n_features_in_)
    if together:
        data = replace(
            data, ids=None, sets=np.full(len(data), f"{data.names[0]} and {len(data) - 1} more")
        )
    return matcher.embed(data)


def _nearest(matcher: Matcher, queries: Embedded, gallery: Embedded, k: int) -> Matches:
    if hasattr(matcher.learner, "transform"):
        return Matches(queries.data, gallery.data, *search(queries.rows, gallery.rows, k))
    blocks = distance_blocks(
        matcher.learner.distances_to(gallery.rows), queries.rows, len(gallery.rows)
    )
    parts = zip(*(smallest(block, k) for block in blocks), strict=True)
    return Matches(queries.data, gallery.data, *map(np.concatenate, parts))
