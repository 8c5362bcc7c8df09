import unicodedata

import numpy as np
import pytest

import kljax
from kljax import InputError, load_data
from kljax.labels import encode
from tests.support import write_image

SHOTS = [(person, shot) for person in range(1, 5) for shot in range(4)]


def tree(folder, form, parts=("train", "train", "test", "test")):
    """Four shots of four people, from two cameras. Gives the data, and each image's own fields."""
    truth = {}
    for person, shot in SHOTS:
        fields = {"id": person, "camera": shot % 2 + 1, "part": parts[shot], "shot": shot}
        truth[write_image(folder / form.format(**fields), person, shot)] = fields
    data = load_data(folder)
    return data, {key: np.array([truth[path][key] for path in data.paths]) for key in fields}


@pytest.mark.parametrize(
    ("form", "parts"),
    [
        ("{part}/p{id}/{shot}.png", ("train", "train", "val", "val")),
        ("{part}/p{id}/{shot}.png", ("Training", "Training", "valid", "valid")),
        ("all/{part}_set/p{id}/{shot}.png", ("train", "train", "test", "test")),
        ("{part}/images/p{id}/{shot}.png", ("train", "train", "test", "test")),
        ("seg_{part}/seg_{part}/p{id}/{shot}.png", ("train", "train", "test", "test")),
        ("p{id}/{part}/{shot}.png", ("train", "train", "test", "test")),
    ],
)
def test_a_tree_with_a_test_part_is_fitted_on_one_and_scored_on_the_other(form, parts, tmp_path):
    data, truth = tree(tmp_path, form, parts)
    assert encode(data.ids).tolist() == encode(truth["id"]).tolist()
    (split,) = kljax.make_splits(data)
    assert (set(truth["shot"][split.train]), set(truth["shot"][split.query])) == ({0, 1}, {2, 3})
    outcome = kljax.benchmark(data, "euclidean", "thumbnail")
    assert (outcome.protocol, outcome.gallery, outcome.results[0].cmc[0]) == ("official", 4, 1)


def test_the_test_part_is_scored_and_the_validation_part_is_not_trained_on(tmp_path):
    data, truth = tree(tmp_path, "{part}/p{id}/{shot}.png", ("train", "train", "val", "test"))
    (split,) = kljax.make_splits(data)
    assert (set(truth["shot"][split.train]), set(truth["shot"][split.query])) == ({0, 1}, {3})


def test_test_classes_that_are_not_in_training_are_ranked_against_each_other(tmp_path):
    data, _ = tree(tmp_path, "{part}/{part}{id}/{shot}.png")
    outcome = kljax.benchmark(data, "euclidean", "thumbnail")
    assert (outcome.gallery, outcome.results[0].mean_ap) == (8, 1)


@pytest.mark.parametrize(
    "form",
    [
        "{part}/{id:04}/{id:04}_c{camera}s1_{shot:06}_03.jpg",
        "image_{part}/{id:04}_c{camera:03}_{shot:08}_0.jpg",
        "{id:04}_c{camera}_{shot}.png",
        "p{id}/gate_cam{camera}_{shot}.png",
        "p{id}/camera{camera}/{shot}.png",
        "cam_{camera}/p{id}/{shot}.png",
        "cam{camera}/person_{id:03}_{shot}.png",
    ],
)
def test_cameras_in_folders_and_names(form, tmp_path):
    data, truth = tree(tmp_path, form, ("train", "query", "test", "test"))
    assert encode(data.ids).tolist() == encode(truth["id"]).tolist()
    assert encode(data.cameras).tolist() == encode(truth["camera"]).tolist()
    if data.split is not None:
        assert len(data.part("gallery")) == 8


def test_probes_and_a_gallery_with_distractors(tmp_path):
    write_image(tmp_path / "gallery/0000_3_9.png")
    for person, shot in SHOTS:
        write_image(
            tmp_path / ("gallery" if shot else "probe") / f"{person:04}_{shot}_9.png", person, shot
        )
    data = load_data(tmp_path)
    for split in kljax.make_splits(data):
        assert set(data.ids[split.gallery]) == {0, *data.ids[split.query]}
        assert set(data.ids[split.train]) == {1, 2, 3, 4} - set(data.ids[split.query])


def test_folders_beside_a_split_are_left_out_and_named(tmp_path):
    write_image(tmp_path / "samples/a/0.png")
    write_image(tmp_path / "test/unknown/0.png")
    data, _ = tree(tmp_path, "{part}/p{id}/{shot}.png", ("train", "train", "val", "val"))
    assert data.origin.endswith("left out: samples/, test/")


def test_a_class_may_be_called_train(tmp_path):
    data, _ = tree(tmp_path, "{part}/{id}.png", ("train", "bus", "car", "tram"))
    assert (data.split, set(data.ids)) == (None, {"train", "bus", "car", "tram"})


@pytest.mark.parametrize(
    ("form", "parts", "message"),
    [
        ("images/{part}/{id}x{shot}.png", ("train", "val") * 2, "has no ids"),
        ("{part}/images/{id}x{shot}.png", ("train", "val") * 2, "has no ids"),
        ("{part}/{id}x{shot}.png", ("images", "masks") * 2, "images, masks, has no ids"),
        ("{part}/p{id}/{shot}.png", ("train", "extra") * 2, "classes or parts of a split"),
    ],
)
def test_folders_that_are_not_classes(form, parts, message, tmp_path):
    with pytest.raises(InputError, match=message):
        _ = tree(tmp_path, form, parts)[0].labels


def test_nested_classes_are_the_outer_folders_unless_the_leaves_are_asked_for(tmp_path):
    data, _ = tree(tmp_path, "kind{camera}/p{id}/{shot}.png")
    assert "2 classes" in data.describe()
    assert "--id-column leaf takes the inner ones" in data.describe()
    assert load_data(tmp_path, roles={"leaf": "id"}).ids[0] == "kind1/p1"


def test_names_in_either_unicode_form(tmp_path):
    write_image(tmp_path / unicodedata.normalize("NFD", "Zoë") / "0.png")
    (tmp_path / "list.csv").write_text("path,id\nZoë/0.png,Zoë", "utf-8")
    assert load_data(tmp_path).ids == load_data(tmp_path / "list.csv").ids == ["Zoë"]
