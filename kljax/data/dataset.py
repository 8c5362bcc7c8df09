"""Samples and what is known about them."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from kljax.errors import InputError
from kljax.labels import encode

# What each kind of work takes from a split: the first of these parts that the data has.
PARTS_FOR = {
    "train": ("train",),
    "query": ("query", "test", "val"),
    "gallery": ("gallery", "test"),
}
ROLES = tuple(PARTS_FOR)
JUNK = -1  # The id of boxes that re-identification sets leave out of every ranking.


@dataclass(frozen=True)
class Dataset:
    """Image files, decoded images or feature vectors, with a row in each array for each sample."""

    name: str
    names: np.ndarray  # What each sample is called in results.
    ids: np.ndarray | None = None
    cameras: np.ndarray | None = None
    split: np.ndarray | None = None  # train, query, gallery, test or val.
    sets: np.ndarray | None = None  # Queries or gallery items with one value are matched as one.
    paths: np.ndarray | None = None
    images: np.ndarray | None = None  # uint8 RGB, for a set that has no files.
    features: np.ndarray | None = None
    columns: tuple[str, ...] | None = None  # The features' names, from a table that has them.
    extracted_as: dict[str, Any] | None = None  # The description of the features' `Extractor`.
    protocol: str = "closed-set"  # The default, when there is no split.
    origin: str = ""  # Which columns or folders gave what, and which were left out.
    sightings: np.ndarray | None = None  # Once known: equal for a set's samples and for copies.
    feature_function: Callable | None = None  # The user's, if one made the features. Never saved.

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, rows: np.ndarray | slice) -> "Dataset":
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        chosen: dict[str, Any] = {
            name: value[rows] for name, value in values.items() if isinstance(value, np.ndarray)
        }
        return replace(self, **chosen)

    @property
    def labels(self) -> np.ndarray:
        """The ids, for work that cannot do without them."""
        if self.ids is None:
            raise InputError(
                f"{self.name} has no ids. Put the images in one subfolder for each class, "
                "or give a table with an `id` column, or name another with --id-column."
                + f" It was read as: {self.origin}."
                * bool(self.origin)
            )
        return self.ids

    @property
    def files(self) -> np.ndarray:
        """The image files, for work that cannot do without them."""
        if self.paths is None:
            raise InputError(f"{self.name} has no image files.")
        return self.paths

    def rows_for(self, role: str) -> np.ndarray:
        """The indices of the split's samples that serve as "train", "query" or "gallery"."""
        parts = [part for part in PARTS_FOR.get(role, (role,)) if np.any(self.split == part)]
        if role == "gallery" and parts == ["test"] and not np.any(self.split == "query"):
            parts = []  # The test part is then the queries.
        return np.flatnonzero(self.split == parts[0]) if parts else np.empty(0, np.intp)

    def part(self, role: str) -> "Dataset":
        """The samples with this role, or all of them if the data has no split.

        Where a split has no gallery, its training samples are what there is to search.
        """
        if self.split is None:
            return self
        rows = self.rows_for(role)
        if role == "gallery" and not len(rows):
            rows = self.rows_for("train")
        if not len(rows):
            raise InputError(f"{self.name} has a `split`, but no row of it is {role!r}.")
        return self[rows]

    def set_codes(self) -> np.ndarray:
        """Equal for the samples of one set.

        A track's number often starts again for each person and each camera, so both count.
        """
        if self.sets is None:
            return np.arange(len(self))
        codes = encode(self.sets)
        for labels in (self.ids, self.cameras):
            codes = codes if labels is None else encode(codes * len(self) + encode(labels))
        return codes

    def set_names(self) -> np.ndarray:
        """What each sample's set is called in results. No two sets of several share a name."""
        if self.sets is None:
            return np.arange(len(self)).astype(str)
        names, count = self.sets.astype(str), self.set_codes().max() + 1
        for labels, word in ((self.cameras, " in camera "), (self.ids, " of ")):
            longer = names if labels is None else names + word + labels.astype(str)
            if len(np.unique(names)) < min(count, len(np.unique(longer))):
                names = longer
        return names

    def describe(self) -> str:
        """One line: the counts, and what they were read from."""
        counts = [_counted(len(self), "sample" if self.paths is None else "image")]
        for labels, *noun in ((self.ids, "class", "classes"), (self.cameras, "camera")):
            counts.append(_counted(0 if labels is None else len(np.unique(labels)), *noun))
        if self.features is not None:
            counts.append(_counted(self.features.shape[1], "feature"))
        if self.split is not None:
            sizes = zip(*np.unique(self.split, return_counts=True), strict=True)
            counts[0] += f" ({', '.join(f'{size} {part}' for part, size in sizes)})"
        return "; ".join(filter(None, [", ".join(counts), self.origin]))


def _counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count or 'no'} {noun if count == 1 else plural or noun + 's'}"
