"""Features in NumPy's and MATLAB's files: which array does what."""

import json
import zipfile
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kljax.data.dataset import JUNK, Dataset
from kljax.data.roles import (
    USUAL_NAMES,
    Expected,
    ambiguity_error,
    as_parts,
    bare_name,
    best_ranked,
    checked_labels,
    choose_for_role,
    describe_origin,
    part_named,
    short_list,
    usual_role,
)
from kljax.errors import InputError
from kljax.labels import as_labels, joined
from kljax.runtime.arrays import dense
from kljax.runtime.blocks import row_blocks
from kljax.runtime.files import PathLike, replacing

FIELDS = {"id": "ids", "camera": "cameras", "split": "split", "set": "sets", "name": "names"}
SETTINGS = ("columns", "extracted_as")
# Names that only arrays have. They rank below the usual names of columns.
ARRAY_NAMES = (
    ("feature", r"features?"),
    ("feature", r"f|feats?|fea|x|emb(s|eddings?)?|descriptors?|vectors?"),
    ("feature", r"data|arr0"),
)
SHORT_PARTS = {"q": "query", "g": "gallery"}

Arrays = dict[str, np.ndarray | None]  # None for one that cannot be read.


def read_arrays(path: Path, expected: Expected) -> Dataset:
    """A .npz, .npy or .mat file. Arrays may be named for a part, as `X_train` or `query_f` are."""
    arrays = _load(path)
    given = expected.given_roles(list(arrays), path)
    candidates: dict[str | None, dict[str, dict[str, int]]] = {}
    for name in arrays:
        part, rank, role = _part_and_role(name)
        rank, role = (-1, given[name]) if name in given else (rank, role)
        role = "name" if role == "path" else role
        candidates.setdefault(part, {}).setdefault(role, {})[name] = rank
    candidates = {part: own for part, own in candidates.items() if "feature" in own}
    if not candidates:
        raise InputError(
            f"{path} has no array called `features`. It has: {short_list(list(arrays))}. "
            "Name one with --column NAME=feature."
        )
    if None in candidates and len(candidates) > 1:
        # Beside a test part, the arrays named for no part are for training.
        unnamed = candidates.pop(None)
        candidates = {None: unnamed} if "train" in candidates else {"train": unnamed} | candidates
    read = {part: _read_part(path, arrays, own, expected) for part, own in candidates.items()}
    data = read[None][0] if None in read else _joined(path, {p: r[0] for p, r in read.items()})
    sources = [names for _, names in read.values()]
    used = {role: ", ".join(own[role] for own in sources if role in own) for role in sources[0]}
    taken = {*SETTINGS, *(name for own in sources for name in own.values())}
    left_out = [name for name in arrays if name not in taken]
    if junk := sum(len(part) for part, _ in read.values()) - len(data):
        left_out.append(f"{junk} gallery rows with the id {JUNK}")
    return _with_settings(replace(data, origin=describe_origin(used, left_out)), arrays, path)


def write_arrays(data: Dataset, path: PathLike) -> None:
    """Save features with their labels, their names and the settings that made them."""
    keys = ("features", *FIELDS.values(), *SETTINGS)
    arrays: dict[str, Any] = {key: getattr(data, key) for key in keys}
    arrays["extracted_as"] = data.extracted_as and json.dumps(data.extracted_as)
    with replacing(path, private=True) as scratch, scratch.open("wb") as file:
        np.savez(file, **{key: value for key, value in arrays.items() if value is not None})


def _part_and_role(name: str) -> tuple[str | None, int, str]:
    """An array's part of the split, if it has one, and its rank and role."""
    struct, key = map(bare_name, ["", *name.split(".")][-2:])
    readings = [(part_named(struct), key)]
    for cut in range(1, len(key)):
        head, tail = key[:cut], key[cut:]
        ways = (SHORT_PARTS.get(head) or part_named(head), tail), (part_named(tail), head)
        readings += [way for way in ways if way[0]]
    for part, rest in readings:
        if meaning := usual_role("label" if rest == "y" else rest, (*USUAL_NAMES, *ARRAY_NAMES)):
            return part, *meaning
    return None, 0, "ignore"


