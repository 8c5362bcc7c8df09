"""Which samples train, which are queries and which form the gallery, in each trial."""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from kljax.data.copies import appearance, sightings_of
from kljax.data.dataset import ROLES, Dataset
from kljax.errors import InputError
from kljax.labels import encode, places_within
from kljax.runtime.files import PathLike, write_text
from kljax.sightings import classes_sharing, fingerprints, first_rows

PROTOCOLS = ("official", "disjoint", "closed-set")


@dataclass(frozen=True)
class Split:
    """Row indices. With an empty gallery, the queries are ranked against the class means, or
    against each other if none of their classes is in training."""

    train: np.ndarray
    query: np.ndarray
    gallery: np.ndarray


def default_protocol(data: Dataset) -> str:
    if data.split is None or not len(data.rows_for("query")):
        return data.protocol
    return "official" if len(data.rows_for("train")) else "disjoint"


def make_splits(
    data: Dataset,
    protocol: str | None = None,
    trials: int = 10,
    seed: int = 0,
    probes: int | None = None,
) -> list[Split]:
    """Divide labelled data into training samples, queries and a gallery, once for each trial.

    A set, such as a track, is never divided, and neither are copies or near copies of one sample.

    Args:
        data: labelled samples.
        protocol: "official" is the data's own split, and has one trial. "disjoint" trains on half
            of the classes and tests on the others. "closed-set" trains on half of each class. By
            default, the one that suits the data.
        trials: how many random splits to draw.
        seed: seeds the splits.
        probes: for "closed-set", how many queries to take from each class, in place of half. A set
            or a group of copies counts as one.

    Returns:
        For each trial, the row indices `train`, `query` and `gallery`. An empty gallery means that
        the queries are ranked against the class means, or against each other if none of their
        classes is in training.

    Example:
        >>> import kljax
        >>> splits = kljax.make_splits(kljax.load_digits(), trials=2, probes=5)
        >>> [len(split.query) for split in splits]
        [50, 50]
    """
    return Splitter(data).draw(protocol, trials, seed, probes)


class Splitter:
    """Draws trials, or checks given ones, so that nothing of a test sample is in training."""

    def __init__(self, data: Dataset) -> None:
        self.data, self.classes = data, encode(data.labels)
        self.left_out = 0  # The most training samples that `separated` took from one trial.

    @cached_property
    def sightings(self) -> np.ndarray:
        return sightings_of(self.data, self._appearance)

    @cached_property
    def _appearance(self) -> np.ndarray:
        return appearance(self.data)

    @cached_property
    def _exact_copies(self) -> np.ndarray:
        """Equal for samples that are exactly alike, unless that is common enough to be chance."""
        prints = fingerprints(self._appearance, self._appearance.dtype)
        return np.where(classes_sharing(prints, self.classes) > 2, np.arange(len(prints)), prints)

    def separated(self, split: Split) -> Split:
        """Without the training samples that share a sighting with a test sample, or that are a
        test identity's sample under another id."""
        test = np.append(split.query, split.gallery)
        leaks = np.isin(self.sightings[split.train], self.sightings[test])
        if len(unseen := test[~np.isin(self.classes[test], self.classes[split.train])]):
            leaks |= np.isin(self._exact_copies[split.train], self._exact_copies[unseen])
        if leaks.all():
            raise InputError(
                f"Every training sample of {self.data.name} is a copy of a test sample, or is in "
                "the same set as one. Split it so that each set lies on one side."
            )
        self.left_out = max(self.left_out, int(leaks.sum()))
        return replace(split, train=split.train[~leaks])

    def draw(self, protocol: str | None, trials: int, seed: int, probes: int | None) -> list[Split]:
        data = self.data
        protocol = protocol or default_protocol(data)
        if protocol not in PROTOCOLS:
            raise InputError(f"Unknown protocol {protocol!r}. Choose from {', '.join(PROTOCOLS)}.")
        if trials < 1 or seed < 0 or (probes is not None and probes < 1):
            raise InputError("`trials` and `probes` must be at least 1, and `seed` at least 0.")
        if probes is not None and protocol != "closed-set":
            raise InputError(f"`probes` belongs to the closed-set protocol, not to {protocol}.")
        if protocol == "official":
            if data.split is None:
                raise InputError(f"{data.name} has no official split. Use disjoint or closed-set.")
            for role in ("train", "query"):
                data.part(role)
            return [self.separated(Split(*map(data.rows_for, ROLES)))]
        rngs = (np.random.default_rng([seed, trial]) for trial in range(trials))
        return [self.separated(self._random(protocol, probes, rng)) for rng in rngs]

    def _random(self, protocol: str, probes: int | None, rng: np.random.Generator) -> Split:
        data, (train, query, gallery) = self.data, map(self.data.rows_for, ROLES)
        if protocol == "disjoint" and not len(train) and len(query) and len(gallery):
            return _half_of_the_queried(self.classes, query, gallery, rng)
        # Data with a split keeps its test part, and any distractors there, out of other protocols.
        rows = train if len(train) else np.arange(len(data))
        groups = encode(self.sightings[rows])
        firsts = rows[first_rows(groups)]
        classes = encode(self.classes[firsts])

        def priorities() -> np.ndarray:
            """One draw for each row, so that a copy in one class does not reshuffle the others."""
            return rng.random(len(rows))[first_rows(groups)]

        if protocol == "disjoint":
            trains = _training_half(classes.max(initial=0) + 1, rng)[classes]
            cameras = None if data.cameras is None else encode(data.cameras[firsts])
            parts = _disjoint(classes, trains, cameras, priorities())
        else:
            parts = _closed_set(classes, probes, priorities())
        if not parts[1].any():
            raise InputError(
                f"No class of {data.name} has a sample left to query with. Copies, near copies "
                "and sets count as one sample."
            )
        return Split(*(rows[part[groups]] for part in parts))


