"""Samples and what is known about them."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from kljax.errors import InputError

ROLES = ("train", "query", "gallery")


@dataclass(frozen=True)
class Dataset:
    """Image files, decoded images or feature vectors, with a row in each array for each sample."""

    name: str
    names: np.ndarray  # What each sample is called in results.
    ids: np.ndarray | None = None
    cameras: np.ndarray | None = None
    split: np.ndarray | None = None  # One of ROLES.
    sets: np.ndarray | None = None  # Queries or gallery items with one value are matched as one.
    paths: np.ndarray | None = None
    images: np.ndarray | None = None  # uint8 RGB, for a set that has no files.
    features: np.ndarray | None = None
    columns: tuple[str, ...] | None = None  # The features' names, from a table that has them.
    extracted_as: tuple[str, tuple[int, int]] | None = None  # If kljax made the features.
    protocol: str = "closed-set"  # The default, when there is no split.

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
                "or give a table with an `id` column."
            )
        return self.ids

    @property
    def files(self) -> np.ndarray:
        """The image files, for work that cannot do without them."""
        if self.paths is None:
            raise InputError(f"{self.name} has no image files.")
        return self.paths

    def part(self, role: str) -> "Dataset":
        """The samples with this role, or all of them if the data has no split."""
        if self.split is None:
            return self
        if not (chosen := self.split == role).any():
            raise InputError(f"{self.name} has a `split`, but no row of it is {role!r}.")
        return self[chosen]


def roles(values: np.ndarray, source: str) -> np.ndarray:
    """A `split` column in lower case, or an error for a value that is not a role."""
    split = np.strings.lower(np.strings.strip(values.astype(str)))
    if not (known := np.isin(split, ROLES)).all():
        raise InputError(
            f"{source}: `split` must be train, query or gallery, "
            f"not {str(values[known.argmin()])!r}."
        )
    return split
