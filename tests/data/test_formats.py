"""Workbooks, Parquet, ARFF, LIBSVM and MATLAB files, and the limits on all formats."""

import gzip
import io
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

from fsopt.data import limits
from fsopt.errors import InputError

FRAME = pd.DataFrame(
    {
        "size": [1.234, np.nan, 2.5, 4],
        "day": [datetime(1970, 1, day) for day in (2, 3, 11, 5)],
        "town": ["Köln", "Bern", None, "Bern"],
        "member": [True, False, True, True],
        "class": [2, 10, 10, 2],
    }
)
VALUES = [[1.234, np.nan, 2.5, 4], [1, 2, 10, 4], [1, 0, np.nan, 0], [1, 0, 1, 1]]
X = np.array([[0, 1.5, 0], [2, 0, -1], [0, 0, 3], [7, 1, 0]])
Y = np.array([1, -1, -1, 1])


def written(write, *args, **options):
    file = io.BytesIO()
    write(file, *args, **options)
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return written(book.save)


@pytest.mark.parametrize(
    "write",
    [
        lambda file: FRAME.to_csv(file, index=False),
        lambda file: FRAME.to_excel(file, index=False),
        lambda file: FRAME.to_excel(file, index=False, startrow=3, startcol=2),
        FRAME.to_parquet,
        FRAME.set_axis(list("pqrs")).astype({"town": "category"}).to_parquet,
    ],
)
def test_formats_agree(read, write):
    dataset = read(written(write))
    assert dataset.names == ["size", "day", "town", "member"]
    assert [feature.kind for feature in dataset.features] == ["numeric", "date", "categorical", "categorical"]
    np.testing.assert_array_equal(dataset.X.T, VALUES)
    assert dataset.labels.tolist() == [2, 10, 10, 2]


def test_sheets(read):
    first, second = [["a", "left"], [1, 0], [5, 1]], [["b", "won"], [2, 0], [3, 1]]
    assert read(workbook(Notes=[["Read me"]], Data=first), target="2").names == ["a"]
    both = workbook(One=first, Two=second)
    with pytest.raises(InputError, match="several sheets with a table: 'One', 'Two'"):
        read(both)
    assert read(both, sheet="two", target="2").names == read(both, target="won").names == ["b"]


def test_workbook_rows_are_numbered_as_in_the_sheet(read):
    with pytest.raises(InputError, match="row 7, column 'a': '1x'"):
        read(workbook(Data=[[], ["Title"], [], ["a", "class"], [1, 0], [2, 1], ["1x", 0], [3, 1]]))


def test_numbers_stored_as_text(read):
    def sheet(*cells):
        return workbook(Data=[["a", "class"], *([cell, i % 2] for i, cell in enumerate(cells))])

    assert read(sheet("1.234,5", "3.100", "2,5", "-4,25")).X[:, 0].tolist() == [1234.5, 3100, 2.5, -4.25]
    with pytest.raises(InputError, match="row 3, column 'a'"):
        read(sheet(1.234, "1,5", "2,5", "3,5"))


def test_a_cell_merged_down_counts_for_each_row(read):
    book = openpyxl.Workbook()
    for row in [[], [None, "class", "a"], [None, "sick", 1], [None, None, 5], [None, "well", 2]]:
        book.active.append(row)
    book.active.merge_cells("B3:B4")
    assert read(written(book.save)).labels.tolist() == ["sick", "sick", "well"]


ARFF = """% comment
@RELATION r
@attribute 'leaf size' REAL
@attribute region {NA, 'far, away', "it's"}
@attribute level{0,1}
@attribute play {yes,no}
@data
"""


@pytest.mark.parametrize(
    "rows",
    [
        "1.5, NA, 0, yes\n% more\n?,'far, away',1,no\n0,'it\\'s',?,no\n",
        "{0 1.5}\n{0 ?, 1 'far, away', 2 1, 3 no}\n{1 \"it's\",2 ?,3 no}\n",
    ],
)
def test_arff_dense_and_sparse(read, rows):
    dataset = read(ARFF + rows)
    assert dataset.names == ["leaf size", "region", "level"]
    assert [f.categories for f in dataset.features] == [(), ("NA", "far, away", "it's"), ("0", "1")]
    np.testing.assert_array_equal(dataset.X, [[1.5, 0, 0], [np.nan, 1, 1], [0, 2, np.nan]])
    assert dataset.labels.tolist() == ["yes", "no", "no"]


