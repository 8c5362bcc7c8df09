import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat

from kljax import InputError, load_data

CLEAN = "id,camera,a,b\n007,1,0.5,2\n7,2,-1.25,1e3\né,1,3,4\n"
FEATURES = np.array([[0.5, 2], [-1.25, 1000], [3, 4]])


def table(tmp_path, text, encoding="utf-8"):
    (tmp_path / "table.csv").write_bytes(text.encode(encoding))
    return load_data(tmp_path / "table.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n").replace("id,camera", "ID,Camera "),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        "id,camera,a,b,Remarks\n007,1.0,0.5,2,checked\n7,2.0,-1.25,1e3,\né,1.0,3,4,fine",
        CLEAN.replace(",", ", ").replace("é", "e\u0301"),
        "My embeddings,,,\n,,,\n" + CLEAN.replace("\n", ",,\n\n,,,\n"),
        ",id,cam,a,b\n0,007,1,0.5,2\n1,7,2,-1.25,1e3\n5,é,1,3,4",
        '"id","camera","a","b"\r"007","1","0.5","2"\r"7","2","-1.25","1e3"\r"é","1","3","4"',
    ],
)
def test_a_table_as_people_save_it(text, tmp_path):
    data = table(tmp_path, text)
    assert (data.ids.tolist(), data.cameras.tolist()) == (["007", "7", "é"], ["1", "2", "1"])
    assert_array_equal(data.features, FEATURES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,a\nx,1\ny,\n", "line 3, column 'a': the cell is empty"),
        ("id,a\nx,1\n\ny,#N/A\n", "line 4.*'#N/A'"),
        ("id;a\nx;1,234\ny;2,500\n", "'1,234'.*thousands"),
        ("id;a\nx;1.234,5\ny;2,5\n", "'1.234,5'"),
        ("id,a\nx,1,5\n", "line 2: column 3 has a value but no heading"),
        ("id,a\n,1\n", "line 2: the id is empty"),
        ("id,a,ID\nx,1,y\n", "two columns"),
        ("id,a\nx,1\nTotal,1\n", "summary row"),
        ("id,a\n1.23E+11,1\n", "rounded by a spreadsheet"),
        ("id,split,a\nx,test,1\n", "not 'test'"),
        ("0.5,1.5\n1,2\n", "must name the columns"),
        ("path,id\nnone.png,1\n", "line 2: there is no file"),
        ("id,a\n", "no rows"),
        ("", "empty"),
    ],
)
def test_an_ambiguous_table_names_the_cause(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        table(tmp_path, text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_refused(encoding, tmp_path):
    with pytest.raises(InputError, match="CSV UTF-8"):
        table(tmp_path, CLEAN, encoding)


def test_a_manifest_as_a_spreadsheet_saves_it(people):
    data = table(
        people, "\ufeffPath;ID;Split;Remark\r\np0\\0.png;a;Train;x\r\n;;;\r\np1/1.png;b;query;\r\n"
    )
    assert data.paths.tolist() == [people / "p0/0.png", people / "p1/1.png"]
    assert (data.ids.tolist(), data.split.tolist()) == (["a", "b"], ["train", "query"])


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
        ({"X": FEATURES}, "no array called `features`. It has: X"),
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
