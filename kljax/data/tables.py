"""Manifests and feature tables."""

import re
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np

from kljax.data.columns import role_candidates
from kljax.data.dataset import Dataset
from kljax.data.roles import (
    Expected,
    ambiguity_error,
    as_parts,
    bare_name,
    best_ranked,
    checked_labels,
    choose_for_role,
    describe_origin,
    short_list,
)
from kljax.data.sheets import Sheet, read_sheet
from kljax.errors import InputError

SUMMARY = r"(grand|sub)?totals?|sum|average|mean|sd|stdev"


def read_table(path: Path, expected: Expected) -> Dataset:
    """A manifest if a column names image files, and otherwise a table of features."""
    sheet = read_sheet(path, expected)
    candidates = role_candidates(sheet, expected)
    columns, labels = {}, {}
    for role in ("id", "camera", "split", "set", "path", "name"):
        is_optional = [InputError] if role == "id" and not expected.needs_ids else []
        if candidates.get(role):
            with suppress(*is_optional):
                column = _best(sheet, role, candidates[role])
                labels[role], columns[role] = _labels(sheet, column, role), column

    features = [] if "path" in labels else list(candidates.get("feature", {}))
    used = {role: sheet.headings[column] or "the first column" for role, column in columns.items()}
    if features:
        used["features"] = short_list(names := tuple(sheet.headings[column] for column in features))
    unused = {n for own in candidates.values() for n in own} - {*columns.values(), *features}
    numbered = np.array([f"{path.name}:{row}" for row in range(len(sheet.rows))])
    data = Dataset(
        path.name,
        labels.get("name", labels.get("path", numbered)),
        labels.get("id"),
        labels.get("camera"),
        labels.get("split"),
        labels.get("set"),
        origin=describe_origin(
            used, [sheet.headings[n] or "the first column" for n in sorted(unused)]
        ),
    )
    if "path" in labels:
        return replace(data, paths=_image_paths(sheet, labels["path"]))
    if not features:
        raise InputError(f"{path} has neither a `path` column nor columns of numbers.")
    values = sheet.numbers(features)
    return replace(data, features=values, columns=names if sheet.has_header else None)


def _best(sheet: Sheet, role: str, ranks: dict[int, int]) -> int:
    tied = {sheet.headings[n]: n for n in best_ranked(ranks)}
    if len(tied) > 1 and role == "path":
        raise ambiguity_error(role, list(tied), sheet.path)
    return tied[
        choose_for_role(role, {name: sheet.text(n) for name, n in tied.items()}, sheet.path)
    ]


def _labels(sheet: Sheet, column: int, role: str) -> np.ndarray:
    cells, heading = sheet.text(column), sheet.headings[column]
    if role in ("id", "path") and (repeats := np.strings.lower(cells) == heading.lower()).any():
        raise InputError(f"{sheet.place(repeats.argmax())}: the header is repeated.")
    if role == "split":
        return as_parts(cells, sheet.path)
    labels = checked_labels(cells, role, sheet.place)
    if role == "path":
        return cells
    distinct, firsts, codes = np.unique(labels, return_index=True, return_inverse=True)
    for label, row in zip(distinct, firsts, strict=True) if role == "id" else ():
        if re.fullmatch(r"\d[.,]\d+E\+\d+", label):
            raise InputError(
                f"{sheet.place(row)}: the id {label} was rounded by a spreadsheet. "
                "Format the column as text and save it again."
            )
        is_lone = row >= len(labels) - 3 and np.count_nonzero(labels == label) == 1
        if is_lone and re.fullmatch(SUMMARY, bare_name(label)):
            raise InputError(f"{sheet.place(row)}: {label} looks like a summary row. Remove it.")
    if all(re.fullmatch(r"-?\d+[.,]\d+(e\+\d\d)?", label) for label in distinct):
        numbers = [Decimal(label.replace(",", ".")) for label in distinct]
        if all(number == int(number) for number in numbers):  # Whole numbers, saved as floats.
            return np.array([str(int(number)) for number in numbers])[codes]
    return labels


def _image_paths(sheet: Sheet, texts: np.ndarray) -> np.ndarray:
    paths = [sheet.file(text) for text in texts]
    for row, path in enumerate(paths):
        if not path.is_file():
            raise InputError(
                f"{sheet.place(row)}: there is no file {path}. Paths are relative to the manifest."
            )
    return np.array(paths, object)
