"""From files to feature vectors: decode on threads, describe in batches, and cache."""

from collections.abc import Iterator
from dataclasses import astuple, replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from kljax.data.arrays import write_arrays
from kljax.data.dataset import Dataset
from kljax.data.images import check_image, read_image, resized
from kljax.data.loading import Data, Roles, load_data
from kljax.errors import InputError
from kljax.features import Extractor
from kljax.features.extractor import FUSED, PERSON_SIZE
from kljax.runtime.blocks import THREADS, in_threads, slices
from kljax.runtime.files import PathLike, check_writable
from kljax.runtime.memory import require_memory
from kljax.runtime.progress import progress_bar
from kljax.workflows.cache import FeatureCache

IMAGES_AT_ONCE = 64
STORED_AT_ONCE = 512
# What describing images takes: for JAX and its compiled code, and for each pixel on each thread.
COMPILED_BYTES = 500e6
BYTES_PER_PIXEL = 1500

Size = tuple[int, int]


def extract(
    data: Data,
    output: PathLike | None = None,
    features: str | None = None,
    size: Size | None = None,
    *,
    roles: Roles = None,
) -> Dataset:
    """The data with its images' features. `output` saves them as .npz, which any command reads.

    `features` and `size` are as for `Extractor`, and `roles` as for `load_data`.
    """
    check_writable(output, [data])
    if output is not None and Path(output).suffix.lower() != ".npz":
        raise InputError(f"Features are saved in NumPy's format, so {output} must end in .npz.")
    data = load_data(data, roles=roles)
    extractor = extractor_for(data, features, size)
    if extractor is not None:
        data = replace(data, features=vectors_of(data, extractor), extracted_as=astuple(extractor))
    if output is not None:
        write_arrays(data, output)
    return data


def extractor_for(data: Dataset, features: str | None, size: Size | None) -> Extractor | None:
    """The settings that describe this data's vectors. None if they are the user's own."""
    if data.features is None:
        return Extractor(features or FUSED, size or PERSON_SIZE)
    made = data.extracted_as and Extractor(*data.extracted_as)
    if features not in (None, made and made.features) or size not in (None, made and made.size):
        raise InputError(
            f"{data.name} already holds features, so --features and --size do not apply."
        )
    return made or None


def vectors_of(data: Dataset, extractor: Extractor | None) -> np.ndarray:
    """All the data's feature vectors at once."""
    if data.features is None and extractor is not None:
        rows_held = len(data) + min(len(data), STORED_AT_ONCE)
        rows_under_way = min(len(data), 3 * THREADS * IMAGES_AT_ONCE)  # As float32.
        require_memory(
            extractor.length * (rows_held * extractor.dtype.itemsize + rows_under_way * 4)
            + COMPILED_BYTES
            + THREADS * BYTES_PER_PIXEL * extractor.size[0] * extractor.size[1],
            f"Holding {extractor.length} features for each of {len(data)} images",
            "Use fewer images, or shorter --features such as elf",
        )
    (vectors,) = vector_blocks(data, extractor, len(data))
    return vectors


def vector_blocks(data: Dataset, extractor: Extractor | None, rows: int) -> Iterator[np.ndarray]:
    """The data's feature vectors, `rows` at a time."""
    blocks = slices(len(data), rows)
    if data.features is not None:
        made_as = data.extracted_as and data.extracted_as[:2]
        if extractor and made_as not in (None, (extractor.features, extractor.size)):
            raise InputError(
                f"{data.name} holds features made as {made_as}, "
                f"but the model takes {extractor.features, extractor.size}."
            )
        yield from (data.features[block] for block in blocks)
    elif extractor is None:
        raise InputError(
            f"The model was fitted on feature vectors, so it cannot take the images of {data.name}."
        )
    elif data.images is not None:
        for block in blocks:
            pictures = map(Image.fromarray, data.images[block])
            yield extractor(np.stack([resized(picture, extractor.size) for picture in pictures]))
    else:
        yield from _from_files(data.files, extractor, blocks)


def _from_files(
    paths: np.ndarray, extractor: Extractor, blocks: list[slice]
) -> Iterator[np.ndarray]:
    cache = FeatureCache(extractor)
    keys = np.array([cache.key(path.read_bytes()) for path in paths], object)
    for path in paths[~cache.holds(keys)]:
        check_image(path)
    with progress_bar("Describing images", len(paths)) as advance:
        for block in blocks:
            vectors = np.empty((block.stop - block.start, extractor.length), extractor.dtype)
            missing = cache.fill(keys[block], vectors)
            advance(len(vectors) - len(missing))
            unsaved: list[int] = []
            batches = [missing[part] for part in slices(len(missing), IMAGES_AT_ONCE)]
            files = [paths[block][batch] for batch in batches]
            try:
                for batch, new in zip(
                    batches, in_threads(partial(_describe, extractor), files), strict=True
                ):
                    vectors[batch] = new
                    unsaved.extend(batch)
                    advance(len(batch))
                    if len(unsaved) >= STORED_AT_ONCE:
                        cache.store(keys[block][unsaved], vectors[unsaved])
                        unsaved.clear()
            finally:  # A damaged image or an interrupt keeps what was computed.
                cache.store(keys[block][unsaved], vectors[unsaved])
            yield vectors


def _describe(extractor: Extractor, paths: np.ndarray) -> np.ndarray:
    images = [read_image(path, extractor.size, extractor.stretch) for path in paths]
    return extractor(np.stack(images))
