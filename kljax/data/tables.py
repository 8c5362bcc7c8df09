"""CSV manifests and feature tables, as spreadsheets save them."""

import csv
import io
import re
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from kljax.data.dataset import Dataset, roles
from kljax.errors import InputError

SEPARATORS = ",;\t|"
# Columns that describe a row. They are never features, under any of these names.
LABELS = {
    "id": ("id", "ids"),
    "camera": ("camera", "cameras", "cam", "camid", "cameraid"),
    "split": ("split",),
    "set": ("set", "sets", "track"),
    "path": ("path", "paths"),
    "name": ("name", "names"),
}
ROW_NUMBERS = ("", "unnamed0", "index", "row", "no")
SUMMARIES = ("total", "totals", "sum", "grandtotal", "subtotal", "average")
TITLE_LINES = 20
LINE = "\0line"


def read_table(path: Path) -> Dataset:
    """A manifest if the table has a `path` column, and otherwise a table of features."""
    table = _cells(path)
    labels = {role: _labels(table, role, path) for role in LABELS if role in table.columns}
    ids, names = labels.get("id"), labels.get("name", labels.get("path"))
    if ids is not None and _plain(ids[-1]) in SUMMARIES and np.count_nonzero(ids == ids[-1]) == 1:
        raise InputError(
            f"{path}, line {table[LINE][-1]}: {ids[-1]} looks like a summary row. Remove it."
        )
    data = Dataset(
        path.name,
        np.array([f"{path.name}:{row}" for row in range(len(table))]) if names is None else names,
        ids,
        labels.get("camera"),
        roles(labels["split"], str(path)) if "split" in labels else None,
        labels.get("set"),
    )
    if "path" in labels:
        return replace(data, paths=_image_paths(labels["path"], table[LINE], path))
    # A column without a single digit holds remarks.
    others = table.drop(LINE, *labels)
    numeric = others.select(pl.all().str.contains(r"(?i)\d|^[-+]?(nan|inf)|^#").any())
    columns = [column.name for column in numeric if column[0]]
    if not columns:
        raise InputError(f"{path} has neither a `path` column nor columns of numbers.")
    return replace(data, features=_numbers(table, columns, path), columns=tuple(columns))


