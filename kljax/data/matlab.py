"""The variables of a MATLAB file, old or v7.3, as plain arrays."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy import io, sparse

from kljax.runtime.arrays import dense

# By name. None stands for what only MATLAB can read, or for what is not an array.
Variables = Iterator[tuple[str, np.ndarray | None]]


def read_matlab(path: Path) -> dict[str, np.ndarray | None]:
    """A struct's fields are variables too, named as `data.features`."""
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            return dict(_hdf5_variables(file, ""))
    try:
        found = io.loadmat(path)
    except io.matlab.MatReadError as error:
        raise ValueError from error
    return dict(_variables({k: v for k, v in found.items() if not k.startswith("__")}, ""))


def _variables(found: dict[str, Any], prefix: str) -> Variables:
    for name, value in found.items():
        if isinstance(value, io.matlab.MatlabOpaque):
            yield "a MATLAB object", None
        elif getattr(value, "dtype", np.dtype(object)).names and value.size == 1:
            fields = dict(zip(value.dtype.names, value.item(), strict=True))
            yield from _variables(fields, f"{prefix}{name}.")
        else:
            yield prefix + name, _plain(value)


def _plain(value: Any) -> np.ndarray | None:
    if sparse.issparse(value):
        return dense(value)
    if not isinstance(value, np.ndarray) or value.dtype.names:
        return None
    if value.dtype == object:
        return _from_cells([_plain(cell) for cell in value.ravel()])
    return np.strings.rstrip(value) if value.dtype.kind == "U" else value


def _hdf5_variables(group: h5py.Group, prefix: str) -> Variables:
    for name, item in group.items():
        if name.startswith("#"):
            continue
        if isinstance(item, h5py.Group) and "MATLAB_sparse" not in item.attrs:
            yield from _hdf5_variables(item, f"{prefix}{name}.")
        else:
            yield prefix + name, _from_hdf5(item)


def _from_hdf5(item: Any) -> np.ndarray | None:
    """It is stored transposed, with text as UTF-16 and cells as references."""
    if "MATLAB_sparse" in item.attrs:
        values, rows = (np.asarray(item.get(key, [])) for key in ("data", "ir"))
        shape = int(item.attrs["MATLAB_sparse"]), len(item["jc"]) - 1
        return dense(sparse.csc_array((values, rows.astype(int), np.int64(item["jc"])), shape))
    if isinstance(item, h5py.Group) or "MATLAB_object_decode" in item.attrs:
        return None
    if item.attrs.get("MATLAB_empty"):
        return np.empty(0)
    values = np.asarray(item).T
    if values.dtype == object:
        return _from_cells([_from_hdf5(item.file[reference]) for reference in values.ravel()])
    if item.attrs.get("MATLAB_class") in (b"char", "char"):
        texts = (row.astype("<u2").tobytes().decode("utf-16-le", "replace") for row in values)
        return np.array([text.rstrip() for text in texts])
    return values


def _from_cells(cells: list[np.ndarray | None]) -> np.ndarray | None:
    """A label in each cell, or a vector in each."""
    arrays = [cell for cell in cells if cell is not None]
    if len(arrays) < len(cells):
        return None
    if all(cell.size <= 1 for cell in arrays):
        return np.array([cell.item() if cell.size else "" for cell in arrays])
    alike = len({(cell.size, cell.dtype.kind) for cell in arrays}) == 1
    return np.array([cell.ravel() for cell in arrays]) if alike else None
