"""Recognise what a path holds, and read it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kljax.data.arrays import read_arrays
from kljax.data.benchmarks import read_benchmark
from kljax.data.dataset import ROLES, Dataset, roles
from kljax.data.images import image_files, is_image
from kljax.data.sources import find_source
from kljax.errors import InputError
from kljax.labels import joined
from kljax.runtime.files import PathLike

Data = Dataset | PathLike


def load_data(data: Data, *, multiple_query: bool = False, width: int | None = None) -> Dataset:
    """Read a benchmark's folder, a folder of classes, a flat folder, an image, a manifest or
    a table of features. No image is opened yet.

    `multiple_query` makes each of Market-1501's queries a set of images. `width` is the length
    of a vector, where it is known.
    """
    if isinstance(data, Dataset):
        return data
    path = Path(data)
    if not path.exists():
        raise InputError(f"There is no {path}.{_advice(path)}")
    if path.is_dir() and (benchmark := read_benchmark(path, multiple_query)):
        return benchmark
    if multiple_query:
        raise InputError("Multiple queries are Market-1501's. For other data, give a `set` column.")
    if path.is_dir():
        return _read_folder(path)
    if path.suffix.lower() in (".npz", ".npy", ".mat"):
        return read_arrays(path, width)
    if path.suffix.lower() in (".csv", ".tsv", ".txt"):
        from kljax.data.tables import read_table  # Its CSV reader takes a while to import.

        return read_table(path)
    if is_image(path):
        return Dataset(path.name, np.array([str(path)]), paths=np.array([path], object))
    raise InputError(f"Cannot read {path}: it is not an image, or a .csv, .npz, .npy or .mat file.")


def load_queries(queries: Data | Sequence[Data], width: int | None = None) -> Dataset:
    """Several sources as one. A source with a split gives its queries."""
    sources = (
        [queries] if isinstance(queries, str) or not isinstance(queries, Sequence) else queries
    )
    first, *others = parts = [load_data(source, width=width).part("query") for source in sources]
    if not others:
        return first

    def kind(part: Dataset) -> tuple:
        return part.features is None or part.features.shape[1], part.columns, part.extracted_as

    if any(kind(part) != kind(first) for part in others):
        raise InputError("The queries must be all images, or all tables with the same features.")

    def whole(field: str) -> Any:
        values = [getattr(part, field) for part in parts]
        if any(value is None for value in values):
            return None
        return (
            np.concatenate(values) if field in ("paths", "images", "features") else joined(*values)
        )

    fields = ("names", "ids", "cameras", "sets", "paths", "images", "features")
    return replace(
        first, name="The queries", split=None, **{field: whole(field) for field in fields}
    )


def load_digits() -> Dataset:
    """The 1,797 handwritten digits that come with scikit-learn (Alpaydin and Kaynak, 1998)."""
    from sklearn import datasets

    digits = datasets.load_digits()
    ink = (255 - digits.images * 255 / 16).astype(np.uint8)
    names = np.array([f"digit {row}" for row in range(len(ink))])
    images = np.repeat(ink[..., None], 3, axis=3)
    return Dataset(
        "Digits", names, digits.target, images=images, features=digits.data.astype(np.float32)
    )


def _read_folder(folder: Path) -> Dataset:
    paths = image_files(folder)
    if not paths:
        raise InputError(f"{folder} holds no images.{_advice(folder)}")
    steps = [path.parts[len(folder.parts) :] for path in paths]
    # An archive often unpacks into one folder more.
    while all(len(parts) > 2 and parts[0] == steps[0][0] for parts in steps):
        steps = [parts[1:] for parts in steps]
    data = Dataset(
        folder.resolve().name, np.array(list(map(str, paths))), paths=np.array(paths, object)
    )
    if all(len(parts) == 1 for parts in steps):
        return data
    if loose := [path for path, parts in zip(paths, steps, strict=True) if len(parts) == 1]:
        return replace(data, name=f"{folder}, with {loose[0].name} outside its class folders,")
    tops = np.array([parts[0] for parts in steps])
    if all(len(parts) > 2 for parts in steps) and set(np.strings.lower(tops)) <= {
        *ROLES,
        "test",
        "val",
    }:
        ids = np.array([parts[1] for parts in steps])
        return replace(data, ids=ids, split=roles(tops, f"{folder} is split by its subfolders"))
    return replace(data, ids=tops)


def _advice(path: Path) -> str:
    """Where to get the data set that a missing folder is named after."""
    source = None if path.suffix in (".csv", ".npz", ".mat") else find_source(path.name)
    if source is None:
        return ""
    if source.digest:
        return f" Fetch it with `kljax download {source.name} --to {path.parent}`."
    return f" {source.where}, and unpack it as {path}."
