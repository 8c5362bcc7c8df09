"""Find image files, and read each as the picture that a viewer shows."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from kljax.errors import InputError

MOST_PIXELS = 80_000_000
FORMATS = ("JPEG", "PNG", "BMP", "PPM", "GIF", "TIFF", "WEBP")
# Files with these endings are images, so one that cannot be read is an error and not clutter.
SUFFIXES = frozenset(
    [
        ".jpg",
        ".jpeg",
        ".jpe",
        ".jfif",
        ".png",
        ".bmp",
        ".pgm",
        ".ppm",
        ".pbm",
        ".pnm",
        ".gif",
        ".tif",
        ".tiff",
        ".webp",
        ".heic",
        ".heif",
        ".avif",
    ]
)


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def image_files(folder: Path, recursive: bool = True) -> list[Path]:
    """The images in a folder, sorted by name. Everything else is passed over."""
    found = []
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if is_clutter(entry.name):
            continue
        path = folder / entry.name
        if entry.is_dir():
            loops = entry.is_symlink() and folder.resolve().is_relative_to(path.resolve())
            found += image_files(path) if recursive and not loops else []
        elif is_image(path):
            found.append(path)
    return found


def is_image(path: Path) -> bool:
    if path.suffix.lower() in SUFFIXES:
        return True
    try:
        with Image.open(path, formats=FORMATS):
            return True
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError):
        return False


def check_image(path: Path) -> None:
    """Raise if the file's header is not an image's, or promises too many pixels."""
    with _opened(path):
        pass


def read_image(path: Path, size: tuple[int, int]) -> np.ndarray:
    """uint8 RGB, stretched to `size`, (height, width)."""
    return resized(read_picture(path, max(size)), size)


def read_picture(path: Path, longest_needed: int) -> Image.Image:
    """The image in RGB, upright, and with any transparency over white."""
    with _opened(path) as image:
        image.draft(None, (4 * longest_needed,) * 2)  # A large JPEG decodes faster at a fraction.
        ImageOps.exif_transpose(image, in_place=True)
        return _as_rgb(image)


def resized(image: Image.Image, size: tuple[int, int]) -> np.ndarray:
    return np.asarray(image.resize(size[::-1], Image.Resampling.BILINEAR))


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    too_large = InputError(
        f"{path} has more than {MOST_PIXELS:,} pixels. Crop it or scale it down."
    )
    try:
        with Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > MOST_PIXELS:
                raise too_large
            yield image
    except InputError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise too_large from None
    except UnidentifiedImageError:
        raise InputError(
            f"Cannot read the image {path}: it is damaged, or not one of {', '.join(FORMATS)}."
        ) from None
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"Cannot read the image {path}: {error}") from None


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion clips these at 255.
        levels = np.asarray(image, np.float32) * (255 if image.mode == "F" else 1 / 257)
        image = Image.fromarray(np.rint(levels).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
