"""A text file, however it was saved, gives the table that was meant or a message that names the cause."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsopt.data.source import Source, load
from fsopt.errors import InputError

HEADER = "height,income,city,class\n"
BODY = """1.72,1234.5,Zürich,yes
1.65,25000.75,Köln,no
1.8,870,Köln,no
,-42.25,Zürich,yes
1.91,3100,Köln,yes
1.58,980.1,Zürich,no
1.77,45000,Köln,no
1.69,650,Zürich,yes
"""
CLEAN = HEADER + BODY
X = [
    [1.72, 1.65, 1.8, np.nan, 1.91, 1.58, 1.77, 1.69],
    [1234.5, 25000.75, 870, -42.25, 3100, 980.1, 45000, 650],
    [1, 0, 0, 1, 0, 1, 0, 1],
]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def zipped(*names):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, CLEAN)
    return content.getvalue()


VARIANTS = {
    "clean": CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "mac line ends": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace("\n,", "\nNA,").replace(",", "   "),
    "padding": CLEAN.replace(",", " , "),
    "padded quotes": CLEAN.replace("Köln", ' "Köln" '),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("25000", "25.000").replace("3100", "3.100"),
    "thousands spaces": GERMAN.replace("25000", "25\xa0000"),
    "thousands commas": CLEAN.replace("25000.75", '"25,000.75"'),
    "accountant's minus": CLEAN.replace("-42.25", "(42.25)"),
    "money": CLEAN.replace("870", "$870").replace("-42", "-$42"),
    "separator line": "sep=;\n" + GERMAN,
    "title": "Customers, 2024\n\n" + CLEAN,
    "padded title": "Customers,,,\n,,,\n" + CLEAN,
    "wide title": "Customers, north, 2024\n" + CLEAN,
    "export details": "Exported,2024-01-05\nRows,8\n" + CLEAN,
    "comment": "# a, b, c, d, e\n" + CLEAN,
    "group names": "body,money,,\n" + CLEAN,
    "units": HEADER + "m,EUR,,\n" + BODY,
    "empty rows": CLEAN.replace("no\n", "no\n\n  \n,,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + BODY.replace("\n", ",\n"),
    "empty first column": "," + CLEAN.replace("\n", "\n,"),
    "total": CLEAN + "Total,76793.1,,\n",
    "remark": CLEAN + "\nSource: our books\n",
    "joined files": CLEAN.replace("1.91", HEADER + "1.91"),
    "row names from R": HEADER + "".join(f"{i},{line}\n" for i, line in enumerate(BODY.splitlines(), 1)),
    "index from pandas": f",{HEADER}" + "".join(f"{i},{line}\n" for i, line in enumerate(BODY.splitlines())),
    "separate accents": CLEAN.replace("ü", "u\u0308", 1),
    "one town in capitals": CLEAN.replace("1.8,870,Köln", "1.8,870,köln"),
    **{
        f"missing as {m}": CLEAN.replace("\n,", f"\n{m},")
        for m in ("?", "NA", "na", "N/A", "NULL", "#DIV/0!")
    },
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")},
    **{packer.__name__: packer.compress(CLEAN.encode()) for packer in (gzip, bz2, lzma)},
    "bz2 at level 1": bz2.compress(CLEAN.encode(), 1),
    "zip": zipped("table.csv"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_give_the_same_table(read, name):
    dataset = read(VARIANTS[name])
    assert dataset.names == ["height", "income", "city"]
    assert dataset.features[2].categories == ("Köln", "Zürich")
    np.testing.assert_array_equal(dataset.X.T, X)
    assert dataset.labels.tolist() == ["yes", "no", "no", "yes", "yes", "no", "no", "yes"]


@pytest.mark.parametrize(
    ("encoding", "name", "yes", "no"),
    [
        ("gbk", "年龄", "北京", "上海"),
        ("cp1251", "возраст", "Москва", "Казань"),
        ("cp932", "年齢", "東京", "はい"),
    ],
)
def test_legacy_encodings(read, encoding, name, yes, no):
    dataset = read(CLEAN.replace("height", name).replace("Köln", yes).replace("Zürich", no).encode(encoding))
    assert dataset.names[0] == name
    assert set(dataset.features[2].categories) == {yes, no}


@pytest.mark.parametrize("word", ["España", "Genève", "Tromsø", "Bogotá", "Città", "Noël", "Málaga"])
def test_one_western_word(read, word):
    rows = "".join(f"{'Paris' if i % 9 else word},{i * 37 % 90},{'ab'[i % 2]}\n" for i in range(30))
    assert word in read(f"city,amount,class\n{rows}".encode("cp1252")).features[0].categories


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [("cp1252", ["Fréjus", "Sète", "Mâcon"]), ("gbk", ["合格", "不合格"]), ("cp932", ["はい", "いいえ"])],
)
def test_a_few_labels_that_repeat_among_numbers(read, rng, encoding, labels):
    rows = "".join(f"{rng.normal():.3f},{rng.normal():.3f},{rng.choice(labels)}\n" for _ in range(200))
    assert set(read(f"a,b,y\n{rows}".encode(encoding)).classes) == set(labels)


def test_encoding_setting_wins(read):
    content = CLEAN.replace("ü", "u").replace("ö", "o").replace("height", "año").encode("cp850")
    assert read(content, encoding="cp850").names[0] == "año"
    with pytest.raises(InputError, match="not utf-8 text"):
        read(content, encoding="utf-8")


def test_accent_far_down_a_file(read):
    assert "café" in read("x,class\n" + "1.5,tea\n1.5,gin\n" * 15_000 + "2,café\n").classes


@pytest.mark.parametrize("text", [BODY, "Customers\n" + BODY, GERMAN.partition("\n")[2]])
def test_no_header(read, text):
    dataset = read(text, target="4")
    assert dataset.names == ["column_1", "column_2", "column_3"]
    np.testing.assert_array_equal(dataset.X.T, X)


@pytest.mark.parametrize("names", ["0,1,2,3", "2019,2020,town,kind", "17,4,place,class", "身高,доход,$x$,y"])
def test_names_come_back_as_typed(read, names):
    *features, target = names.split(",")
    dataset = read(f"{names}\n{BODY}", target=target.upper())
    assert (dataset.names, dataset.target, dataset.n_rows) == (features, target, 8)


def test_duplicate_names_are_made_unique(read):
    dataset = read("a,a,a (2),class\n" + BODY)
    assert dataset.names == ["a", "a (3)", "a (2)"]
    assert "duplicate names" in dataset.notes[0]


def test_table_of_words(read):
    body = "red,small,yes\nblue,big,no\nred,big,no\nblue,small,no\nred,small,yes\nblue,big,yes\n"
    assert read("colour,size,liked\n" + body, target="3").names == ["colour", "size"]
    assert read(body, target="3").n_rows == 6


def test_ambiguous_header_stops_until_it_is_settled(read):
    text = "17,4,9,a\n" + "3,8,1,0\n5,2,6,1\n" * 4
    with pytest.raises(InputError, match=r"row 1 .* could be a header or data"):
        read(text)
    assert read(text, header=True, target="a").names == ["17", "4", "9"]


def test_numbers_unlike_their_columns_are_names(read):
    body = "".join(f"0.{i}5,0.{i * 7 % 10},{i % 2}\n" for i in range(10))
    assert read("2020,2021,kind\n" + body).names == ["2020", "2021"]
    assert read("101,7,40\n" + body, target="40").names == ["101", "7"]
    with pytest.raises(InputError, match="could be a header or data"):
        read("101,7,40\n" + body)


def test_thin_or_oddly_named_rows_of_data_are_kept(read):
    assert read("red,,,,x\n" + "red,2,3,4,y\nblue,1,3,5,x\n" * 3, target="5").n_rows == 7
    assert read(",,,d,class\n" + "1,2,3,4,y\n2,1,4,5,x\n" * 3).names[-1] == "d"
    assert read("rating,a,class\ngood,1,y\npoor,2,x\naverage,3,y\n").n_rows == 3


def test_two_headers(read):
    text = "h,i,c,k\nheight,income,city,kind\n" + BODY
    with pytest.raises(InputError, match="rows 1 and 2 both look like a header"):
        read(text, target="4")
    assert read(text, target="kind").names[0] == read(text, header=2, target="4").names[0] == "height"
    assert read(text, skip_rows=2, target="4").names[0] == "h"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows of data"),
        (CLEAN.replace("870,", ""), r"row 4 has 3 cells where the table has 4.*skip_rows: \[4\]"),
        (CLEAN.replace("870", "8,70"), "row 4 has 5 cells"),
        (CLEAN + "1.5,20", "row 10 has 2 cells"),
        (CLEAN.replace("870,Köln,no", '870,Köln,"no'), "row 4: a quote is unclosed"),
        (CLEAN.replace("1234.5", "12kg"), "row 2, column 'income': '12kg' is not a number"),
        ("Title\n\n" + CLEAN.replace("870", "87O"), "row 6, column 'income': '87O'"),
        (CLEAN.replace("870", "inf"), "row 4, column 'income': the value is infinity"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "is not text"),
        (gzip.compress(CLEAN.encode())[:-20], "damaged or incomplete"),
        (zipped("a.csv", "b.csv"), "several files: a.csv, b.csv"),
    ],
    ids=range(12),
)
def test_bad_files_name_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_absent_file_suggests_its_neighbour(save, tmp_path):
    save(CLEAN, "churn.csv")
    with pytest.raises(InputError, match=r"Did you mean 'churn\.csv'"):
        load(tmp_path / "chrun.csv")
    with pytest.raises(InputError, match="Did you mean 'sonar'"):
        load("sonnar")


@given(
    values=st.lists(st.floats(-1e12, 1e12), min_size=4, max_size=12),
    word=st.text('ab ,;"\n|é', max_size=6),
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, values, word, separator, decimal, quoting):
    values, words = [0.5, *values], ["a" + word.replace('" ', "") + "z", "plain"]
    path = tmp_path_factory.mktemp("csv") / "table.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=separator, quoting=quoting)
        writer.writerow(["x", "class"])
        writer.writerows([repr(value).replace(".", decimal), words[i % 2]] for i, value in enumerate(values))
    dataset = load(Source(path=path, include="x"))
    assert dataset.X[:, 0].tolist() == values
    assert dataset.classes.tolist() == words
