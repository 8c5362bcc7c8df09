from .extractor import Extractor
from .gabor_stripes import elf
from .gaussian_strips import gog
from .local_maxima import lomo, lomo_colour
from .textures import texture
from .thumbnails import pixels

__all__ = ["Extractor", "elf", "gog", "lomo", "lomo_colour", "pixels", "texture"]
