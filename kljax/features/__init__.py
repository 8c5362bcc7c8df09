"""Images in, vectors out."""

from kljax.features.extractor import Extractor
from kljax.features.gabor_stripes import elf
from kljax.features.gaussian_strips import gog
from kljax.features.local_maxima import lomo, lomo_colour
from kljax.features.textures import texture
from kljax.features.thumbnails import pixels

__all__ = ["Extractor", "elf", "gog", "lomo", "lomo_colour", "pixels", "texture"]
