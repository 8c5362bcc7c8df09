"""Features in NumPy's and MATLAB's files."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from kljax.data.dataset import Dataset, roles
from kljax.errors import InputError
from kljax.labels import as_labels
from kljax.runtime.blocks import row_blocks
from kljax.runtime.files import PathLike, replacing

PER_SAMPLE = ("ids", "cameras", "split", "sets", "names")
KEYS = ("features", *PER_SAMPLE, "extracted_as")


def read_arrays(path: Path, width: int | None = None) -> Dataset:
    """A .npz, .npy or .mat file. `width` settles which way unlabelled MATLAB features lie."""
    is_matlab = path.suffix.lower() == ".mat"
    try:
        found = _load_matlab(path) if is_matlab else _load_numpy(path)
    except InputError:
        raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        if "Object arrays" in str(error):
            raise InputError(
                f"{path} holds Python objects. Save text with `.astype(str)`."
            ) from None
        raise InputError(f"{path} is damaged, or is not a {path.suffix} file.") from None
    arrays = _by_key(found, path)
    labels: dict[str, Any] = {key: _labels(arrays[key], key) for key in PER_SAMPLE if key in arrays}
    count = len(next(iter(labels.values()))) if labels else None
    features = _checked(arrays["features"], path)
    if is_matlab:
        features = _samples_in_rows(features, count, width, path)
    for key, values in labels.items():
        if len(values) != len(features):
            raise InputError(
                f"{path} has {len(features)} rows of features, but {len(values)} {key}."
            )
    if "split" in labels:
        labels["split"] = roles(labels["split"], str(path))
    labels.setdefault("names", np.array([f"{path.name}:{row}" for row in range(len(features))]))
    made = json.loads(str(arrays["extracted_as"])) if "extracted_as" in arrays else None
    return Dataset(
        path.name, features=features, extracted_as=made and (made[0], tuple(made[1])), **labels
    )


def write_arrays(data: Dataset, path: PathLike) -> None:
    """Save features with their labels and the settings that made them."""
    arrays: dict[str, Any] = {key: getattr(data, key) for key in KEYS}
    arrays["extracted_as"] = data.extracted_as and json.dumps(data.extracted_as)
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **{key: value for key, value in arrays.items() if value is not None})


def _by_key(found: dict[str, np.ndarray], path: Path) -> dict[str, np.ndarray]:
    """`Camera` counts as `cameras`, since passing it over would silently drop the camera rule."""
    spellings = {key.removesuffix("s"): key for key in KEYS}
    arrays = {
        spellings.get(name.lower().removesuffix("s"), name): value for name, value in found.items()
    }
    if "features" not in arrays:
        raise InputError(
            f"{path} has no array called `features`. It has: {', '.join(found) or 'nothing'}."
        )
    return arrays


def _labels(values: np.ndarray, key: str) -> np.ndarray:
    labels = as_labels(
        values.ravel() if max(values.shape, default=1) == values.size else values, key
    )
    if labels.dtype.kind == "S":
        return np.strings.decode(labels)
    if labels.dtype.kind == "f" and np.all(labels == labels.astype(np.int64)):
        return labels.astype(np.int64)  # MATLAB's numbers are doubles.
    return labels


def _checked(features: np.ndarray, path: Path) -> np.ndarray:
    if features.ndim != 2 or features.dtype.kind not in "fiub" or not features.size:
        raise InputError(
            f"{path}: `features` must be a table of numbers, "
            f"not {features.dtype} of shape {features.shape}."
        )
    for block in row_blocks(features.shape):
        if not (finite := np.isfinite(features[block]).all(axis=1)).all():
            raise InputError(
                f"{path}: row {block.start + finite.argmin()} of `features` holds NaN or infinity."
            )
    return features


def _samples_in_rows(
    features: np.ndarray, count: int | None, width: int | None, path: Path
) -> np.ndarray:
    fitting = [
        table
        for table in (features, features.T)
        if count in (None, table.shape[0])
        and (count is not None or width in (None, table.shape[1]))
    ]
    if len(fitting) == 2 and features.size > 1:
        raise InputError(
            f"{path}: `features` is {features.shape[0]} by {features.shape[1]}, and nothing "
            "settles whether its samples are rows or columns. "
            "Save it as .npz or .csv, with samples in rows."
        )
    return np.ascontiguousarray(fitting[0] if fitting else features)


def _load_numpy(path: Path) -> dict[str, np.ndarray]:
    if path.suffix.lower() == ".npy":
        return {"features": np.load(path, mmap_mode="r")}
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        return dict(archive)


def _load_matlab(path: Path) -> dict[str, np.ndarray]:
    import h5py  # These take a while to import, and only MATLAB's files need them.
    from scipy import io, sparse

    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            return {
                name: _from_hdf5(item, path)
                for name, item in file.items()
                if not name.startswith("#")
            }
    try:
        found = io.loadmat(path)
    except io.matlab.MatReadError as error:
        raise ValueError from error

    def plain(value: Any) -> np.ndarray:
        if isinstance(value, io.matlab.MatlabOpaque):
            raise _unreadable_class(path)
        if sparse.issparse(value):
            return value.toarray()
        if value.dtype == object:
            return np.array([cell.item() if cell.size == 1 else "" for cell in value.ravel()])
        return np.strings.rstrip(value) if value.dtype.kind == "U" else value

    return {name: plain(value) for name, value in found.items() if not name.startswith("__")}


def _from_hdf5(item: Any, path: Path) -> np.ndarray:
    """A v7.3 variable. It is stored transposed, with text as UTF-16 and cells as references."""
    if "MATLAB_object_decode" in item.attrs:
        raise _unreadable_class(path)
    if not hasattr(item, "dtype"):
        return np.array(None)  # A struct, which can only be passed over.
    values = np.asarray(item).T
    if values.dtype == object:
        cells = [_from_hdf5(item.file[reference], path) for reference in values.ravel()]
        return np.array([cell.item() if cell.size == 1 else "" for cell in cells])
    if item.attrs.get("MATLAB_class") in (b"char", "char"):
        return np.array(
            [row.astype("<u2").tobytes().decode("utf-16-le").rstrip() for row in values]
        )
    return values


def _unreadable_class(path: Path) -> InputError:
    return InputError(
        f"{path} holds a MATLAB string, categorical or table, which only MATLAB reads. "
        "Save text with cellstr(), and numbers as plain arrays."
    )