def _read_part(
    path: Path, arrays: Arrays, candidates: dict[str, dict[str, int]], expected: Expected
) -> tuple[Dataset, dict[str, str]]:
    """The samples of one part, and the array that served for each role."""

    def best(ranks: dict[str, int]) -> dict[str, np.ndarray]:
        return {name: _readable(arrays[name], name, path) for name in best_ranked(ranks)}

    if len(choices := best(candidates["feature"])) > 1:
        raise ambiguity_error("feature", list(choices), path)
    ((source, features),) = choices.items()
    used: dict[str, str] = {}
    labels: dict[str, Any] = {}
    for role in FIELDS:
        is_optional = role == "name" or (role == "id" and not expected.needs_ids)
        with suppress(*[InputError] * is_optional):
            if ranks := _of_sample_length(candidates.get(role, {}), arrays, features.shape):
                name = choose_for_role(role, choices := best(ranks), path)
                labels[FIELDS[role]], used[role] = _labels(choices[name], role, name, path), name
    if expected.needs_ids and "id" in used and candidates["id"][used["id"]] >= 0:
        _check_ids_repeat(used["id"], {name: arrays[name] for name in candidates["id"]}, path)
    if "ids" not in labels and expected.needs_ids and "a MATLAB object" in arrays:
        _readable(None, "an object", path)
    count = next(map(len, labels.values()), None)
    features = _samples_in_rows(_checked(features, source, path), count, expected.width, path)
    for key, values in labels.items():
        if len(values) != len(features):
            raise InputError(
                f"{path} has {len(features)} rows of features, but {len(values)} {key}."
            )
    prefix = path.name if _part_and_role(source)[0] is None else f"{path.name}:{source}"
    labels.setdefault("names", np.array([f"{prefix}:{row}" for row in range(len(features))]))
    return Dataset(path.name, features=features, **labels), used | {"features": source}


def _of_sample_length(
    ranks: dict[str, int], arrays: Arrays, shape: tuple[int, ...]
) -> dict[str, int]:
    """Without the arrays of another length, such as the classes' names or a setting.

    If that leaves none, those with kljax's own names stay, so that their fault is reported.
    """
    fitting = {
        name: rank
        for name, rank in ranks.items()
        if (array := arrays[name]) is None
        or (array.size in shape[:2] or array.size == 1 == len(shape))
    }
    return fitting or {
        name: rank
        for name, rank in ranks.items()
        if rank < 0 or name in ("ids", "cameras", "split", "sets")
    }


def _check_ids_repeat(name: str, choices: Arrays, path: Path) -> None:
    """Ids that never repeat may only number the rows."""
    counts = {
        key: (array.size, len(np.unique(array)))
        for key, array in choices.items()
        if array is not None
    }
    size, distinct = counts[name]
    alternatives = [
        key for key, count in counts.items() if count[0] == size and 1 < count[1] < size
    ]
    if distinct == size and alternatives:
        raise ambiguity_error("id", [name, *alternatives], f"{path} has no {name!r} twice")


def _joined(path: Path, parts: dict[Any, Dataset]) -> Dataset:
    whole: dict[str, Any] = {}
    for key in ("names", "ids", "cameras", "sets"):
        values = {part: getattr(data, key) for part, data in parts.items()}
        if not (lacking := [part for part, own in values.items() if own is None]):
            whole[key] = joined(*values.values())
        elif len(lacking) < len(parts):
            raise InputError(f"{path} has {key} for some parts, but none for {lacking[0]}.")
    tables = [np.asarray(data.features) for data in parts.values()]
    if len({table.shape[1] for table in tables}) > 1:
        raise InputError(f"{path}: its parts have different numbers of features.")
    split = np.repeat(list(parts), [len(table) for table in tables])
    data = Dataset(path.name, split=split, features=np.concatenate(tables), **whole)
    if data.ids is None or data.cameras is None:
        return data
    return data[(split != "gallery") | (data.ids.astype(str) != str(JUNK))]


