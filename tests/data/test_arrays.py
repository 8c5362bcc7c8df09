import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import savemat

from kljax import InputError, load_data

FEATURES = np.array([[0.5, 2], [-1.25, 1000], [3, 4]])


def save_v73(path, variables):
    """MATLAB's layout: HDF5 behind a header, transposed, with text as cells of UTF-16."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            if value.dtype != object:
                file[name] = np.atleast_2d(value).T
                continue
            cells = [
                file.create_dataset(
                    f"#refs#/{n}", data=np.frombuffer(text.encode("utf-16-le"), "<u2")[:, None]
                )
                for n, text in enumerate(value)
            ]
            for cell in cells:
                cell.attrs["MATLAB_class"] = np.bytes_("char")
            file.create_dataset(name, data=[[cell.ref for cell in cells]], dtype=h5py.ref_dtype)


@pytest.mark.parametrize("save", [savemat, save_v73])
@pytest.mark.parametrize("features", [FEATURES, FEATURES.T], ids=["rows", "columns"])
@pytest.mark.parametrize("ids", [np.array([3.0, 1, 2]), np.array(["é", "bob", "007"], object)])
def test_matlab_files(save, features, ids, tmp_path):
    save(
        tmp_path / "f.mat",
        {"features": features, "ids": ids, "cameras": np.array([[1.0], [2], [1]])},
    )
    data = load_data(tmp_path / "f.mat")
    assert_array_equal(data.features, FEATURES)
    assert (data.ids.tolist(), data.cameras.astype(str).tolist()) == (ids.tolist(), ["1", "2", "1"])


def test_square_matlab_features_are_ambiguous(tmp_path):
    savemat(tmp_path / "f.mat", {"features": np.eye(2), "ids": [1, 2]})
    with pytest.raises(InputError, match="rows or columns"):
        load_data(tmp_path / "f.mat")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"Z": FEATURES}, "no array called `features`. It has: Z"),
        ({"X": FEATURES, "ids": [0, 1, 2], "labels": [5, 5, 6]}, "could be 'ids' or 'labels'"),
        ({"X": FEATURES, "emb": FEATURES}, "could be 'X' or 'emb'"),
        ({"X": FEATURES, "y": ["a", "", "b"]}, "row 1 of `y`: the id is empty"),
        ({"X": FEATURES, "y": [1, np.nan, 2]}, "row 1 of `y`: the id is missing"),
        ({"X_train": FEATURES, "y_train": [1, 2, 3], "X_test": FEATURES}, "none for test"),
        ({"features": FEATURES, "ids": [1, 2]}, "3 rows of features, but 2 ids"),
        ({"features": FEATURES * [[1], [np.nan], [1]]}, "row 1 .* NaN"),
        ({"features": FEATURES, "ids": np.array(["a", "b", "c"], object)}, "Python objects"),
    ],
)
def test_bad_npz_files(arrays, message, tmp_path):
    np.savez(tmp_path / "f.npz", **arrays)
    with pytest.raises(InputError, match=message):
        load_data(tmp_path / "f.npz")


@pytest.mark.parametrize("name", ["f.npz", "f.mat", "f.npy"])
@pytest.mark.parametrize("content", [b"", b"not an array" * 20])
def test_damaged_files(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        load_data(tmp_path / name)


def save_npz(path, variables):
    with path.open("wb") as file:
        np.savez(file, **variables)


every_format = pytest.mark.parametrize(
    ("name", "save"), [("f.npz", save_npz), ("f.mat", savemat), ("f.mat", save_v73)]
)
IDS, CAMERAS = np.array([3, 1, 3]), np.array([1, 2, 2])


@every_format
@pytest.mark.parametrize(
    "keys", [("fea", "gnd", "camids"), ("X", "y", "cam"), ("Embeddings", "person_ids", "Camera")]
)
def test_usual_names(name, save, keys, tmp_path):
    save(
        tmp_path / name,
        dict(zip(keys, (FEATURES, IDS, CAMERAS), strict=True))
        | {"age": IDS, "class_names": np.arange(4)},
    )
    data = load_data(tmp_path / name)
    assert_array_equal(data.features, FEATURES)
    assert (data.ids.tolist(), data.cameras.tolist()) == ([3, 1, 3], [1, 2, 2])
    assert data.origin.endswith("left out: age, class_names")
    assert load_data(tmp_path / name, roles={keys[2]: "id"}).ids.tolist() == [1, 2, 2]


@every_format
@pytest.mark.parametrize(
    ("first", "second", "parts"),
    [
        ("query_f query_label query_cam", "gallery_f gallery_label gallery_cam", "query gallery"),
        ("qf q_pids q_camids", "gf g_pids g_camids", "query gallery"),
        ("X_train y_train cam_train", "X_test y_test cam_test", "train test"),
        ("X y cam", "X_test y_test cam_test", "train test"),
        ("trainX trainY trainCam", "validationX validationY validationCam", "train val"),
    ],
)
def test_arrays_that_are_named_for_a_part(name, save, first, second, parts, tmp_path):
    arrays = FEATURES, IDS, CAMERAS, FEATURES + 1, IDS + 1, CAMERAS
    save(tmp_path / name, dict(zip(f"{first} {second}".split(), arrays, strict=True)))
    for shift, part in enumerate(parts.split()):
        data = load_data(tmp_path / name).part(part)
        assert_array_equal(data.features, FEATURES + shift)
        assert_array_equal(data.ids, IDS + shift)


def test_structs_sparse_matrices_and_unrelated_cells(tmp_path):
    notes = np.empty(2, object)
    notes[:] = np.array(["a", "b"], object), sparse.csc_array([[1.0]])
    savemat(
        tmp_path / "old.mat", {"s": {"fea": sparse.csc_array(FEATURES), "gnd": IDS}, "n": notes}
    )
    matrix = sparse.csc_array(FEATURES)
    with h5py.File(tmp_path / "new.mat", "w", userblock_size=512) as file:
        group = file.create_group("s/fea")
        group.attrs["MATLAB_sparse"] = 3
        group.update(data=matrix.data, ir=matrix.indices, jc=matrix.indptr)
        file["s/gnd"] = IDS[None]
        file["when"] = [0]
        file["when"].attrs["MATLAB_object_decode"] = 3
    sparse.save_npz(tmp_path / "scipy.npz", matrix)
    np.savez(tmp_path / "numpy.npz", features=FEATURES[..., None, None], notes=notes)
    for path in tmp_path.iterdir():
        assert_array_equal(load_data(path).features, FEATURES)


@every_format
def test_a_lone_vector_is_a_row_unless_the_ids_make_it_a_column(name, save, tmp_path):
    for more, shape in (({}, (1, 3)), ({"ids": IDS}, (3, 1))):
        save(tmp_path / name, {"features": FEATURES[:, 0]} | more)
        assert load_data(tmp_path / name).features.shape == shape
