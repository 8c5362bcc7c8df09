"""Feature settings: which descriptors, at what image size, and how their vectors are laid out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from kljax.errors import InputError
from kljax.features import gabor_stripes, gaussian_strips, local_maxima, textures
from kljax.features.thumbnails import pixels

FUSED = "fused"
FUSED_PARTS = "lomo+mirror,lomo-colour+mirror,elf+root+mirror,gog+mirror,texture+mirror"
PERSON_SIZE = (128, 48)
SMALLEST_SIDE, LARGEST_SIDE = 32, 512
UPPER_REGION = 0.58  # Of the height: a standing person down to the hips.


@dataclass(frozen=True)
class _Descriptor:
    describe: Callable[[np.ndarray], np.ndarray]
    # For an image size: each block's features, as the share of the height at which each lies.
    heights: Callable[[int, int], list[np.ndarray]]
    mirror_order: Callable[[], np.ndarray] | None = None


def _pixel_heights(height: int, width: int, cell: int) -> list[np.ndarray]:
    return [np.repeat((np.arange(height // cell) + 0.5) * cell / height, width // cell * 3)]


DESCRIPTORS = {
    "lomo": _Descriptor(local_maxima.lomo, local_maxima.heights),
    "lomo-colour": _Descriptor(
        local_maxima.lomo_colour, lambda *size: local_maxima.heights(*size)[:1]
    ),
    "elf": _Descriptor(gabor_stripes.elf, gabor_stripes.heights, gabor_stripes.mirror_order),
    "gog": _Descriptor(gaussian_strips.gog, gaussian_strips.heights, gaussian_strips.mirror_order),
    "texture": _Descriptor(textures.texture, textures.heights),
    "pixels": _Descriptor(pixels, partial(_pixel_heights, cell=1)),
    "thumbnail": _Descriptor(partial(pixels, cell=4), partial(_pixel_heights, cell=4)),
}


@dataclass(frozen=True)
class Extractor:
    """Turns images of `size`, (height, width), into vectors.

    `features` is "fused", the recommended set, or descriptors joined by commas. After a name,
    "+root" takes the square root and "+mirror" averages with the mirror image's descriptor.
    `stretch` says whether 12-bit and thermal image files are spread over the eight bits.

    >>> Extractor("lomo,elf+root+mirror").blocks
    [26960, 2688]
    """

    features: str = FUSED
    size: tuple[int, int] = PERSON_SIZE
    stretch: bool = True

    def __post_init__(self) -> None:
        for name, *steps in self._parts:
            if name not in DESCRIPTORS or not set(steps) <= {"root", "mirror"}:
                raise InputError(
                    f"Unknown features {self.features!r}. Give {FUSED!r}, or any of "
                    f"{', '.join(DESCRIPTORS)} joined by commas, "
                    "each with optional +root and +mirror."
                )
        smallest = 1 if all(name == "pixels" for name, *_ in self._parts) else SMALLEST_SIDE
        if not smallest <= min(self.size) <= max(self.size) <= LARGEST_SIDE:
            raise InputError(
                f"Each side of the image size must be from {smallest} to {LARGEST_SIDE} pixels, "
                f"not {self.size[0]}x{self.size[1]}."
            )

    def __call__(self, images: np.ndarray) -> np.ndarray:
        vectors = np.hstack([_describe(images, name, steps) for name, *steps in self._parts])
        if self.features == FUSED:
            vectors = np.hstack([vectors[:, run] for run in self._runs_by_region])
        return vectors.astype(self.dtype, copy=False)

    @property
    def dtype(self) -> np.dtype:
        """The fused set is long, and half precision halves its memory and its cache."""
        return np.dtype(np.float16 if self.features == FUSED else np.float32)

    @property
    def length(self) -> int:
        return sum(map(len, self._heights))

    @property
    def blocks(self) -> list[int] | list[list[int]]:
        """The lengths of the parts that need a scale of their own, for `KLDiscriminant`.

        The fused set lists every block's upper region, and then every block's lower one.
        """
        if self.features != FUSED:
            return [len(heights) for heights in self._heights]
        upper = [int(np.count_nonzero(heights <= UPPER_REGION)) for heights in self._heights]
        return [upper, [len(heights) - n for heights, n in zip(self._heights, upper, strict=True)]]

    @cached_property
    def _parts(self) -> list[list[str]]:
        text = FUSED_PARTS if self.features == FUSED else self.features
        return [part.strip().split("+") for part in text.split(",")]

    @cached_property
    def _heights(self) -> list[np.ndarray]:
        blocks = []
        for name, *_ in self._parts:
            parts = DESCRIPTORS[name].heights(*self.size)
            # LOMO alone keeps its published balance of colour and texture.
            blocks += (
                [np.concatenate(parts)] if name == "lomo" and self.features != FUSED else parts
            )
        return blocks

    @cached_property
    def _runs_by_region(self) -> list[slice]:
        order = np.argsort(np.concatenate(self._heights) > UPPER_REGION, kind="stable")
        runs = np.split(order, np.flatnonzero(np.diff(order) != 1) + 1)
        return [slice(run[0], run[-1] + 1) for run in runs]


def _describe(images: np.ndarray, name: str, steps: list[str]) -> np.ndarray:
    descriptor = DESCRIPTORS[name]

    def describe(stack: np.ndarray) -> np.ndarray:
        vectors = descriptor.describe(stack)
        return np.copysign(np.sqrt(np.abs(vectors)), vectors) if "root" in steps else vectors

    vectors = describe(images)
    if "mirror" not in steps:
        return vectors
    if descriptor.mirror_order is None:
        return (vectors + describe(images[:, :, ::-1])) / 2
    return (vectors + vectors.take(descriptor.mirror_order(), axis=1)) / 2
