"""Feature settings: which descriptors, at what image size, and how their vectors are laid out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from kljax.errors import InputError
from kljax.runtime.arrays import as_numbers

if TYPE_CHECKING:
    from kljax.features.descriptors import Descriptor

FeatureFunction = Callable[[np.ndarray], ArrayLike]

FUSED = "fused"
FUSED_PARTS = "lomo+mirror,lomo-colour+mirror,elf+root+mirror,gog+mirror,texture+mirror"
PERSON_SIZE = (128, 48)
SMALLEST_SIDE, LARGEST_SIDE = 32, 512
LARGEST_SIDE_FOR_A_FUNCTION = 2048
UPPER_REGION = 0.58  # Of the height: a standing person down to the hips.

# The feature cache is keyed by these. Raise a descriptor's version whenever its output changes.
VERSIONS = {
    "lomo": 1,
    "lomo-colour": 1,
    "elf": 1,
    "gog": 1,
    "texture": 1,
    "pixels": 1,
    "thumbnail": 1,
}
ASSEMBLY_VERSION = 1  # Of what is done with their output: +root, +mirror and the fused set.


@dataclass(frozen=True)
class Extractor:
    """Turns images into feature vectors, with built-in descriptors or a function of your own.

    Call it on uint8 RGB images of shape (n, height, width, 3) to get an (n, d) NumPy array. The
    call resizes nothing. `extract`, `fit`, `benchmark` and `evaluate_model` take an extractor as
    their `features`, and resize each image to its `size` first.

    Args:
        features: "fused" (the recommended set), descriptors joined by commas, or a function.
            The descriptors are lomo, lomo-colour, elf, gog, texture, pixels and thumbnail.
            After a name, "+root" takes the square root, and "+mirror" averages with the mirror
            image's descriptor. A function maps a batch of images to an (n, d) NumPy or JAX
            array. It is called from one thread, and its output is never cached.
        size: the (height, width) that images are resized to.
        stretch: whether to spread 12-bit and thermal image files over the full eight bits.

    Example:
        >>> import numpy as np
        >>> from kljax.features import Extractor
        >>> def mean_colour(images):
        ...     return images.mean(axis=(1, 2))
        >>> Extractor(mean_colour, size=(8, 8))(np.zeros((2, 8, 8, 3), np.uint8)).shape
        (2, 3)
        >>> Extractor("lomo,elf+root+mirror").blocks
        [26960, 2688]
    """

    features: str | FeatureFunction = FUSED
    size: tuple[int, int] = PERSON_SIZE
    stretch: bool = True

    def __post_init__(self) -> None:
        if not callable(self.features) and not self._names_descriptors():
            raise InputError(
                f"Unknown features {self.features!r}. Give {FUSED!r}, or any of "
                f"{', '.join(VERSIONS)} joined by commas, each with optional +root and +mirror."
            )
        if np.shape(self.size) != (2,) or np.asarray(self.size).dtype.kind not in "iu":
            raise InputError(f"The image size is (height, width) in pixels, not {self.size!r}.")
        object.__setattr__(self, "size", tuple(map(int, self.size)))  # A file gives a list.
        smallest = 1 if all(name == "pixels" for name, *_ in self._parts) else SMALLEST_SIDE
        largest = LARGEST_SIDE_FOR_A_FUNCTION if callable(self.features) else LARGEST_SIDE
        if not smallest <= min(self.size) <= max(self.size) <= largest:
            raise InputError(
                f"Each side of the image size must be from {smallest} to {largest} pixels, "
                f"not {self.size[0]}x{self.size[1]}."
            )

    def __call__(self, images: np.ndarray) -> np.ndarray:
        if callable(self.features):
            return self._checked(self.features(images), len(images))
        vectors = np.hstack(
            [_descriptor(name).describe(images, steps) for name, *steps in self._parts]
        )
        if self.features == FUSED:
            vectors = np.hstack([vectors[:, columns] for columns in self._slices_by_region])
        return vectors.astype(self.dtype, copy=False)

    def description(self) -> dict[str, Any]:
        """The settings as a dictionary that JSON can hold. A function appears by name only.

        Returns:
            `size`, `stretch`, and either `features` (descriptors) or `function` (its name).

        Example:
            >>> from kljax.features import Extractor
            >>> Extractor("lomo").description()
            {'features': 'lomo', 'size': [128, 48], 'stretch': True}
        """
        kind = "function" if callable(self.features) else "features"
        return {kind: self.name, "size": list(self.size), "stretch": bool(self.stretch)}

    @classmethod
    def from_description(
        cls, description: Mapping[str, Any], function: FeatureFunction | None = None
    ) -> "Extractor":
        """Rebuild an extractor from its `description()`. No code is imported.

        Args:
            description: what `description()` gave. If it lacks `stretch`, that is False.
            function: the function that the description names, if it names one. Without it the
                extractor still records how vectors were made, but raises `InputError` on images.

        Example:
            >>> from kljax.features import Extractor
            >>> Extractor.from_description({"features": "elf", "size": [64, 32]})
            Extractor(features='elf', size=(64, 32), stretch=False)
        """
        if "function" in description:
            features = _AbsentFunction(description["function"]) if function is None else function
        elif function is None:
            features = description["features"]
        else:
            raise InputError(
                f"The features are kljax's own {description['features']!r}, "
                "so a function does not apply."
            )
        return cls(features, description["size"], description.get("stretch", False))

    @property
    def name(self) -> str:
        """The text that results show: the descriptors as given, or the function's name."""
        if isinstance(self.features, str):
            return self.features
        function = self.features.func if isinstance(self.features, partial) else self.features
        return getattr(function, "__name__", type(function).__name__)

    @property
    def version(self) -> tuple[int, ...] | None:
        """Numbers that change whenever the output does. None for a function, which has none."""
        if callable(self.features):
            return None
        return ASSEMBLY_VERSION, *(VERSIONS[name] for name, *_ in self._parts)

    @property
    def dtype(self) -> np.dtype:
        """float32, or float16 for the long fused set, which halves its memory and its cache."""
        return np.dtype(np.float16 if self.features == FUSED else np.float32)

    @property
    def length(self) -> int:
        """The number of features. A function is called on one blank image to find it."""
        if callable(self.features):
            return np.shape(self.features(np.zeros((1, *self.size, 3), np.uint8)))[-1]
        return sum(map(len, self._heights))

    @property
    def blocks(self) -> list[int] | list[list[int]]:
        """The lengths of the parts that need a scale of their own, for `KLDiscriminant`.

        The fused set gives two lists: every block's upper region, then every block's lower one.
        A function's output has no known parts, so its list is empty.
        """
        if self.features != FUSED:
            return [len(heights) for heights in self._heights]
        upper = [int(np.count_nonzero(heights <= UPPER_REGION)) for heights in self._heights]
        return [upper, [len(heights) - n for heights, n in zip(self._heights, upper, strict=True)]]

    def _names_descriptors(self) -> bool:
        return bool(self._parts) and all(
            name in VERSIONS and set(steps) <= {"root", "mirror"} for name, *steps in self._parts
        )

    def _checked(self, output: ArrayLike, count: int) -> np.ndarray:
        """A function's output for `count` images, as finite float32 rows."""
        wanted = f"The feature function {self.name} must give numbers of shape ({count}, d)"
        try:
            vectors = as_numbers(output)
        except ValueError:
            raise InputError(f"{wanted}, but its rows differ in length.") from None
        is_table = vectors.ndim == 2 and len(vectors) == count and vectors.shape[1] > 0
        if not is_table or vectors.dtype.kind not in "fiub":
            raise InputError(
                f"{wanted}, one row for each image, not {vectors.dtype} of shape {vectors.shape}."
            )
        with np.errstate(over="ignore"):
            vectors = vectors.astype(self.dtype)
        if not np.isfinite(vectors).all():
            raise InputError(
                f"The feature function {self.name} gave NaN, infinity, or a number too large for "
                "float32. Features must be finite."
            )
        return vectors

    @cached_property
    def _parts(self) -> list[list[str]]:
        """For each descriptor: its name, then its steps."""
        if not isinstance(self.features, str):
            return []
        text = FUSED_PARTS if self.features == FUSED else self.features
        return [part.strip().split("+") for part in text.split(",")]

    @cached_property
    def _heights(self) -> list[np.ndarray]:
        """For each block: the share of the image's height at which each feature lies."""
        blocks = []
        for name, *_ in self._parts:
            parts = _descriptor(name).heights(*self.size)
            # LOMO alone keeps its published balance of colour and texture.
            blocks += (
                [np.concatenate(parts)] if name == "lomo" and self.features != FUSED else parts
            )
        return blocks

    @cached_property
    def _slices_by_region(self) -> list[slice]:
        """Slices of the columns that put the upper region's features before the lower one's."""
        order = np.argsort(np.concatenate(self._heights) > UPPER_REGION, kind="stable")
        spans = np.split(order, np.flatnonzero(np.diff(order) != 1) + 1)
        return [slice(span[0], span[-1] + 1) for span in spans]


class _AbsentFunction:
    """Stands in for a user's function, of which a file holds only the name."""

    def __init__(self, name: str) -> None:
        self.__name__ = str(name)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        raise InputError(
            f"This model describes images with the function {self.__name__}, and a file holds no "
            "code. Give it feature vectors, or pass the function in Python: "
            "`kljax.load(path, features=function)`."
        )


def _descriptor(name: str) -> "Descriptor":
    from kljax.features.descriptors import DESCRIPTORS  # Here, since vectors need no JAX.

    return DESCRIPTORS[name]
