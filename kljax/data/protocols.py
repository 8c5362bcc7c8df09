"""Which samples train, which are queries and which form the gallery, in each trial."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kljax.data.dataset import ROLES, Dataset
from kljax.errors import InputError
from kljax.labels import encode, places_within
from kljax.runtime.files import PathLike, write_text

PROTOCOLS = ("official", "disjoint", "closed-set")


@dataclass(frozen=True)
class Split:
    """Row indices. With an empty gallery, the queries are ranked against the class means."""

    train: np.ndarray
    query: np.ndarray
    gallery: np.ndarray


def default_protocol(data: Dataset) -> str:
    return data.protocol if data.split is None else "official"


def make_splits(
    data: Dataset,
    protocol: str | None = None,
    trials: int = 10,
    seed: int = 0,
    probes: int | None = None,
) -> list[Split]:
    """The trials of a protocol. `official` has one.

    `probes` is how many samples of each class `closed-set` holds out, instead of half.
    """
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
        for role in ROLES:
            data.part(role)
        return [Split(*(np.flatnonzero(data.split == role) for role in ROLES))]

    # Data with a split keeps its test part, and any distractors there, out of other protocols.
    rows = np.arange(len(data)) if data.split is None else np.flatnonzero(data.split == "train")
    classes = encode(data.labels[rows])
    cameras = None if data.cameras is None else encode(data.cameras[rows])
    # Samples of one set, such as a track, are near copies and must not straddle a split.
    sets = (
        np.arange(len(rows))
        if data.sets is None
        else encode(classes * len(data) + encode(data.sets[rows]))
    )
    firsts = np.unique(sets, return_index=True)[1]
    splits = []
    for trial in range(trials):
        rng = np.random.default_rng([seed, trial])
        if protocol == "disjoint":
            parts = _disjoint(classes[firsts], None if cameras is None else cameras[firsts], rng)
        else:
            parts = _closed_set(classes[firsts], probes, rng)
        splits.append(Split(*(rows[part[sets]] for part in parts)))
    return splits


def _disjoint(
    classes: np.ndarray, cameras: np.ndarray | None, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    count = classes.max(initial=0) + 1
    if count < 4:
        raise InputError(
            f"The disjoint protocol needs at least 4 identities, and there are {count}."
        )
    train = (rng.permutation(count) < count // 2)[classes]
    turns = rng.random(len(classes))
    if cameras is not None and cameras.max() == 1:
        turns += cameras
    gallery = ~train & (places_within(classes, turns) == 0)
    return train, ~train & ~gallery, gallery


def _closed_set(
    classes: np.ndarray, probes: int | None, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    counts = np.bincount(classes)
    kept = (counts + 1) // 2 if probes is None else np.maximum(counts - probes, 1)
    if kept.max(initial=0) < 2:
        raise InputError(
            "The closed-set protocol would leave every class a single training sample. "
            "Use --protocol disjoint, which tests on other identities."
        )
    train = places_within(classes, rng.random(len(classes))) < kept[classes]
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
    if not trials:
        raise InputError(f"{path} holds no trials.")
    return str(saved.get("protocol") or "custom"), [
        Split(*(part.astype(int) for part in trial)) for trial in trials
    ]


def _ids_digest(data: Dataset) -> str:
    return hashlib.sha256("\n".join(map(str, data.labels)).encode(errors="replace")).hexdigest()[
        :16
    ]
