"""Arrays, tables and output files as users hand them over."""

import os
import stat
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from jax.numpy import bfloat16
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import kljax
from kljax import InputError
from tests.support import LEARNERS, identities

X, y, _ = identities(6, 4, 3, noise=0.05)
COLUMNS = dict(zip(["length", "width", "mass"], X.T, strict=True))
REVERSED = {name.upper(): values for name, values in reversed(COLUMNS.items())}


def table(name, columns, **options):
    pl.DataFrame(columns).write_csv(name, **options)
    return name


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return kljax.fit(table("train.csv", {"id": y} | COLUMNS), "model", "euclidean")


def test_columns_are_matched_by_name_along_every_route(model):
    kljax.extract("train.csv", "train.npz")
    kljax.save(kljax.Euclidean().fit(pl.DataFrame(COLUMNS), y), "by hand")
    queries = [
        table("a.csv", REVERSED | {"age": y * 99, "id": ["NA"] * 24}),
        table("b.csv", COLUMNS),
    ]
    for source in (model, kljax.fit("train.npz", method="euclidean"), "by hand"):
        assert_array_equal(kljax.classify(source, queries).ids.astype(int), [*y, *y])
    assert_array_equal(model.predict(pl.DataFrame(REVERSED)).astype(int), y)
    numbered = table("d.csv", {f"f{n}": column for n, column in enumerate(X.T)})
    assert_array_equal(kljax.classify(model, numbered).ids.astype(int), y)
    frame = pl.DataFrame(COLUMNS)
    assert_array_equal(kljax.search(frame[:, ::-1], frame, 1)[1][:, 0], range(24))
    with pytest.raises(InputError, match=r"lacks the column 'length'. It has a, b, c"):
        kljax.classify(model, table("e.csv", dict(zip("abc", X.T, strict=True))))
    with pytest.raises(InputError, match="lacks the column 'mass'"):
        kljax.classify(model, table("c.csv", {"length": y, "width": y, "weight": y}))


def test_a_models_feature_stays_one_whatever_its_name():
    table("frames.csv", {"id": y, "frame": y, "a": 0 * y})
    model = kljax.fit("frames.csv", method="euclidean", roles={"frame": "feature"})
    assert_array_equal(kljax.classify(model, "frames.csv").ids.astype(int), y)


def test_queries_without_a_header_and_lone_vectors(model):
    np.savetxt("q.csv", X, delimiter=",")
    np.savetxt("whole.txt", 100 * X[9:10], "%d")
    np.save("q.npy", X[9])
    assert_array_equal(kljax.classify(model, "q.csv").ids.astype(int), y)
    assert list(kljax.classify(model, "q.npy").ids) == list(model.predict(X[9])) == ["2"]
    assert len(kljax.classify(model, "whole.txt").ids) == 1
    assert kljax.search(X[9], X, 1)[1].tolist() == [[9]]


@pytest.mark.parametrize("form", [sparse.csr_array, lambda rows: rows.astype(bfloat16)])
def test_sparse_and_bfloat16_rows(form):
    rows = X.astype(bfloat16).astype(np.float32)
    assert_allclose(kljax.search(form(rows), form(rows), 3)[0], kljax.search(rows, rows, 3)[0])
    assert_allclose(kljax.rerank(form(rows[:3]), form(rows)), kljax.rerank(rows[:3], rows))
    assert_array_equal(kljax.XQDA().fit(form(rows), y).predict(form(rows)), y)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("scale", [1e20, 1e-25])
def test_float32_of_extreme_size(learner, scale):
    rows = np.float32(X * scale)
    assert_array_equal(learner().fit(rows, y).predict(rows), y)
    assert_array_equal(kljax.search(rows, rows, 3)[1], kljax.search(X, X, 3)[1])
    with pytest.raises(InputError, match=r"too (large|small)"):
        learner().fit(X * scale**8, y)


def test_partial_fit_takes_either_classes_or_cameras_third():
    cameras = np.arange(24) % 2
    for third, named in ((np.arange(9), None), (cameras, cameras)):
        found, expected = (
            kljax.XQDA().partial_fit(X, y, third),
            kljax.XQDA().partial_fit(X, y, cameras=named),
        )
        assert_array_equal(found.components_, expected.components_)


def test_five_classes_give_a_threshold_and_unknown_stays_a_strangers_answer():
    data = kljax.load_data("train.csv")
    model = kljax.fit(data[y < 5], false_accept=0.2)
    assert np.isfinite(kljax.enrol(model, data[y == 5]).thresholds).all()
    with pytest.raises(InputError, match="answer for strangers"):
        kljax.enrol(model, data[y == 5], label="unknown")


def test_no_workflow_overwrites_its_input(people):
    Path("link.csv").symlink_to("train.csv")
    before = Path("train.csv").read_bytes()
    for work in (
        lambda: kljax.fit("train.csv", "link.csv"),
        lambda: kljax.fit(people, people / "p0/0.png"),
        lambda: kljax.enrol("model", ["train.csv"], "train.csv", label="new"),
        lambda: kljax.benchmark("train.csv", save_splits="train.csv"),
    ):
        with pytest.raises(InputError, match="would be overwritten"):
            work()
    assert Path("train.csv").read_bytes() == before


@pytest.mark.skipif(os.name != "posix", reason="needs permissions and named pipes")
def test_features_and_models_are_private_and_a_pipe_stays_a_pipe(model):
    kljax.extract("train.csv", "f.npz")
    assert {stat.S_IMODE(Path(name).stat().st_mode) for name in ("model", "f.npz")} == {0o600}
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        kljax.save(model, "pipe")
        assert pipe.read() == Path("model").read_bytes()


def test_no_changed_byte_of_a_model_file_changes_its_answers(model):
    whole, expected = Path("model").read_bytes(), model.pairwise_distances(X, X)
    for place in range(len(whole)):
        Path("model").write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            loaded = kljax.load("model")
        except InputError:
            continue
        assert (loaded.columns, list(loaded.predict(X))) == (model.columns, list(model.predict(X)))
        assert_array_equal(loaded.pairwise_distances(X, X), expected)
