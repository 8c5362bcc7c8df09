"""What a table's cells look like, and so where its title ends and whether it has a header."""

import re
from collections import Counter
from pathlib import Path
from statistics import median_high

from kljax.data.images import has_image_suffix
from kljax.data.roles import Expected, normalised_name, usual_role
from kljax.errors import InputError

# Not all of these can be read, but none may be passed over as a remark: 1.234,5 or $5 or 12 kg.
NUMBER = re.compile(r"(?i)\W*\d[\d.,'\s]*(e[-+]?\d+)?\s*\D{0,3}|[-+]?inf(inity)?|#\w+[/!?].*")
DATE_OR_FILE = re.compile(r"(?i)\d\d?\.\d\d?\.\d{2,4}|.*\.[a-z]\w+")

Row = list[str]


def is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell)) and not DATE_OR_FILE.fullmatch(cell)


def first_table_row(rows: list[Row]) -> int:
    """Among a file's first rows: the header, or else the first row of data."""
    shapes = [
        tuple(n for n, cell in enumerate(row) if is_number(cell) or has_image_suffix(cell))
        for row in rows
    ]
    usual = Counter(reversed(shapes[len(rows) // 2 :])).most_common(1)[0][0]
    filled = [sum(map(bool, row)) for row in rows]
    width = median_high(filled[len(rows) // 2 :])
    least = min(width, max(width / 2, 2))  # A title fills far fewer cells.
    full = [n for n in range(len(rows)) if filled[n] >= least]
    named = [n for n in full if not shapes[n] and any(map(usual_role, rows[n]))]
    if named and usual:  # A row of groups' names may stand just above the header.
        return next(n for n in named if n + 1 not in named)
    data = next((n for n in full if shapes[n] == usual), full[0])
    return max((n for n in full if n < data), key=filled.__getitem__, default=data)


def is_header(first: Row, below: list[Row], expected: Expected, path: Path) -> bool:
    """Whether the first row names the columns. Numbers can be names, as wavelengths are."""
    given = set(map(normalised_name, expected.roles))
    if any(map(has_image_suffix, first)) or any(
        re.fullmatch(r"column \d+", name) for name in given
    ):
        return False
    columns = [[row[n] for row in below if n < len(row)] for n in range(len(first))]
    numbers = {n: cell for n, cell in enumerate(first) if is_number(cell)}
    words = {n: cell for n, cell in enumerate(first) if cell and n not in numbers}
    if numbers and words and all(cell in columns[n] for n, cell in words.items()):
        return False  # Its text comes again below, as a class does.
    names_something = any(
        usual_role(cell)
        or normalised_name(cell) in given
        or (below and all(map(is_number, columns[n])))
        for n, cell in words.items()
    )
    if not numbers or names_something or set(expected.columns or [None]) <= set(first):
        return True
    whole = [int(cell) for cell in numbers.values() if cell.isdecimal()]
    if len(whole) == len(numbers) > 2 and whole == sorted(set(whole)):
        above_fractions = all(any("." in cell for cell in columns[n]) for n in numbers)
        if above_fractions or whole == list(range(len(whole))):  # The last is how pandas counts.
            return True
    if not words and len(numbers) == expected.width:
        return False
    raise InputError(
        f"{path} starts with numbers. Its first line must name the columns. If it does, give "
        "--id-column with the classes' heading. If there is no header, give --id-column 'column 1' "
        "or the like."
    )
