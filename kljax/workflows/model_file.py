"""Models as safetensors files: arrays, and a JSON description. Loading runs no stored code."""

import json
import zlib
from dataclasses import asdict
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

import kljax
from kljax.errors import InputError
from kljax.features import Extractor
from kljax.learners.base import MetricLearner
from kljax.retrieval.verification import Calibration
from kljax.runtime.files import PathLike, replacing
from kljax.workflows.matcher import Matcher
from kljax.workflows.methods import METHODS

FORMAT_VERSION = 1
Tensors = dict[str, np.ndarray]


def save(model: MetricLearner | Matcher, path: PathLike) -> None:
    """Write a fitted learner or a `Matcher`. An earlier file stays whole unless this succeeds."""
    learner = model.learner if isinstance(model, Matcher) else model
    name = type(learner).__name__
    if name not in METHODS.values() or type(learner) is not getattr(kljax, name):
        raise InputError(f"Only kljax's own learners can be saved, not a {name}.")
    if not learner.__sklearn_is_fitted__():
        raise InputError(f"This {name} is not fitted, so there is nothing to save.")
    fitted = {key: value for key, value in vars(learner).items() if key.endswith("_")}
    parts: dict[str, Any] = {"learner": name, "settings": learner.get_params(), "fitted": fitted}
    if isinstance(model, Matcher):
        own = vars(model) | {
            "learner": None,
            "extractor": model.extractor and asdict(model.extractor),
            "calibration": model.calibration and asdict(model.calibration),
        }
        parts |= {"training": own.pop("training"), "matcher": own}
    tensors: Tensors = {}
    description = {"version": FORMAT_VERSION, **_encode(parts, "", tensors)}
    description["checksum"] = _checksum(description)
    with replacing(path, private=True) as scratch:
        try:
            save_file(tensors, scratch, {"kljax": json.dumps(description, sort_keys=True)})
        except SafetensorError as error:
            raise OSError(f"Could not write {path}: {error}") from None


def load(path: PathLike) -> Any:
    """The learner or `Matcher` that `save` wrote."""
    damaged = InputError(f"{path} is not a kljax model, or is truncated or damaged.")
    try:
        with safe_open(path, "numpy") as file:
            description = json.loads((file.metadata() or {})["kljax"])
            if (version := description["version"]) > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {version}, and this kljax reads up to "
                    f"{FORMAT_VERSION}. Upgrade kljax."
                )
            if description.pop("checksum", None) not in (None, _checksum(description)):
                raise damaged
            return _rebuild(_decode(description, file))
    except FileNotFoundError:
        raise InputError(f"There is no model file {path}.") from None
    except InputError:
        raise
    except (SafetensorError, OSError, KeyError, TypeError, ValueError):
        raise damaged from None


def load_matcher(model: Matcher | MetricLearner | PathLike) -> Matcher:
    """A `Matcher` from a file, a bare learner, or itself."""
    loaded = model if isinstance(model, Matcher | MetricLearner) else load(model)
    return loaded if isinstance(loaded, Matcher) else Matcher.around(loaded)


def _checksum(description: dict[str, Any]) -> int:
    """Of the description, which in turn holds each tensor's. The first files had none."""
    return zlib.crc32(json.dumps(description, sort_keys=True).encode())


def _rebuild(parts: dict[str, Any]) -> MetricLearner | Matcher:
    if parts["learner"] not in METHODS.values():
        raise ValueError
    learner = getattr(kljax, parts["learner"])(**parts["settings"])
    vars(learner).update(
        {key: value for key, value in parts["fitted"].items() if key.endswith("_")}
    )
    if "matcher" not in parts:
        return learner
    saved = parts["matcher"]
    extractor, calibration = saved["extractor"], saved["calibration"]
    rebuilt = {
        "learner": learner,
        "extractor": extractor
        and Extractor(
            extractor["features"], tuple(extractor["size"]), extractor.get("stretch", False)
        ),
        "training": parts.get("training"),
        "calibration": calibration and Calibration(**calibration),
        "columns": saved["columns"] and tuple(saved["columns"]),
    }
    return Matcher(**saved | rebuilt)


def _encode(value: Any, name: str, tensors: Tensors) -> Any:
    """JSON for a value, with its numeric arrays moved into `tensors`."""
    if isinstance(value, dict):
        return {
            key: _encode(item, f"{name}.{key}".lstrip("."), tensors) for key, item in value.items()
        }
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        if value.dtype.kind == "f" and not np.isfinite(value).all():
            raise InputError(f"The model's {name} is not finite, so it was not saved.")
        tensors[name] = np.ascontiguousarray(value)
        return {
            "tensor": name,
            "crc32": zlib.crc32(tensors[name].data),
            "form": _form(tensors[name]),
        }
    if isinstance(value, np.ndarray):
        items = value.tolist() if value.dtype.kind in "UO" else value.astype(str).tolist()
        return {"array": _encode(items, name, tensors), "dtype": value.dtype.str}
    if hasattr(value, "update") and hasattr(value, "init"):
        return f"optax optimizer ({value.update.__qualname__})"
    if isinstance(value, list | tuple):
        return [_encode(item, f"{name}.{index}", tensors) for index, item in enumerate(value)]
    value = value.item() if isinstance(value, np.generic) else value
    if value is not None and not isinstance(value, str | int | float):
        raise InputError(
            f"The model's {name} holds a {type(value).__name__}, which cannot be saved. "
            "Use text or numbers."
        )
    return value


def _form(tensor: np.ndarray) -> str:
    return f"{tensor.dtype.name}{list(tensor.shape)}"


def _decode(value: Any, file: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if "tensor" in value:
        tensor = file.get_tensor(value["tensor"])
        if zlib.crc32(tensor) != value["crc32"] or value.get("form") not in (None, _form(tensor)):
            raise ValueError
        return tensor
    if "array" in value:
        return np.array(value["array"], value["dtype"])
    return {key: _decode(item, file) for key, item in value.items()}
