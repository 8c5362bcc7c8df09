import numpy as np
import pytest
from numpy.testing import assert_array_equal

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
        "# " + CLEAN.replace(",", " "),
        "# made by v1.2, 2024, run 5\nDate,2024-01-01\nSubject,,Size,\n" + CLEAN,
        '"id" "camera" "a" "b"\n"1" "007" 1 0.5 2\n"2" "7" 2 -1.25 1e3\n"3" "é" 1 3 4',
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
        ("id,split,a\nx,spare,1\n", "not 'spare'"),
        ("id,a\nx,1\nNA,2\n", r"line 3: the id is missing \(NA\)"),
        ("id,a\nx,5 kg\ny,7 kg\n", "'5 kg' is not a plain.*--ignore-column"),
        ('id,a\n"x,1\ny,2\n', "line 2: check the quotation marks"),
        ("id,a\nx,1\nid,a\ny,2\n", "line 3: the header is repeated"),
        ("Id,a,Variety\n1,5,x\n2,6,x\n3,7,y\n", "could be 'Id' or 'Variety'.*--id-column"),
        ("label,class,a\n1,x,5\n1,y,6\n", "could be 'label' or 'class'"),
        ("a.png,ada,0\nb.png,ada,1\n", "could be 'column 3' or 'column 2'"),
        ("id,diagnosis,a\np,M,1\nq,M,2\nr,B,3\n", "could be 'id' or 'diagnosis'"),
        ("id,a\nx,1\nx,2\nMean,1.5\nSD,0.7\n", "summary row"),
        ("3,4\n5,6\n", "must name the columns"),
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


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("label", "4 5 4"),
        ("Class ID", "4 5 4"),
        ("image_id", "4 5 6"),
        ("frame", "7 7 9"),
        ("Timestamp", "1.7e9 1.8e9 1.75e9"),
        ("time", "0.5 0.5 1.5"),
        ("taken", "2020-01-31 2020-02-01 1.2.2020"),
        ("index", "9 2 9"),
        ("timestamp_ms", "5 7 6"),
        ("status", "valid test valid"),
        ("notes", "ok 2nd blurry"),
        ("Unnamed: 0", "9 2 5"),
    ],
)
def test_a_column_about_the_row_is_left_out_and_named(heading, cells, tmp_path):
    rows = zip(cells.split(), ["x,0.5,2", "y,-1.25,1000", "x,3,4"], strict=True)
    data = table(tmp_path, "\n".join(map(",".join, [(heading, "id,a,b"), *rows])))
    assert_array_equal(data.features, FEATURES)
    assert data.describe() == (
        "3 samples, 2 classes, no cameras, 2 features; "
        f"id from id; features from a, b; left out: {heading}"
    )


@pytest.mark.parametrize(
    "heading", ["NO", "index", "time", "target", "y", "fold", "tube_ID", "400.5"]
)
def test_a_measurement_is_a_feature_under_any_name(heading, tmp_path):
    data = table(tmp_path, f"{heading},b,id\n0.5,2,x\n-1.25,1000,y\n3,4,x")
    assert_array_equal(data.features, FEATURES)


@pytest.mark.parametrize(
    "header",
    [
        "a,b,Species\n",
        "a,b,cultivar\n",
        "a,b,Name\n",
        "Plants\n\na,b,kind\n",
        "",
    ],
)
def test_the_only_text_that_repeats_is_the_class(header, tmp_path):
    data = table(tmp_path, header + "0.5,2,x\n-1.25,1000,y\n3,4,x")
    assert_array_equal(data.features, FEATURES)
    assert data.ids.tolist() == ["x", "y", "x"]


def test_roles_settle_what_names_cannot(tmp_path):
    (path := tmp_path / "t.csv").write_text("id,kind,site,frame,b,plot\n1,7,p,.5,2,0\n2,7,q,3,4,0")
    roles = {"Kind": "id", "site": "camera", "frame": "feature", "plot": "ignore"}
    data = load_data(path, roles=roles)
    assert (list(data.ids), list(data.cameras), data.columns) == (
        ["7", "7"],
        ["p", "q"],
        ("frame", "b"),
    )
    with pytest.raises(InputError, match=r"no 'plott'. It has id, kind"):
        load_data(path, roles={"plott": "ignore"})


def test_a_table_without_ids_names_its_columns(tmp_path):
    with pytest.raises(InputError, match=r"--id-column.*left out: colour, shape"):
        _ = table(tmp_path, "colour,shape,a\nred,flat,1\nred,flat,2").labels


@pytest.mark.parametrize(
    "text",
    [
        "Id,Image\n7,p0/0.png\n7,p0/1.png\n8,p1/my shot.png",
        "snap;individual\np0/0.png;7\np0/1.png;7\np1/my shot.png;8",
        "image_id,identity,path,species\n0,7,p0/0.png,a\n1,7,p0/1.png,a\n2,8,p1/my shot.png,a",
        "p0/0.png 7\np0/1.png 7\np1/my shot.png 8\n",
        "p0/0.png\t7\np0/1.png\t7\np1/my shot.png\t8\n",
        "id,label\np0/0.png,7\np0/1.png,7\np1/my shot.png,8",
        "image_id,label\np0/0.png,7\np0/1.png,7\np1/my shot.png,8",
        "7,p0/0.png\n7,p0/1.png\n8,p1/my shot.png\n",
    ],
)
def test_lists_of_images(text, people):
    (people / "p1/0.png").rename(people / "p1/my shot.png")
    data = table(people, text)
    assert [path.name for path in data.paths] == ["0.png", "1.png", "my shot.png"]
    assert data.ids.tolist() == ["7", "7", "8"]


def test_file_names_beside_numbers(people):
    assert table(people, "file,id,a\ngone.png,x,1").names.tolist() == ["gone.png"]
    with pytest.raises(InputError, match=r"--column 'file=path'.*--column 'file=name'"):
        table(people, "file,id,a\np0/0.png,x,1")


def test_a_set_column_that_holds_a_split(tmp_path):
    data = table(tmp_path, "id,set,a\nx,Training,1\nx,valid,2")
    assert (data.sets, data.split.tolist()) == (None, ["train", "val"])


def test_twenty_thousand_columns(tmp_path):
    wide = np.arange(60_000).reshape(3, -1) % 251
    rows = [["id", *(f"p{n}" for n in range(20_000))], *(["x", *map(str, row)] for row in wide)]
    assert_array_equal(table(tmp_path, "\n".join(map(",".join, rows))).features, wide)


def test_row_numbers_and_class_codes_are_left_out_under_any_name(tmp_path):
    rows = "".join(f"{n + 1},{n / 8},{'xyz'[n % 3]},{n % 3}\n" for n in range(12))
    assert table(tmp_path, "S.No,a,kind,encoded\n" + rows).columns == ("a",)
    # Codes that differ from the only text could as well be the classes.
    assert table(tmp_path, "S.No,a,sex,kind\n" + rows.replace("z", "y")).ids is None


def test_whole_numbers_above_fractions_are_a_header(tmp_path):
    assert table(tmp_path, "400,410,425\n0.5,1.5,2.5").features.tolist() == [[0.5, 1.5, 2.5]]
