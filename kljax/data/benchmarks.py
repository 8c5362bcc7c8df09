"""Research data sets, recognised by their layout as the archives unpack."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from kljax.data.dataset import JUNK, ROLES, Dataset
from kljax.data.folders import MARKET_NAME
from kljax.data.images import image_files, is_clutter
from kljax.errors import InputError

MARKET_FOLDERS = ("bounding_box_train", "query", "bounding_box_test")
# Users lay out their own images as these sets do, so a set is named only if it has its first image.
FIRST_IMAGES = {
    "VIPeR": "cam_a/000_45.bmp",
    "Market-1501": "bounding_box_train/0002_c1s1_000451_03.jpg",
    "DukeMTMC-reID": "bounding_box_train/0001_c2_f0046182.jpg",
}


def read_benchmark(folder: Path, multiple_query: bool = False) -> Dataset | None:
    """The benchmark in this folder or in one of its subfolders, if there is one."""
    for place in _places(folder):
        if reader := _reader(place):
            data = reader(place)
            return _with_every_query_box(place, data) if multiple_query else data
    return None


def _places(folder: Path) -> list[Path]:
    if _reader(folder):
        return [folder]
    inside = [
        path for path in sorted(folder.iterdir()) if path.is_dir() and not is_clutter(path.name)
    ]
    # Many subfolders are a user's classes, and not worth looking into.
    found = [path for path in inside if _reader(path)] if len(inside) <= 16 else []
    if len(found) > 1:
        raise InputError(
            f"{folder} holds several data sets. Name one: {', '.join(p.name for p in found)}."
        )
    return found


def _reader(folder: Path) -> Callable[[Path], Dataset] | None:
    def holds(subfolder: str, pattern: str) -> bool:
        names = (path.name for path in (folder / subfolder).glob("[!.]*"))
        return any(re.match(pattern, name) for name in names)

    if holds("cam_a", r"\d+_\d+\.") and holds("cam_b", r"\d+_\d+\."):
        return _viper
    if all((folder / name).is_dir() for name in MARKET_FOLDERS):
        return _market_or_duke
    if (folder / "list_query.txt").is_file() and (folder / "list_gallery.txt").is_file():
        return _msmt17
    if holds("CAVIARa", r"\d{7}\."):
        return lambda place: _numbered(
            "CAVIAR4REID", place, image_files(place / "CAVIARa"), r"(\d{4})\d{3}\."
        )
    if holds("RGB", r"\d+_.*FRAME"):
        return _3dpes
    if holds("campus", r"\d{4}00[1-4]\."):
        return _cuhk01
    return None


def _name_of(folder: Path) -> str:
    known = (name for name, image in FIRST_IMAGES.items() if (folder / image).exists())
    return next(known, folder.resolve().name)


def _fields(paths: list[Path], pattern: str) -> np.ndarray:
    """The numbers that `pattern` finds at the start of each file's name."""
    matches = [re.match(pattern, path.name) for path in paths]
    if None in matches:
        raise InputError(
            f"{paths[matches.index(None)]} is not named as this data set's images are."
        )
    return np.array([match.groups() for match in matches if match], int).reshape(
        -1, re.compile(pattern).groups
    )


def _numbered(name: str, folder: Path, paths: list[Path], pattern: str) -> Dataset:
    """A data set whose file names give the person, and then the camera if there is one."""
    numbers, start = _fields(paths, pattern), len(folder.parts)
    return Dataset(
        name,
        np.array(["/".join(path.parts[start:]) for path in paths]),
        ids=numbers[:, 0],
        cameras=numbers[:, 1] if numbers.shape[1] > 1 else None,
        paths=np.array(paths, object),
        protocol="disjoint",
        origin=f"labels from the file names of {name}",
    )


def _viper(folder: Path) -> Dataset:
    first, second = image_files(folder / "cam_a"), image_files(folder / "cam_b")
    data = _numbered(_name_of(folder), folder, first + second, r"(\d+)_")
    return replace(data, cameras=np.repeat([0, 1], [len(first), len(second)]))


def _3dpes(folder: Path) -> Dataset:
    data = _numbered("3DPeS", folder, image_files(folder / "RGB"), r"(\d+)_")
    return data[np.bincount(data.labels)[data.labels] > 1]


def _cuhk01(folder: Path) -> Dataset:
    data = _numbered("CUHK01", folder, image_files(folder / "campus"), r"(\d{4})(\d{3})\.")
    assert data.cameras is not None
    return replace(data, cameras=(data.cameras - 1) // 2)


def _market_or_duke(folder: Path) -> Dataset:
    parts = [image_files(folder / name) for name in MARKET_FOLDERS]
    paths = [path for part in parts for path in part]
    data = _numbered(_name_of(folder), folder, paths, MARKET_NAME)
    data = replace(data, split=np.repeat(ROLES, [len(part) for part in parts]))
    # Person 0, a distractor, stays: no query has that id.
    return data[data.labels != JUNK]


def _with_every_query_box(folder: Path, data: Dataset) -> Dataset:
    """Each query becomes the set of its person's hand-drawn boxes from its camera."""
    if not (folder / "gt_bbox").is_dir():
        raise InputError(
            f"Multiple queries need Market-1501's gt_bbox folder, and {folder} has none."
        )
    asked = {tuple(pair) for pair in _fields(list(data.part("query").files), MARKET_NAME)}
    boxes = image_files(folder / "gt_bbox")
    boxes = [
        path
        for path, pair in zip(boxes, _fields(boxes, MARKET_NAME), strict=True)
        if tuple(pair) in asked
    ]
    others = data[np.asarray(data.split) != "query"]
    whole = _numbered(data.name, folder, [*others.files, *boxes], MARKET_NAME)
    split = np.append(np.asarray(others.split), ["query"] * len(boxes))
    sets = [*others.names, *(path.name.split("s")[0] for path in boxes)]
    return replace(whole, split=split, sets=np.array(sets))


def _msmt17(folder: Path) -> Dataset:
    """Its validation list stays out of training, as is usual."""
    second = (folder / "mask_train_v2").is_dir()
    train, test = ("mask_train_v2", "mask_test_v2") if second else ("train", "test")
    paths, ids, split = [], [], []
    for role, subfolder in zip(ROLES, (train, test, test), strict=True):
        listing = folder / f"list_{role}.txt"
        for line in filter(str.strip, listing.read_text(encoding="utf-8-sig").splitlines()):
            if not (match := re.fullmatch(r"\s*(\S+)\s+(\d+)\s*", line)):
                raise InputError(f"{listing}: expected a path and a person, not {line!r}.")
            paths.append(folder / subfolder / match[1])
            # People are numbered from 0 in both halves, though they are different people.
            ids.append(f"{'train' if role == 'train' else 'test'}-{int(match[2])}")
            split.append(role)
    data = _numbered("MSMT17", folder, paths, r"(\d+)_\d+_(\d+)")
    return replace(data, ids=np.array(ids), split=np.array(split))