def _training_half(count: int, rng: np.random.Generator) -> np.ndarray:
    if count < 4:
        raise InputError(
            f"The disjoint protocol needs at least 4 identities, and there are {count}."
        )
    return rng.permutation(count) < count // 2


def _half_of_the_queried(
    classes: np.ndarray, query: np.ndarray, gallery: np.ndarray, rng: np.random.Generator
) -> Split:
    """For queries and a gallery with nothing to train on. Distractors stay in the gallery."""
    queried = np.unique(classes[query])
    trains = np.isin(classes, queried[_training_half(len(queried), rng)])
    both = np.union1d(query, gallery)
    return Split(both[trains[both]], query[~trains[query]], gallery[~trains[gallery]])


def _disjoint(
    classes: np.ndarray, train: np.ndarray, cameras: np.ndarray | None, priorities: np.ndarray
) -> tuple[np.ndarray, ...]:
    if cameras is not None and cameras.max() == 1:
        priorities += cameras
    gallery = ~train & (places_within(classes, priorities) == 0)
    return train, ~train & ~gallery, gallery


def _closed_set(
    classes: np.ndarray, probes: int | None, priorities: np.ndarray
) -> tuple[np.ndarray, ...]:
    counts = np.bincount(classes)
    kept = (counts + 1) // 2 if probes is None else np.maximum(counts - probes, 1)
    if kept.max(initial=0) < 2:
        raise InputError(
            "The closed-set protocol would leave every class a single training sample "
            "(copies, near copies and sets count as one). "
            "It needs three samples of some class. With two of each of four or more classes, use "
            "--protocol disjoint, which tests on other identities."
        )
    train = places_within(classes, priorities) < kept[classes]
    return train, ~train, np.zeros_like(train)


def write_splits(path: PathLike, data: Dataset, protocol: str, splits: list[Split]) -> None:
    trials = [{role: getattr(split, role).tolist() for role in ROLES} for split in splits]
    write_text(path, json.dumps({"protocol": protocol, "ids": _ids_digest(data), "trials": trials}))


def read_splits(path: PathLike, data: Dataset) -> tuple[str, list[Split]]:
    """The protocol's name and the trials in a file, checked against the data."""
    try:
        saved = json.loads(Path(path).read_text(encoding="utf-8-sig"))
        trials = [[np.array(trial.get(role, [])) for role in ROLES] for trial in saved["trials"]]
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is not a file of splits, as --save-splits writes them.") from None
    if saved.get("ids", _ids_digest(data)) != _ids_digest(data):
        raise InputError(f"{path} was written for other data than {data.name}.")
    for number, (train, query, gallery) in enumerate(trials, 1):
        if (
            not train.size
            or not query.size
            or any(
                part.size
                and (
                    part.ndim != 1
                    or part.dtype.kind != "i"
                    or not 0 <= part.min() <= part.max() < len(data)
                )
                for part in (train, query, gallery)
            )
        ):
            raise InputError(
                f"{path}, trial {number}: train and query must list rows from 0 to {len(data) - 1}."
            )
        if len(np.unique(rows := np.concatenate([train, query, gallery]))) < len(rows):
            raise InputError(f"{path}, trial {number}: a row is listed twice.")
        tested = data.labels[np.append(query, gallery).astype(int)]
        shared = np.intersect1d(data.labels[train], tested)
        if saved.get("protocol") == "disjoint" and len(shared):
            raise InputError(
                f"{path} says that it is disjoint, but trial {number} both trains and tests on the "
                f"identity {shared[0]}. Mend the trial, or take `protocol` out of the file."
            )
    if not trials:
        raise InputError(f"{path} holds no trials.")
    return str(saved.get("protocol") or "custom"), [
        Split(*(part.astype(int) for part in trial)) for trial in trials
    ]


def _ids_digest(data: Dataset) -> str:
    return hashlib.sha256("\n".join(map(str, data.labels)).encode(errors="replace")).hexdigest()[
        :16
    ]
