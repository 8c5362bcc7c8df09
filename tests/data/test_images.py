import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image, ImageOps
from PIL.PngImagePlugin import putchunk

import kljax
from kljax import InputError
from kljax.data import images
from tests.support import person, write_image

SIZE = (48, 24)
PICTURE = person(0, 0)
GREY = PICTURE.convert("L")


def rotated(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    PICTURE.transpose(Image.Transpose.ROTATE_90).save(path, "PNG", exif=exif)


def sixteen_bits(form):
    return lambda path: Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257).save(path, form)


@pytest.mark.parametrize(
    ("save", "shown"),
    [
        (lambda path: GREY.save(path, "PNG"), GREY),
        (lambda path: PICTURE.quantize().save(path, "GIF"), PICTURE.quantize()),
        (lambda path: PICTURE.convert("RGBA").save(path, "PNG"), PICTURE),
        (lambda path: Image.new("RGBA", (5, 5)).save(path, "PNG"), Image.new("L", SIZE[::-1], 255)),
        (
            lambda path: PICTURE.convert("CMYK").save(path, "JPEG", quality=100, subsampling=0),
            PICTURE,
        ),
        (lambda path: PICTURE.resize((48, 96), Image.Resampling.NEAREST).save(path, "BMP"), None),
        (sixteen_bits("PNG"), GREY),
        (sixteen_bits("PPM"), GREY),
        (rotated, PICTURE),
        (lambda path: GREY.save(path, "AVIF", quality=100), GREY),
    ],
    ids=["grey", "palette", "opaque", "clear", "cmyk", "larger", "png16", "pgm16", "exif", "avif"],
)
def test_each_kind_is_read_as_a_viewer_shows_it(save, shown, tmp_path):
    save(tmp_path / "image")
    expected = np.asarray((shown or PICTURE).convert("RGB"), int)
    read = images.read_image(tmp_path / "image", SIZE)
    assert_allclose(read, expected, atol=3 if shown else 40)


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        (np.uint16, 0, 4095),
        (np.uint16, 29000, 31000),
        (np.float32, 280, 320),
        (np.float32, -5, 0.5),
    ],
    ids=["12 bits", "thermal", "kelvin", "signed"],
)
def test_an_image_that_uses_little_of_its_range_is_stretched(dtype, low, high, tmp_path):
    grey = np.arange(48 * 24).reshape(SIZE) % 256
    Image.fromarray((low + grey / 255 * (high - low)).astype(dtype)).save(tmp_path / "deep.tif")
    assert_allclose(images.read_image(tmp_path / "deep.tif", SIZE)[..., 0], grey, atol=1)
    # Models from before the stretch must go on reading images as they were fitted.
    assert len(np.unique(images.read_image(tmp_path / "deep.tif", SIZE, stretch=False))) <= 129


def test_a_hot_pixel_does_not_flatten_a_thermal_image(tmp_path):
    levels = np.uint16(3000 + np.arange(48 * 24).reshape(SIZE) % 256)
    levels[0, 0] = 65535
    Image.fromarray(levels).save(tmp_path / "deep.png")
    assert_allclose(
        images.read_image(tmp_path / "deep.png", SIZE)[1:, :, 0], levels[1:] - 3000, atol=2
    )


def test_twelve_bit_colour(tmp_path):
    colours = np.arange(48 * 24 * 3).reshape(*SIZE, 3) % 256
    rows = b"".join(b"\0" + row.tobytes() for row in (16 * colours).astype(">u2"))
    header = struct.pack(">IIBBBBB", 24, 48, 16, 2, 0, 0, 0)
    with (tmp_path / "deep.png").open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        for kind, body in ((b"IHDR", header), (b"IDAT", zlib.compress(rows)), (b"IEND", b"")):
            putchunk(file, kind, body)
    assert_allclose(images.read_image(tmp_path / "deep.png", SIZE), colours, atol=1)


@pytest.mark.parametrize("form", ["PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_every_orientation(form, orientation, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    GREY.save(tmp_path / "reference.png", exif=exif)
    GREY.save(tmp_path / "image", form, exif=exif, lossless=True)
    with Image.open(tmp_path / "reference.png") as image:
        upright = np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
    assert_allclose(images.read_image(tmp_path / "image", upright.shape[:2]), upright)


def test_an_exif_tag_of_the_wrong_type_does_no_harm(tmp_path):
    entries = struct.pack("<HHI4sHHI4s", 274, 3, 1, b"\3", 282, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)
    GREY.rotate(180).save(tmp_path / "odd.jpg", exif=exif, quality=100)
    assert_allclose(images.read_image(tmp_path / "odd.jpg", SIZE)[..., 0], GREY, atol=3)


def test_clutter_is_passed_over_and_odd_names_are_not(people):
    for name in (
        "Thumbs.db",
        ".DS_Store",
        "p0/._0.jpg",
        "README",
        "p1/notes.txt",
        "__MACOSX/p0/0.png",
    ):
        (people / name).parent.mkdir(parents=True, exist_ok=True)
        (people / name).write_bytes(b"clutter")
    for old, new in (("0.png", "0.PNG"), ("1.png", "1.jpg.png"), ("2.png", "2")):
        (people / "p2" / old).rename(people / "p2" / new)
    assert kljax.load_data(people).ids.tolist() == [f"p{n // 4}" for n in range(24)]


def test_a_wrapping_folder_and_split_folders_are_understood(tmp_path):
    for name in ("train/a/0.png", "train/b/0.png", "query/a/1.png"):
        write_image(tmp_path / "archive" / name)
    data = kljax.load_data(tmp_path)
    assert (data.ids.tolist(), data.split.tolist()) == (
        ["a", "a", "b"],
        ["query", "train", "train"],
    )


def test_an_image_outside_the_class_folders_is_named(people):
    write_image(people / "stray.png")
    with pytest.raises(InputError, match=r"stray\.png outside"):
        kljax.fit(people)


def test_too_many_pixels_are_refused_before_any_image_is_described(people, monkeypatch):
    Image.new("1", (9000, 9000)).save(people / "p5" / "huge.png")
    monkeypatch.setattr(kljax.features.Extractor, "__call__", lambda *_: pytest.fail("work began"))
    with pytest.raises(InputError, match=r"huge\.png has more than 80,000,000 pixels"):
        kljax.extract(people)
