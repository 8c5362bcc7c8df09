import json
import pickle
import resource
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import save_file

import kljax
from kljax import InputError
from kljax.workflows import model_file
from kljax.workflows.methods import METHODS, make_learner
from tests.support import identities, write_people

STORED = Path(__file__).parent / "format_1"
X, y, _ = identities()


@pytest.fixture
def saved(tmp_path):
    kljax.save(kljax.XQDA().fit(X, y), tmp_path / "model")
    return tmp_path / "model"


def test_a_new_process_gives_the_same_distances(tmp_path):
    methods = [
        *METHODS,
        "kissme:psd=false",
        "kl-discriminant:kernel=rbf,blocks=[[1,2],[2,1]]",
        "kl-discriminant:pca=3",
    ]
    models = [make_learner(method).fit(X, np.strings.add("é", y.astype(str))) for method in methods]
    for number, model in enumerate(models):
        kljax.save(model, tmp_path / f"{number:02}.kljax")
    script = f"""
import kljax, numpy, pathlib
from tests.support import identities
X, folder = identities()[0], pathlib.Path({str(tmp_path)!r})
for path in folder.glob("*.kljax"):
    model = kljax.load(path)
    found = model.pairwise_distances(X + 1, X), model.predict(X), repr(model)
    numpy.savez(path.with_suffix(".npz"), *found)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    for number, model in enumerate(models):
        with np.load(tmp_path / f"{number:02}.npz") as found:
            assert_allclose(found["arr_0"], model.pairwise_distances(X + 1, X), rtol=1e-12)
            assert_array_equal(found["arr_1"], model.predict(X))
            assert found["arr_2"] == repr(model)


@pytest.mark.parametrize(
    "path",
    sorted({*STORED.parent.glob("format_*/*.kljax")} - {STORED / "matcher.kljax"}),
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_stored_files_give_their_stored_distances(path, tmp_path):
    expected = json.loads((path.parent / "expected.json").read_text())
    kljax.save(kljax.load(path), tmp_path / "again")
    for model in map(kljax.load, (path, tmp_path / "again")):
        found = model.pairwise_distances(expected["rows"], expected["rows"])
        assert_allclose(found, expected[path.stem], atol=1e-9)
        if path.stem == "matcher":
            assert model.threshold == pytest.approx(expected["threshold"])


def test_a_file_of_format_1_can_be_enrolled_into(tmp_path):
    old, path = kljax.load(STORED / "matcher.kljax"), tmp_path / "model"
    path.write_bytes((STORED / "matcher.kljax").read_bytes())
    kljax.enrol(path, write_people(tmp_path / "new", [30]), path)
    queries = write_people(tmp_path / "queries", [4, 30], [9])
    before, after = (kljax.classify(model, queries) for model in (old, path))
    assert (before.ids[1], after.ids.tolist()) == ("p4", ["p30", "p4"])
    assert after.distances[1] == pytest.approx(before.distances[1])
    assert kljax.load(path).extractor == old.extractor


def test_a_change_to_any_byte_is_refused_or_changes_nothing(saved):
    whole, expected = saved.read_bytes(), kljax.load(saved).decision_function(X)
    refused = 0
    for place in range(len(whole)):
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            assert_array_equal(kljax.load(saved).decision_function(X), expected)
        except InputError:
            refused += 1
    assert refused > len(whole) - 8


def test_a_model_with_its_own_feature_function_asks_for_it(people, tmp_path):
    def colours(images):
        return images.reshape(len(images), 4, -1, 3).mean(axis=2).reshape(len(images), -1)

    fitted = kljax.fit(people, tmp_path / "model", "xqda", colours)
    with pytest.raises(InputError, match=r"colours.*features="):
        kljax.classify(tmp_path / "model", people)
    found = kljax.classify(kljax.load(tmp_path / "model", features=colours), people)
    assert_array_equal(found.distances, kljax.classify(fitted, people).distances)


def test_a_matcher_of_format_1_still_reads_images_the_same_way(tmp_path):
    expected = json.loads((STORED / "expected.json").read_text())["matcher"]
    matcher = kljax.load(STORED / "matcher.kljax")
    answers = kljax.classify(matcher, write_people(tmp_path, range(4, 8), [9]))
    assert answers.ids.tolist() == expected["ids"]
    found = [*answers.distances, matcher.threshold]
    # Before version 13, Pillow shrinks some pixels to a level one apart.
    assert_allclose(found, expected["distances_and_threshold"], rtol=0.01, atol=0.01)


def test_a_custom_optimizer_is_stored_as_its_description(tmp_path):
    kljax.save(kljax.KLMetric(solver=optax.lbfgs()).fit(X, y), tmp_path / "model")
    assert kljax.load(tmp_path / "model").solver.startswith("optax optimizer")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda b: b[:-9],
        lambda b: b[:40],
        lambda b: b"",
        lambda b: pickle.dumps(print),
        lambda b: b[:-40] + bytes([b[-40] ^ 1]) + b[-39:],
        lambda b: b.replace(b"XQDA", b"load"),
    ],
    ids=["cut short", "header only", "empty", "pickle", "one bit", "not a learner"],
)
def test_a_damaged_or_foreign_file(saved, spoil):
    saved.write_bytes(spoil(saved.read_bytes()))
    with pytest.raises(InputError, match="not a kljax model"):
        kljax.load(saved)


def test_other_tensors_and_newer_versions(saved):
    for metadata, message in (
        (None, "not a kljax model"),
        ({"kljax": '{"version": 3}'}, "version 3.*Upgrade"),
    ):
        save_file({"weights": X}, saved, metadata)
        with pytest.raises(InputError, match=message):
            kljax.load(saved)


def interrupted_halfway(_, path, __):
    path.write_text("half")
    raise KeyboardInterrupt  # Not a real SIGINT, which a background job ignores.


@pytest.mark.parametrize("mishap", ["not finite", "interrupt", "full disk"])
def test_a_failed_save_leaves_the_earlier_model(saved, mishap, monkeypatch):
    before, model = saved.read_bytes(), kljax.KLMetric().fit(X, y)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    if mishap == "not finite":
        model.metric_ = jax.tree.map(lambda leaf: leaf * np.nan, model.metric_)
    elif mishap == "interrupt":
        monkeypatch.setattr(model_file, "save_file", interrupted_halfway)
    else:
        resource.setrlimit(resource.RLIMIT_FSIZE, (300, limits[1]))
    try:
        with pytest.raises((InputError, KeyboardInterrupt, OSError)):
            kljax.save(model, saved)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
