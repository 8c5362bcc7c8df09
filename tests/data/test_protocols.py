import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kljax import Dataset, InputError
from kljax.data.protocols import make_splits, read_splits, write_splits


def labelled(sizes, **fields):
    ids = np.repeat(np.arange(len(sizes)), sizes)
    return Dataset("data", ids.astype(str), ids, **fields)


def test_disjoint_with_two_cameras():
    data = labelled([2] * 8, cameras=np.tile(["b", "a"], 8))
    for split in make_splits(data, "disjoint"):
        assert (data.cameras[split.query].tolist(), data.cameras[split.gallery].tolist()) == (
            ["b"] * 4,
            ["a"] * 4,
        )
        assert set(data.ids[split.train]).isdisjoint(data.ids[split.query])


@given(st.lists(st.integers(1, 9), min_size=3, max_size=12))
def test_each_protocol_follows_its_rule(sizes):
    data, sizes = labelled([*sizes, 5]), np.array([*sizes, 5])
    (disjoint,), (closed,) = (
        make_splits(data, name, trials=1) for name in ("disjoint", "closed-set")
    )
    trained = set(data.ids[disjoint.train])
    assert len(trained) == len(sizes) // 2
    assert data.ids[disjoint.gallery].tolist() == sorted(set(data.ids) - trained)
    assert np.bincount(data.ids[closed.train]).tolist() == np.ceil(sizes / 2).tolist()
    assert len(make_splits(data, "closed-set", probes=1)[0].query) == np.count_nonzero(sizes > 1)
    for split in (disjoint, closed):
        assert sorted([*split.train, *split.query, *split.gallery]) == list(range(len(data)))


def test_a_set_never_straddles_a_split():
    data = labelled([8, 8], sets=np.arange(16) // 2)
    assert all(set(data.sets[s.train]).isdisjoint(data.sets[s.query]) for s in make_splits(data))


def test_closed_set_refuses_two_images_a_person():
    with pytest.raises(InputError, match="--protocol disjoint"):
        make_splits(labelled([2] * 8))


def test_splits_round_trip_and_are_checked(tmp_path):
    data, path = labelled([4] * 4), tmp_path / "splits.json"
    write_splits(path, data, "disjoint", splits := make_splits(data, "disjoint", 2))
    assert repr(read_splits(path, data)) == repr(("disjoint", splits))
    with pytest.raises(InputError, match="other data"):
        read_splits(path, labelled([8, 8]))
    for trial, message in (
        ({"train": [0, 1], "query": [1]}, "twice"),
        ({"train": [0], "query": [16]}, "0 to 15"),
    ):
        path.write_text(json.dumps({"trials": [trial]}))
        with pytest.raises(InputError, match=message):
            read_splits(path, data)
