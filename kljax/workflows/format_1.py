"""The migration from model format 1, which stored a learner's attributes, to a `Metric`."""

import json
import zlib
from typing import Any

import numpy as np

from kljax.model import stages
from kljax.model.distances import AbsoluteDifferences
from kljax.model.gallery import Gallery
from kljax.model.metric import Metric
from kljax.runtime.blocks import consecutive_slices
from kljax.runtime.stored import StoredRows
from kljax.workflows.encoding import Tensors
from kljax.workflows.methods import METHODS


def migrated(description: dict[str, Any], tensors: Tensors) -> dict[str, Any]:
    """The parts of a format 2 file. Raises ValueError if a checksum fails."""
    checksum = description.pop("checksum", None)  # The first files had none.
    if checksum not in (None, zlib.crc32(json.dumps(description, sort_keys=True).encode())):
        raise ValueError
    parts = _decoded(description, tensors)
    if parts["learner"] not in METHODS.values():
        raise ValueError
    fitted = parts["fitted"]  # What the metric and the gallery take from it is removed.
    if parts["learner"] == "KLDiscriminant":
        parts["metric"] = _discriminant(fitted)
    else:
        parts["metric"] = _projection(fitted, is_signed=not parts["settings"].get("psd", True))
    parts["gallery"] = None
    if "classes_" in fitted:
        ids = fitted.pop("classes_")
        parts["gallery"] = Gallery(ids, np.zeros(len(ids)), fitted.pop("class_embeddings_"))
    if "matcher" in parts:
        del parts["matcher"]["learner"]
        parts["matcher"]["training"] = parts.pop("training", None)
    return parts


def _projection(fitted: dict[str, Any], is_signed: bool) -> Metric:
    centre, components, signs = (fitted.pop(key) for key in ("mean_", "components_", "signs_"))
    metric = Metric(())
    if components is not None:
        metric = Metric.from_components(components, signs if is_signed else None)
    if "directions_" in fitted:
        metric = metric._replace(distance=AbsoluteDifferences(fitted.pop("directions_")))
    return metric._replace(stages=(stages.Centre(centre), *metric.stages))


def _discriminant(fitted: dict[str, Any]) -> Metric:
    mean, components, sizes = (fitted.pop(key) for key in ("mean_", "components_", "view_sizes_"))
    units, dtype, regions = fitted.pop("view_units_"), mean.dtype, max(len(sizes) - 1, 1)
    del fitted["signs_"]
    centre, axes = fitted.pop("principal_mean_"), fitted.pop("principal_axes_")
    shared: list[Any] = [] if axes is None else [stages.Centre(centre), stages.Project(axes)]
    shared.append(stages.Centre(mean))
    if has_kernel := fitted["kernel_"] == "rbf":
        shared += _kernel_stages(fitted, mean)
        norms, offsets = fitted.pop("support_norms_").mean(axis=1), fitted.pop("offsets_")
    branches = []
    seen_by = np.vstack([np.ones(regions), np.eye(regions)])  # The whole row, then each region.
    shares = [1.0] if len(sizes) == 1 else [0.5] + [0.5 / regions] * regions
    parts = zip(consecutive_slices(sizes), units, seen_by[: len(sizes)], shares, strict=True)
    for rows, unit, seen, share in parts:
        branch: list[Any] = [stages.Project(components[rows])]
        if has_kernel:
            rates = seen * fitted["sharpness_"] / (2 * seen @ norms or 1)
            kernel = stages.GaussianKernel(rates.astype(dtype))
            branch = [kernel, *branch, stages.Centre(offsets[rows].astype(dtype))]
        if power := fitted["normalize_"]:
            branch.append(stages.Normalise(np.array(unit, dtype), np.array(power, dtype)))
        if share != 1:
            branch.append(stages.Scale(np.full(len(components[rows]), share**0.5, dtype)))
        branches.append(tuple(branch))
    return Metric((*shared, stages.SideBySide(tuple(branches))))


def _kernel_stages(fitted: dict[str, Any], mean: np.ndarray) -> list[Any]:
    values, steps, scales = (fitted.pop(key) for key in ("support_", "support_steps_", "scales_"))
    stored = StoredRows(values, mean, scales)
    if steps is not None:
        stored = StoredRows(values, np.zeros_like(mean), steps)
    return [stages.Scale(scales), stages.DistancesToStored(stored.split(fitted.pop("regions_")))]


def _decoded(value: Any, tensors: Tensors) -> Any:
    if not isinstance(value, dict):
        return value
    if "tensor" in value:
        tensor = tensors[value["tensor"]]
        form = f"{tensor.dtype.name}{list(tensor.shape)}"
        if zlib.crc32(tensor.data) != value["crc32"] or value.get("form") not in (None, form):
            raise ValueError
        return tensor
    if "array" in value:
        return np.array(value["array"], value["dtype"])
    return {key: _decoded(item, tensors) for key, item in value.items()}