def test_keel(read):
    header = "@relation r\n@attribute Kind {a, b}\n@attribute W real [0.0, 9.0]\n@attribute N integer[1,5]\n"
    dataset = read(header + "@inputs W, N\n@outputs Kind\n@data\na, 0.5, 1\nb, <null>, 5\n")
    assert dataset.target == "Kind"
    np.testing.assert_array_equal(dataset.X, [[0.5, 1], [np.nan, 5]])


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm(read, zero_based):
    dataset = read(
        written(lambda file: dump_svmlight_file(X, Y, file, zero_based=zero_based, comment="made up"))
    )
    assert dataset.names[0] == ("x0" if zero_based else "x1")
    assert (dataset.X.tolist(), dataset.labels.tolist()) == (X.tolist(), Y.tolist())


@pytest.mark.parametrize(
    "variables",
    [
        {"X": X, "Y": Y[:, None]},
        {"fea": sparse.csc_matrix(X), "gnd": Y},
        {"genes": X.T, "sick": Y.astype(str).astype(object)},
        {"data": np.column_stack([X, Y])},
    ],
)
def test_mat(read, variables):
    dataset = read(written(savemat, variables), target="4")
    assert (dataset.X.tolist(), dataset.labels.tolist()) == (X.tolist(), Y.tolist())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ARFF + "1,NA,0\n", "row 8 has 3 values for 4 attributes"),
        (ARFF + "1,EU,0,yes\n", "row 8, column 'region': 'EU' is not among the declared"),
        (ARFF + "{9 1}\n", "indices below 4"),
        (ARFF, "no rows"),
        ("1 1:2\n" * 6 + "0 1:x\n", "row 7 is not LABEL INDEX:VALUE"),
        (written(savemat, {"A": X, "B": X}), r"holds A \(4 x 3\), B"),
        (written(savemat, {"X": X, "Y": Y})[:200], "Cannot read"),
        (written(FRAME.to_parquet)[:-30], "as Parquet"),
        (workbook(Data=[[1]])[:-30], "damaged"),
        (workbook(), "is empty"),
    ],
    ids=range(10),
)
def test_bad_files_name_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_small_files_that_describe_huge_tables_are_refused(read):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "a", "stray"
    attributes = "".join(f"@attribute a{i} real\n" for i in range(5000))
    for content in (
        written(book.save),
        "1 1:1\n0 99999999999:1\n",
        "1 150000:1\n" * 2000,
        f"@relation r\n{attributes}@data\n" + "{}\n" * 50_000,
        written(savemat, {"X": sparse.csc_matrix((10**6, 1000))}),
        "a," * 200_001 + "\n",
    ):
        with pytest.raises(InputError, match="The limits are"):
            read(content)


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_CELLS", "MAX_BYTES"])
def test_limits_hold_for_every_way_in(read, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 20)
    frame = pd.concat([FRAME] * 10)
    text = written(frame.to_csv)
    for content in (text, gzip.compress(text), written(frame.to_parquet), written(frame.to_excel)):
        with pytest.raises(InputError, match="limit"):
            read(content)


@pytest.mark.parametrize("members", [["mimetype"], ["[Content_Types].xml", "xl/workbook.bin"]])
def test_workbooks_of_unknown_extent_are_refused(tmp_path, read, members):
    with zipfile.ZipFile(tmp_path / "book", "w") as archive:
        for name in members:
            archive.writestr(name, "")
    with pytest.raises(InputError, match=r"Save it as \.xlsx or CSV"):
        read((tmp_path / "book").read_bytes())


def arff(attributes, *rows):
    declared = "".join(f"@attribute {attribute}\n" for attribute in attributes)
    return f"@relation r\n{declared}@data\n" + "\n".join(rows) + "\n"


@pytest.mark.parametrize(
    "rows",
    [
        ["1.5,'5 % off',p % a note, with 'quotes", "2,40%,q%note"],
        ["1.5 '5 % off' p", "2\t40%, q"],
        ["1.5,'5 % off',p,{2}", "2,40%,q {2}"],
        ["{0 1.5},{2}", "{0 2,1 40%,2 q}, {2} % note"],
    ],
)
def test_arff_comments_spaces_and_weights(read, rows):
    dataset = read(arff(["a real % metres", "b {'5 % off',40%}", "class {p q}"], *rows))
    assert dataset.frame().values.tolist() == [[1.5, "5 % off"], [2, "40%"]]
    assert (dataset.labels.tolist(), dataset.ignored) == (["p", "q"], ())