def _plain(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def _role(heading: str) -> str | None:
    return next((role for role, names in LABELS.items() if _plain(heading) in names), None)


def _header(lines: list[str]) -> tuple[int, str, list[str]]:
    """The header's line, the separator and the headings. A title may stand above them."""
    rows = [
        max(
            (
                (number, mark, next(csv.reader([line], delimiter=mark, skipinitialspace=True)))
                for mark in SEPARATORS
            ),
            key=lambda row: len(row[2]),
        )
        for number, line in enumerate(lines)
        if line.strip(SEPARATORS + " ") and not line.startswith("sep=")
    ]
    labelled = [row for row in rows if {"id", "path"} & set(map(_role, row[2]))]
    return (labelled or rows)[0]


def _cells(path: Path) -> pl.DataFrame:
    """The non-empty rows as trimmed text, with known columns renamed."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    if "\0" in text or not text.strip(SEPARATORS + " \n"):
        raise InputError(f"{path} is empty, or is not UTF-8 text. Save it as 'CSV UTF-8'.")
    lines = text.split("\n", TITLE_LINES)
    start, separator, headings = _header(lines[:TITLE_LINES])
    body = "\n".join(lines[start + 1 :])
    # One column more than the header shows any row that is too long.
    schema = {str(index): pl.String for index in range(len(headings) + 1)}
    try:
        source = io.BytesIO((separator * len(headings) + "\n" + body).encode())
        table = pl.read_csv(
            source, has_header=False, separator=separator, schema=schema, truncate_ragged_lines=True
        )
    except pl.exceptions.PolarsError:
        raise InputError(f"{path} is not a well-formed table: check its quotation marks.") from None
    table = table.select(pl.all().str.strip_chars().replace("", None))
    table = table.with_row_index(LINE, start + 1).filter(
        pl.any_horizontal(pl.exclude(LINE).is_not_null())
    )
    if table.is_empty():
        raise InputError(f"{path} has no rows below its header.")
    return _named(table, headings, path)


def _named(table: pl.DataFrame, headings: list[str], path: Path) -> pl.DataFrame:
    counting = [str(number) for number in range(len(table) + 1)]
    names = {}
    for index, heading in enumerate([*headings, ""]):
        column, name = table[str(index)], _role(heading) or heading.strip()
        if column.null_count() == len(table) and name not in ("id", "path"):
            continue
        if (
            _plain(name) in ROW_NUMBERS
            and index < len(headings)
            and (index == 0 or column.to_list() in (counting[:-1], counting[1:]))
        ):
            continue
        if not name:
            line = table[LINE].filter(column.is_not_null())[0]
            raise InputError(f"{path}, line {line}: column {index + 1} has a value but no heading.")
        if name in names:
            raise InputError(f"{path} has two columns called {name!r}.")
        names[name] = column
    if any(re.fullmatch(r"-?\d*[.,]\d+(e.*)?", name) for name in names) and "id" not in names:
        raise InputError(f"{path} starts with numbers. Its first line must name the columns.")
    return pl.DataFrame({**names, LINE: table[LINE]})


def _labels(table: pl.DataFrame, role: str, path: Path) -> np.ndarray:
    column = table[role]
    if role in ("set", "name"):
        column = column.fill_null("line " + table[LINE].cast(pl.String))
    if column.has_nulls():
        raise InputError(
            f"{path}, line {table[LINE].filter(column.is_null())[0]}: the {role} is empty."
        )
    if (repeats := column.str.to_lowercase() == role).any() and role in ("id", "path"):
        raise InputError(f"{path}, line {table[LINE].filter(repeats)[0]}: the header is repeated.")
    if role == "id" and (rounded := column.str.contains(r"^\d[.,]\d+E\+\d+$")).any():
        raise InputError(
            f"{path}, line {table[LINE].filter(rounded)[0]}: the id {column.filter(rounded)[0]} "
            "was rounded by a spreadsheet. Format the column as text and save it again."
        )
    if role != "path" and column.str.contains(r"^-?\d+[.,]0+$").all():
        column = column.str.replace(r"[.,]0+$", "")  # Whole numbers that were saved as floats.
    values = column.to_list()
    return np.array(
        values if role == "path" else [unicodedata.normalize("NFC", value) for value in values]
    )


def _image_paths(texts: np.ndarray, lines: pl.Series, manifest: Path) -> np.ndarray:
    paths = [manifest.parent / text.replace("\\", "/") for text in texts]
    for path, line in zip(paths, lines, strict=True):
        if not path.is_file():
            raise InputError(
                f"{manifest}, line {line}: there is no file {path}. "
                "Paths are relative to the manifest."
            )
    return np.array(paths, object)


def _numbers(table: pl.DataFrame, columns: list[str], path: Path) -> np.ndarray:
    def parsed(cells: pl.DataFrame) -> np.ndarray:
        return cells.cast(pl.Float64, strict=False).to_numpy(order="c")

    cells = table[columns]
    values = parsed(cells)
    if not np.isfinite(values).all() and _has_decimal_commas(cells):
        values = parsed(cells.select(pl.all().str.replace(",", ".", literal=True)))
    if not np.isfinite(values).all():
        row, column = map(int, np.argwhere(~np.isfinite(values))[0])
        cell = cells[row, column]
        fault = "the cell is empty" if cell is None else f"{cell!r} is not a plain finite number"
        raise InputError(
            f"{path}, line {table[LINE][row]}, column {columns[column]!r}: {fault}. Features must "
            "be numbers with one kind of decimal mark throughout, and no thousands separators."
        )
    return values


def _has_decimal_commas(cells: pl.DataFrame) -> bool:
    """Whether commas must be decimal marks: no cell has a point, and some cannot be thousands."""

    def anywhere(test: pl.Expr) -> bool:
        return bool(cells.select(pl.any_horizontal(test).any()).item())

    thousands = pl.all().str.contains(r"^[-+]?[1-9]\d{0,2}(,\d{3})+$")
    commas = pl.all().str.contains(",", literal=True)
    return not anywhere(pl.all().str.contains(".", literal=True)) and anywhere(commas & ~thousands)