def _with_settings(data: Dataset, arrays: Arrays, path: Path) -> Dataset:
    columns, made = arrays.get("columns"), arrays.get("extracted_as")
    if columns is not None and columns.size == np.asarray(data.features).shape[1]:
        data = replace(data, columns=tuple(map(str, columns.ravel())))
    if made is None:
        return data
    with suppress(ValueError, TypeError):
        settings = json.loads(str(made))
        if isinstance(settings, list):  # As kljax 0.1.0 wrote them.
            settings = dict(zip(("features", "size", "stretch"), settings, strict=False))
        names = [settings[key] for key in ("features", "function") if key in settings]
        if [type(name) for name in names] == [str] and "size" in settings:
            return replace(data, extracted_as=settings)
    raise InputError(f"{path} is damaged: `extracted_as` is not as kljax writes it.")


def _readable(array: np.ndarray | None, name: str, path: Path) -> np.ndarray:
    if array is not None:
        return array
    if path.suffix.lower() == ".mat":
        raise InputError(
            f"{path} holds {name} as a MATLAB string, categorical, table or nested cell, which "
            "only MATLAB reads. Save text with cellstr(), and numbers as plain arrays."
        )
    raise InputError(f"{path} holds {name} as Python objects. Save text with `.astype(str)`.")


def _labels(values: np.ndarray, role: str, name: str, path: Path) -> np.ndarray:
    if max(values.shape, default=1) != values.size:
        as_labels(values, name)
    labels = values.ravel()
    labels = np.strings.decode(labels, errors="replace") if labels.dtype.kind == "S" else labels
    if role == "split":
        return as_parts(labels, path)
    return checked_labels(labels, role, lambda row: f"{path}, row {row} of `{name}`")


def _checked(features: np.ndarray, name: str, path: Path) -> np.ndarray:
    if features.ndim > 2 and max(features.shape[2:]) == 1:  # As a network's pooling leaves them.
        features = features.reshape(features.shape[:2])
    if features.ndim not in (1, 2) or features.dtype.kind not in "fiub" or not features.size:
        advice = " NumPy cannot save bfloat16: use float32." * (features.dtype.kind == "V")
        raise InputError(
            f"{path}: `{name}` must be a table of numbers, "
            f"not {features.dtype} of shape {features.shape}.{advice}"
        )
    table = np.atleast_2d(features)
    for block in row_blocks(table.shape):
        if not (finite := np.isfinite(table[block]).all(axis=1)).all():
            raise InputError(
                f"{path}: row {block.start + finite.argmin()} of `{name}` holds NaN or infinity."
            )
    return features


def _samples_in_rows(
    features: np.ndarray, count: int | None, width: int | None, path: Path
) -> np.ndarray:
    """A lone vector, or MATLAB's features, may lie either way. The labels or a model settle it."""
    if features.ndim == 2 and path.suffix.lower() != ".mat":
        return features
    tables = [np.atleast_2d(features), np.atleast_2d(features).T]
    fitting = [
        table
        for table in tables
        if (len(table) == count if count is not None else width in (None, table.shape[1]))
    ]
    if len(fitting) == 2 and len(tables[0]) > 1:
        raise InputError(
            f"{path}: `features` is {features.shape[0]} by {features.shape[1]}, and nothing "
            "settles whether its samples are rows or columns. "
            "Save it as .npz or .csv, with samples in rows."
        )
    return np.ascontiguousarray((fitting or tables)[0])


def _load(path: Path) -> Arrays:
    try:
        if path.suffix.lower() == ".mat":
            from kljax.data.matlab import read_matlab  # Its readers take a while to import.

            return read_matlab(path)
        if path.suffix.lower() == ".npy":
            return {"features": np.load(path, mmap_mode="r")}
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            if {"data", "format", "shape"} <= set(archive):
                from scipy.sparse import load_npz

                return {"features": dense(load_npz(path))}
            return {name: _archive_array(archive, name) for name in archive}
    except InputError:
        raise
    except (OSError, ValueError, EOFError, IndexError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path} is damaged, or is not a {path.suffix} file of numbers.") from None


def _archive_array(archive: Any, name: str) -> np.ndarray | None:
    """Reading Python objects could run code that is stored with them."""
    try:
        array = archive[name]
    except ValueError:
        return None
    return array if isinstance(array, np.ndarray) else None
