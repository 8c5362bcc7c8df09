"""Manifests and feature tables: which column does what."""

import re
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from unicodedata import normalize

import numpy as np

from kljax.data.dataset import Dataset
from kljax.data.images import has_image_suffix
from kljax.data.roles import (
    USUAL_NAMES,
    Expected,
    account,
    ambiguous,
    as_parts,
    checked_labels,
    listed,
    part_named,
    plain,
    spelling,
    the_one,
    usual_role,
)
from kljax.data.sheets import Sheet, is_number, read_sheet
from kljax.errors import InputError

COUNTERS = ("", "index", "idx", "row", "no", "time")  # Features, unless they only count the rows.
SUMMARIES = ("total", "totals", "sum", "grandtotal", "subtotal", "average")
GIVEN, UNNAMED = -1, len(USUAL_NAMES)  # Ranks, before and after those of the usual names.

# For each role, the columns that could have it, each with its rank. "text" holds the rest.
Claims = dict[str, dict[int, int]]


def read_table(path: Path, expected: Expected) -> Dataset:
    """A manifest if a column names image files, and otherwise a table of features."""
    sheet = read_sheet(path, expected)
    claims = _claims(sheet, expected)
    _settle_files(sheet, claims)
    _settle_ids(sheet, claims, expected)
    columns, labels = {}, {}
    for role in ("id", "camera", "split", "set", "path", "name"):
        excusable = [InputError] if role == "id" and not expected.needs_ids else []
        if claims.get(role):
            with suppress(*excusable):
                column = _best(sheet, role, claims[role])
                labels[role], columns[role] = _labels(sheet, column, role), column

    features = [] if "path" in labels else list(claims.get("feature", {}))
    used = {role: sheet.headings[column] for role, column in columns.items()}
    if features:
        used["features"] = listed(names := tuple(sheet.headings[column] for column in features))
    unused = {n for own in claims.values() for n in own} - {*columns.values(), *features}
    numbered = np.array([f"{path.name}:{row}" for row in range(len(sheet.rows))])
    data = Dataset(
        path.name,
        labels.get("name", labels.get("path", numbered)),
        labels.get("id"),
        labels.get("camera"),
        labels.get("split"),
        labels.get("set"),
        origin=account(used, [sheet.headings[n] or "row numbers" for n in sorted(unused)]),
    )
    if "path" in labels:
        return replace(data, paths=_image_paths(sheet, labels["path"]))
    if not features:
        raise InputError(f"{path} has neither a `path` column nor columns of numbers.")
    return replace(
        data, features=sheet.numbers(features), columns=names if sheet.has_header else None
    )


def _claims(sheet: Sheet, expected: Expected) -> Claims:
    given = expected.given_roles(list(filter(None, sheet.headings)), sheet.path)
    wanted, present = set(map(spelling, expected.columns or ())), set(map(spelling, sheet.headings))
    # A table that has all of a model's features gives those and no others.
    wanted = wanted if wanted <= present else set()
    claims: Claims = {}
    seen = set()
    for column, heading in enumerate(sheet.headings):
        is_needed = spelling(heading) in wanted or plain(heading) in ("id", "path")
        if not (is_needed or sheet.samples[column] or any(sheet.text(column))):
            claims.setdefault("ignore", {}).update({column: UNNAMED} if heading else {})
            continue
        if not heading and column:
            place = sheet.place(int((sheet.text(column) != "").argmax()))
            raise InputError(f"{place}: column {column + 1} has a value but no heading.")
        key = plain(heading) if usual_role(heading) else heading
        if key in seen:
            raise InputError(f"{sheet.path} has two columns called {heading!r}.")
        seen.add(key)
        if heading in given or spelling(heading) in wanted:
            rank, role = GIVEN, given.get(heading, "feature")
        else:
            rank, role = _likely_role(sheet, column)
            role = "ignore" if role == "feature" and wanted else role
        claims.setdefault(role, {})[column] = rank
    return claims


def _likely_role(sheet: Sheet, column: int) -> tuple[int, str]:
    """By its name, where its cells agree: `target` or `index` can also be a measurement."""
    heading, cells = sheet.headings[column], sheet.samples[column]
    rank, role = usual_role(heading) or (UNNAMED, None)
    if role in ("set", None) and cells and all(part_named(plain(cell)) for cell in cells):
        return rank, "split"
    if role is None and cells and all(map(has_image_suffix, cells)):
        return rank, "path"
    if not any(map(is_number, cells)):
        return rank, role or "text"
    has_fractions = any(re.search(r"[.,]\d*[1-9]", cell) for cell in cells)
    if role and (plain(heading) == role or role == "ignore" or not has_fractions):
        return rank, role
    if plain(heading) in COUNTERS and (not heading or _counts_rows(sheet.text(column), heading)):
        return rank, "ignore"
    return rank, "feature"


