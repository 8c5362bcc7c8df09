"""The sizes at which images are described, as (height, width)."""

import math

import numpy as np
from PIL import Image

Size = tuple[int, int]

PERSON_SIZE = (128, 48)  # What the hand-made descriptors were designed for.
PATCH = 14
LONGER_SIDE, LEAST_SHORTER_SIDE = 16 * PATCH, 8 * PATCH
PERSON_SIZE_FOR_DINOV2 = (LONGER_SIDE, LEAST_SHORTER_SIDE)


def size_for_dinov2(image_sizes: list[Size]) -> Size:
    """Whole patches, in about the median shape of these images."""
    log_ratio = float(np.median([math.log(height / width) for height, width in image_sizes]))
    patches = round(LONGER_SIDE * math.exp(-abs(log_ratio)) / PATCH)
    shorter = max(patches * PATCH, LEAST_SHORTER_SIDE)
    return (LONGER_SIDE, shorter) if log_ratio > 0 else (shorter, LONGER_SIDE)


def reduced_size(size: Size) -> Size:
    """A like shape with about a person's area, for the hand-made descriptors beside DINOv2."""
    height, width = size
    if max(size) >= 2 * min(size):
        return PERSON_SIZE if height > width else PERSON_SIZE[::-1]
    scale = math.sqrt(math.prod(PERSON_SIZE) / (height * width))
    return 8 * round(height * scale / 8), 8 * round(width * scale / 8)


def resampled(images: np.ndarray, size: Size) -> np.ndarray:
    """uint8 images at another size. They were resized before, so this filter blurs the least."""
    if images.shape[1:3] == size:
        return images
    copies = np.empty((len(images), *size, 3), np.uint8)
    for copy, image in zip(copies, images, strict=True):
        copy[:] = np.asarray(Image.fromarray(image).resize(size[::-1], Image.Resampling.LANCZOS))
    return copies
