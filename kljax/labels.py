"""Labels of any kind as small integers, on the host, where no large id is truncated."""

import numpy as np
from numpy.typing import ArrayLike

from kljax.errors import InputError


def as_labels(values: ArrayLike, name: str, length: int | None = None) -> np.ndarray:
    """One label for each row, as a flat array whose entries can be sorted."""
    labels = np.asarray(values)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1 or (length is not None and len(labels) != length):
        wanted = "a flat list" if length is None else f"a flat list of {length}"
        raise InputError(
            f"`{name}` must be {wanted}, one for each row, not of shape {labels.shape}."
        )
    if labels.dtype.kind in "fO":
        missing = (labels != labels) | np.equal(labels, np.array(None))
        if missing.any():
            raise InputError(f"`{name}` is missing (NaN or None) at row {missing.argmax()}.")
    if labels.dtype.kind == "O" and len({isinstance(label, str) for label in labels}) > 1:
        return labels.astype(str)
    return labels


def encode(labels: np.ndarray) -> np.ndarray:
    """Each label's place among the sorted distinct labels."""
    return np.unique(labels, return_inverse=True)[1]


def joined(*parts: np.ndarray) -> np.ndarray:
    """The labels of several arrays in one. If any are text, all become text."""
    kinds = {part.dtype.kind for part in parts}
    if {"i", "u"} <= kinds:  # NumPy would join these as floats, and merge large ids.
        parts = tuple(part.astype(object) for part in parts)
    return as_labels(np.concatenate(parts), "labels")


def encode_together(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Codes that are equal across the two arrays exactly where the labels are."""
    codes = encode(joined(first, second))
    return codes[: len(first)], codes[len(first) :]


def stable_order(codes: np.ndarray) -> np.ndarray:
    """The rows by their codes, and otherwise as they stand. NumPy sorts short integers by radix."""
    return np.argsort(codes.astype(np.min_scalar_type(codes.max(initial=0))), kind="stable")


def places_within(groups: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Each row's place, from 0, among the rows of its group in order of `keys`."""
    by_key = np.argsort(keys)
    if np.any(np.diff(keys[by_key]) == 0):  # Only ties need the slower, stable sort.
        by_key = np.argsort(keys, kind="stable")
    order = by_key[stable_order(groups[by_key])]
    counts = np.bincount(groups)
    places = np.empty(len(groups), np.intp)
    places[order] = np.arange(len(groups)) - np.repeat(counts.cumsum() - counts, counts)
    return places
