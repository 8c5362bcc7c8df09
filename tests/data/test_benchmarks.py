import shutil
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import numpy as np
import pytest
from scipy.io import loadmat

import kljax
from kljax import InputError, load_data
from kljax.data.download import images_digest
from kljax.data.sources import find_source
from kljax.workflows.ranking import relevance_of
from tests.support import write_image

VIPER = ["cam_a/000_45.bmp", "cam_a/003_0.bmp", "cam_b/000_90.bmp", "cam_b/003_0.bmp"]
MARKET = [
    "bounding_box_train/0002_c1s1_000451_03.jpg",
    "query/0007_c2s1_000001_00.jpg",
    "bounding_box_test/-1_c1s1_000001_01.jpg",
    "bounding_box_test/0000_c1s1_000001_02.jpg",
    "bounding_box_test/0007_c3s1_000001_03.jpg.jpg",
    *(f"gt_bbox/0007_c{camera}s1_00000{n}_00.jpg" for n, camera in enumerate([2, 2, 3])),
]
DUKE = [
    "bounding_box_train/0001_c2_f0046182.jpg",
    "query/0005_c2_f0046985.jpg",
    "bounding_box_test/0005_c8_f0051341.jpg",
]


def tree(folder, names):
    for number, name in enumerate(names):
        write_image(folder / name, number)
    return folder


@pytest.mark.parametrize("from_above", [False, True])
@pytest.mark.parametrize(
    ("name", "files", "ids", "cameras"),
    [
        ("VIPeR", VIPER, [0, 3, 0, 3], [0, 0, 1, 1]),
        ("CAVIAR4REID", ["CAVIARa/0001001.jpg", "CAVIARa/0072020.jpg"], [1, 72], None),
        (
            "3DPeS",
            ["RGB/139_1_FRAME_2_RGB.bmp", "RGB/20_1_FRAME_2_RGB.bmp", "RGB/20_B_7_FRAME_1_RGB.bmp"],
            [20, 20],
            None,
        ),
        ("CUHK01", [f"campus/097100{n}.png" for n in (1, 2, 3, 4)], [971] * 4, [0, 0, 1, 1]),
        ("Market-1501", MARKET, [2, 7, 0, 7], [1, 2, 1, 3]),
        ("DukeMTMC-reID", DUKE, [1, 5, 5], [2, 2, 8]),
    ],
)
def test_layouts(name, files, ids, cameras, from_above, tmp_path):
    folder = tree(tmp_path / "unpacked", files)
    data = load_data(tmp_path if from_above else folder)
    assert (data.name, data.ids.tolist()) == (name, ids)
    assert (None if data.cameras is None else data.cameras.tolist()) == cameras


@pytest.mark.parametrize("files", [VIPER[1::2], [name.replace("0002", "0009") for name in MARKET]])
def test_a_users_own_images_are_not_named_after_a_benchmark(files, tmp_path):
    assert load_data(tree(tmp_path / "warehouse", files)).name == "warehouse"


@pytest.mark.parametrize("folders", [("train", "test"), ("mask_train_v2", "mask_test_v2")])
def test_msmt17(folders, tmp_path):
    for role, camera in (("train", 1), ("val", 2), ("query", 3), ("gallery", 15)):
        name = f"0000/0000_000_{camera:02}_0303morning_0015_0.jpg"
        write_image(tmp_path / folders[role in ("query", "gallery")] / name)
        (tmp_path / f"list_{role}.txt").write_text(f"{name} 0\n")
    data = load_data(tmp_path)
    assert data.cameras.tolist() == [1, 3, 15]
    assert data.ids[0] != data.ids[1] == data.ids[2]
    assert all(path.exists() for path in data.paths)


def test_market_drops_junk_keeps_distractors_and_pools_multiple_queries(tmp_path):
    data = load_data(tree(tmp_path, MARKET))
    assert kljax.evaluate(
        [[1, 2]], data.part("query").ids, data.part("gallery").ids
    ).first_ranks == [2]
    assert load_data(tmp_path, multiple_query=True).part("query").sets.tolist() == ["0007_c2"] * 2


def test_good_and_junk_equal_markets_own_lists(real_data):
    folder = real_data("Market-1501-v15.09.15")
    data = load_data(folder)
    queries, gallery = data.part("query"), data.part("gallery")
    listed = sorted(path.name for path in (folder / "bounding_box_test").glob("*.jpg"))
    numbers = np.searchsorted(listed, [path.name for path in gallery.paths]) + 1
    assert (len(queries), len(gallery), len(listed)) == (3368, 15913, 19732)
    for path, columns, good, count in zip(
        queries.paths, *relevance_of(queries, gallery).of(slice(None)), strict=True
    ):
        for kind, chosen in (("good", good), ("junk", ~good)):
            theirs = loadmat(folder / "gt_query" / f"{path.name.split('.')[0]}_{kind}.mat")[
                f"{kind}_index"
            ]
            # Indices count from 1, and an empty list is stored as 0.
            assert set(theirs.ravel()) - {0} == set(numbers[columns[:count][chosen[:count]]])


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("VIPeR", "kljax download VIPeR"),
        ("Market-1501-v15", "liangzheng.org.*unpack it as"),
        ("DukeMTMC-reID", "withdrew"),
    ],
)
def test_a_missing_data_set_says_where_to_get_it(name, advice, tmp_path):
    with pytest.raises(InputError, match=advice):
        load_data(tmp_path / name)


@pytest.fixture
def served(tmp_path):
    """A small VIPeR, zipped and served on loopback."""
    digest = images_digest(load_data(tree(tmp_path / "source" / "VIPeR", VIPER)))
    shutil.make_archive(tmp_path / "viper", "zip", tmp_path / "source")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield replace(
            find_source("viper"),
            where=f"http://127.0.0.1:{server.server_port}/viper.zip",
            digest=digest,
        )
        server.shutdown()


def test_download_checks_the_images_and_cites(served, tmp_path):
    with pytest.raises(InputError, match=r"404.*unpack it as"):
        kljax.download(replace(served, where=served.where + "x"), tmp_path / "data")
    assert not list((tmp_path / "data").iterdir())
    folder, citation = kljax.download(served, tmp_path / "data")
    assert (len(load_data(folder)), citation[:4]) == (4, "Gray")
    assert kljax.download(served, tmp_path / "data")[0] == folder


@pytest.mark.parametrize("extra", ["cam_a/004_0.bmp", "cam_a/oddly_named.bmp"])
def test_an_archive_that_does_not_match_is_kept(extra, served, tmp_path):
    write_image(tmp_path / "source" / "VIPeR" / extra)
    shutil.make_archive(tmp_path / "viper", "zip", tmp_path / "source")
    with pytest.raises(InputError, match="digest came from another copy") as raised:
        kljax.download(served, tmp_path / "data")
    (kept,) = (tmp_path / "data").iterdir()
    assert kept.read_bytes() == (tmp_path / "viper.zip").read_bytes()
    assert f"kept as {kept}." in str(raised.value)


def test_duke_is_never_downloaded():
    with pytest.raises(InputError, match="withdrew"):
        kljax.download("DukeMTMC-reID")


@pytest.mark.parametrize("name", ["VIPeR", "CAVIAR4REID", "3DPeS"])
def test_recorded_digests(name, real_data):
    assert images_digest(load_data(real_data(name))) == find_source(name).digest
