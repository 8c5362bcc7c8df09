"""A user's own data: fit a matcher, add classes to it, and classify and search with it."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np

from kljax.data.dataset import Dataset
from kljax.data.loading import Data, Roles, load_data, read, read_together
from kljax.labels import encode
from kljax.learners.base import MetricLearner
from kljax.retrieval.scoring import distance_blocks
from kljax.retrieval.search import check_count, search, smallest
from kljax.runtime.files import PathLike, check_writable, editing, is_same_file
from kljax.sightings import classes_sharing, fingerprints
from kljax.workflows.calibration import calibrated, check_calibration
from kljax.workflows.extraction import Size, extractor_for, vectors_of
from kljax.workflows.matcher import Embedded, Matcher
from kljax.workflows.methods import RECOMMENDED, make_learner
from kljax.workflows.model_file import load_matcher, save
from kljax.workflows.ranking import Matches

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
    roles: Roles = None,
) -> Matcher:
    """Learn a matcher from labelled data, or from its `train` part, and save it at `output`.

    `false_accept` also sets a threshold, so that `classify` takes about this share of unknown
    queries for known ones. `roles` is as for `load_data`.
    """
    learner = make_learner(method)
    check_writable(output, [data])
    data = load_data(data, roles=roles)
    check_writable(output, _files_of(data))
    data = data.part("train")
    data = replace(data, ids=data.labels, cameras=data.cameras if cameras else None)
    if false_accept is not None:
        check_calibration(data, false_accept)
    extractor = extractor_for(data, features, size)
    data = replace(data, features=(vectors := vectors_of(data, extractor)))
    matcher = Matcher.fitted(learner, data, extractor)
    prints = fingerprints(vectors)
    matcher.training = np.unique(prints[classes_sharing(prints, encode(data.labels)) == 1])
    if false_accept is not None:
        matcher = calibrated(matcher, data, false_accept)
    if output is not None:
        save(matcher, output)
    return matcher


def enrol(
    model: Model,
    data: Queries,
    output: PathLike | None = None,
    *,
    label: str | None = None,
    roles: Roles = None,
) -> Matcher:
    """Add the classes of `data`, or all of it as the class `label`. The metric stays.

    `output` may be the model's own file. Enrolments into one file then take turns.
    """
    check_writable(output, data if isinstance(data, list | tuple) else [data])
    with editing(output) if output is not None and is_same_file(output, model) else nullcontext():
        matcher = load_matcher(model)
        new = read_together(data, matcher.expecting(roles, needs_ids=label is None), "enrol")
        check_writable(output, _files_of(new))
        if label is not None:
            new = replace(new, ids=np.full(len(new), label))
        matcher = matcher.with_classes(new)
        if output is not None:
            save(matcher, output)
    return matcher


def classify(
    model: Model, queries: Queries, *, together: bool = False, roles: Roles = None
) -> Classification:
    """Each query's nearest class. `together` takes all the queries as one set, such as a track."""
    matcher = load_matcher(model)
    embedded = _embedded_queries(matcher, queries, together, roles)
    matches = _nearest(matcher, embedded, matcher.classes(), 1)
    distances, nearest = matches.distances[:, 0], matches.indices[:, 0]
    known = distances < matcher.thresholds[nearest]
    return Classification(matches.queries.names, matches.gallery.labels[nearest], distances, known)


def search_gallery(
    model: Model,
    queries: Queries,
    gallery: Data,
    k: int = 10,
    *,
    together: bool = False,
    roles: Roles = None,
) -> Matches:
    """Each query's `k` nearest entries of a gallery. Neither needs ids."""
    check_count("k", k)
    matcher = load_matcher(model)
    entries = read(gallery, matcher.expecting(roles)).part("gallery")
    embedded = _embedded_queries(matcher, queries, together, roles)
    return _nearest(matcher, embedded, matcher.embed(entries), k)


def _files_of(data: Dataset) -> Sequence:
    return () if data.paths is None else list(data.paths)


def _embedded_queries(matcher: Matcher, queries: Queries, together: bool, roles: Roles) -> Embedded:
    data = read_together(queries, matcher.expecting(roles))
    if together:
        name = f"{data.names[0]} and {len(data) - 1} more"
        data = replace(data, ids=None, cameras=None, sets=np.full(len(data), name))
    return matcher.embed(data)


def _nearest(matcher: Matcher, queries: Embedded, gallery: Embedded, k: int) -> Matches:
    if hasattr(matcher.learner, "transform"):
        return Matches(queries.data, gallery.data, *search(queries.rows, gallery.rows, k))
    blocks = distance_blocks(
        matcher.learner.distances_to(gallery.rows), queries.rows, len(gallery.rows)
    )
    parts = zip(*(smallest(block, k) for block in blocks), strict=True)
    return Matches(queries.data, gallery.data, *map(np.concatenate, parts))