def _counts_rows(cells: np.ndarray, heading: str) -> bool:
    """Distinct whole numbers, or times that never go back."""
    with suppress(ValueError):
        values = np.strings.replace(cells, ",", ".").astype(float)
        if plain(heading) == "time":
            return bool(np.all(np.diff(values) >= 0))
        return not (values % 1).any() and len(np.unique(values)) == len(values)
    return False


def _settle_files(sheet: Sheet, claims: Claims) -> None:
    """Beside columns of numbers, file names may only say where the numbers came from."""
    files = claims.get("path", {})
    for column, rank in list(files.items()):
        heading, cells = sheet.headings[column], sheet.samples[column]
        if rank == GIVEN or plain(heading) in ("path", "paths"):
            return
        if not sheet.has_header and len(claims.get("feature", ())) < 3:
            claims.setdefault("id", dict.fromkeys(claims.pop("feature", ()), UNNAMED))
        features = claims.get("feature", {})
        if features or all(map(is_number, cells)):
            is_image = any(
                has_image_suffix(cell) and _found(sheet.path.parent, cell).is_file()
                for cell in cells[:1]
            )
            if is_image and GIVEN not in features.values():
                raise InputError(
                    f"{sheet.path} has both images and columns of numbers. To use the images, give "
                    f"--column {heading}=path. To use the numbers, give --column {heading}=name."
                )
            claims.setdefault("name", {})[column] = files.pop(column) + UNNAMED + column


def _settle_ids(sheet: Sheet, claims: Claims, expected: Expected) -> None:
    """Without an id, the only text that repeats is one. An id that never repeats may be none."""

    def repeats(column: int) -> bool:
        cells = sheet.text(column)
        return all(cells) and len(np.unique(cells)) < len(cells)

    ids, texts = claims.setdefault("id", {}), [*claims.get("text", ())]
    if not ids:
        repeating = list(filter(repeats, texts)) or list(filter(repeats, claims.get("name", ())))
        repeating = [column for column in repeating if len(set(sheet.text(column))) > 1]
        if len(repeating) == 1 or (len(texts) == 1 and "path" in claims and not sheet.has_header):
            ids[(repeating or texts)[0]] = UNNAMED
        return
    first = min(ids, key=ids.__getitem__)
    if ids[first] != GIVEN and expected.needs_ids and not repeats(first):
        is_numbered = all(map(is_number, sheet.samples[first]))
        rivals = [
            n for n in [*ids, *texts * is_numbered] if repeats(n) and len(set(sheet.samples[n])) > 1
        ]
        if rivals:
            names = [sheet.headings[column] for column in (first, *rivals)]
            raise ambiguous("id", names, f"{sheet.path} has no {names[0]!r} twice")


def _best(sheet: Sheet, role: str, ranks: dict[int, int]) -> int:
    tied = {sheet.headings[n]: n for n, rank in ranks.items() if rank == min(ranks.values())}
    if len(tied) > 1 and role == "path":
        raise ambiguous(role, list(tied), sheet.path)
    return tied[the_one(role, {name: sheet.text(n) for name, n in tied.items()}, sheet.path)]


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
        if row == len(labels) - 1 and plain(label) in SUMMARIES:
            raise InputError(f"{sheet.place(row)}: {label} looks like a summary row. Remove it.")
    if all(re.fullmatch(r"-?\d+[.,]\d+(e\+\d\d)?", label) for label in distinct):
        numbers = [Decimal(label.replace(",", ".")) for label in distinct]
        if all(number == int(number) for number in numbers):  # Whole numbers, saved as floats.
            return np.array([str(int(number)) for number in numbers])[codes]
    return labels


def _image_paths(sheet: Sheet, texts: np.ndarray) -> np.ndarray:
    paths = [_found(sheet.path.parent, text) for text in texts]
    for row, path in enumerate(paths):
        if not path.is_file():
            raise InputError(
                f"{sheet.place(row)}: there is no file {path}. Paths are relative to the manifest."
            )
    return np.array(paths, object)


def _found(folder: Path, text: str) -> Path:
    """The file that a cell names, in whichever Unicode form the disk has it."""
    text = text.replace("\\", "/")
    if text.isascii():
        return folder / text
    paths = [folder / form for form in (text, normalize("NFC", text), normalize("NFD", text))]
    return next(filter(Path.exists, paths), paths[0])