def test_arff_weights_that_differ_are_a_column_but_no_feature(read):
    dataset = read(arff(["a real", "kind {p,q}"], "1,p,{0.5}", "2,q", "4,q,{3}"))
    assert (dataset.names, dataset.target, dataset.ignored) == (["a"], "kind", ("instance_weight",))


@pytest.mark.parametrize(
    ("pattern", "python"),
    [
        ('"MM/dd/yyyy"', "%m/%d/%Y"),
        ("dd/MM/yyyy", "%d/%m/%Y"),
        ("yyyyMMdd", "%Y%m%d"),
        ("\"yyyy-dd-MM'T'HH:mm\"", "%Y-%d-%mT%H:%M"),
        ("", "%Y-%m-%dT%H:%M:%S"),
    ],
)
def test_arff_dates_follow_their_declared_format(read, pattern, python):
    days = [datetime(1970, 2, 1), datetime(1970, 1, 3)]
    text = arff(
        [f"day date {pattern}", "class {p,q}"], f"{days[0]:{python}},p", f"{days[1]:{python}},q", "?,p"
    )
    dataset = read(text)
    assert dataset.features[0].kind == "date"
    np.testing.assert_array_equal(dataset.X[:, 0], [31, 2, np.nan])
    with pytest.raises(InputError, match="row 7, column 'day': 'soon' is not a date"):
        read(text.replace("?", "soon"))


@pytest.mark.parametrize("texts", [["1234", "1234.0", "90210"], ["12", "13", "C"], ["EU", "NA", "US"]])
def test_declared_text_stays_text(read, texts):
    frame = pd.DataFrame({"code": texts * 4, "class": list("pq") * 6})
    rows = frame.to_csv(header=False, index=False).split()
    for content in (written(frame.to_parquet), arff(["code string", "class {p,q}"], *rows)):
        assert read(content).features[0].categories == tuple(texts)


def test_declared_values_and_numbers_stand(read):
    rows = [f"{'aAb'[i % 3]},0{i * i % 7},{i % 5}" for i in range(20)]
    dataset = read(arff(["gene {a,A,b}", "dose numeric", "class numeric"], *rows))
    assert [feature.categories for feature in dataset.features] == [("A", "a", "b"), ()]
    assert dataset.task == "regression"
    assert read(arff(["a real", "class numeric"], "1,0", "3,1", "2,1")).task == "classification"


def test_an_index_from_pandas_is_no_feature(read):
    dataset = read(written(FRAME.set_index("size").to_parquet))
    assert (dataset.names, dataset.ignored) == (["day", "town", "member"], ("size",))


def test_an_index_still_keeps_a_subjects_rows_together(read):
    rng, patient = np.random.default_rng(0), np.arange(120) // 4
    frame = pd.DataFrame({"a": rng.normal(size=120), "class": rng.integers(2, size=30)[patient]})
    dataset = read(written(frame.set_axis(pd.Index(patient, name="patient_id")).to_parquet))
    assert (dataset.names, dataset.groups.tolist()) == (["a"], patient.tolist())


def test_mat_consecutive_integer_labels_are_classes(read):
    rng = np.random.default_rng(0)
    people = np.repeat(np.arange(1, 36), rng.integers(2, 6, 35))
    features = rng.normal(size=(len(people), 3))
    assert read(written(savemat, {"X": features, "Y": people})).classes.tolist() == list(range(1, 36))
    assert read(written(savemat, {"X": features, "Y": people}), task="regression").classes is None
    assert read(written(savemat, {"X": features, "Y": people * 3})).classes is None


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_mat_with_one_hot_labels_and_names(read, turn):
    names = np.array(["u", "v", "w"], dtype=object)
    dataset = read(written(savemat, {"X": turn(X), "Y": turn(np.eye(2)[[0, 1, 1, 0]]), "genes": names}))
    assert (dataset.names, dataset.labels.tolist()) == (["u", "v", "w"], [1, 2, 2, 1])
    assert dataset.X.tolist() == X.tolist()


@pytest.mark.parametrize(
    "content",
    ["1,2 1:0.5\n1 2:3\n", "1 1:2\n" * 30 + "0,4 2:1\n", written(savemat, {"X": X, "Y": np.ones((4, 2))})],
    ids=range(3),
)
def test_several_labels_in_a_row_are_refused_by_name(read, content):
    with pytest.raises(InputError, match="several labels in a row"):
        read(content)
