"""The target and its task, groups and times, and the columns that must not be features."""

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from fsopt.data.source import Source
from fsopt.data.summary import describe
from fsopt.errors import InputError

N = 60
rng = np.random.default_rng(0)
A, B = rng.normal(size=(2, N))
SORTED = np.repeat(["no", "yes"], N // 2)
BINARY, THREE = rng.integers(2, size=N), rng.integers(3, size=N)


def table(header=True, **columns):
    return pd.DataFrame(columns).to_csv(index=False, header=header)


@pytest.mark.parametrize(
    ("columns", "target"),
    [
        ({"a": A, "b": B, "left": SORTED}, "left"),
        ({"a": A, "size": THREE, "left": SORTED}, "left"),
        ({"Label": THREE, "a": A, "member": BINARY}, "Label"),
        ({"a": A, "class": SORTED, "b": B}, "class"),
        ({"a": A, "price": B}, "price"),
    ],
)
def test_clear_targets_are_found(read, columns, target):
    assert read(table(**columns)).target == target


@pytest.mark.parametrize(
    ("columns", "candidates"),
    [
        ({"kind": THREE, "a": A, "b": B}, "'kind'.*'b'"),
        ({"a": A, "left": SORTED, "salary": THREE}, "'salary'.*'left'"),
        ({"survived": BINARY, "class": THREE, "a": A}, "'class'.*'survived'"),
        ({"kind": THREE, "x": A, "y": B}, "'kind'.*'y'"),
    ],
)
def test_doubtful_targets_stop_with_the_candidates(read, columns, candidates):
    with pytest.raises(InputError, match=f"{candidates}.*--target"):
        read(table(**columns))


def test_misspelt_target(read):
    with pytest.raises(InputError, match="Did you mean 'left'"):
        read(table(a=A, left=SORTED), target="lfet")


def test_tasks(read):
    assert read(table(a=A, y=B)).y.tolist() == B.tolist()
    assert read(table(a=A, y=rng.integers(1000, size=N))).task == "regression"
    assert read(table(a=A, y=THREE), task="regression").classes is None
    marks = read(table(a=np.resize(A, 300) + rng.random(300), y=rng.normal(11, 3, 300).clip(0, 20).round()))
    assert marks.task == "regression" and "`task: classification`" in marks.notes[0]
    doubtful = table(a=A, y=np.arange(N) % 15)
    with pytest.raises(InputError, match="`task: classification` or `task: regression`"):
        read(doubtful)
    assert read(doubtful, task="classification").classes.tolist() == list(range(15))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a"] * N, "one class only"),
        ([f"n{i}" for i in range(N)], "too many for classes"),
        ([*BINARY[1:], "x"], "row 61, column 'y': 'x'.*task: classification"),
        (["?"] * N, "is empty"),
    ],
)
def test_unusable_targets(read, y, message):
    with pytest.raises(InputError, match=message):
        read(table(a=A, y=y))


def test_numeric_labels_are_integers(read):
    dataset = read(table(a=A[:4], y=["10", "9.0", "+9", "-1"]))
    assert dataset.classes.tolist() == [-1, 9, 10]
    assert dataset.classes.dtype == np.int64


@pytest.mark.parametrize("slip", ["Yes", "yes.", "ｙｅｓ"])
def test_labels_that_differ_by_case(read, slip):
    text = table(a=A, y=[*SORTED[:-1], slip])
    with pytest.raises(InputError, match=f"'{slip}'.*`case: merge`.*`case: keep`"):
        read(text)
    assert np.bincount(read(text, case="merge").y).tolist() == [30, 30]
    assert read(text, case="keep").n_classes == 3


@pytest.mark.parametrize(
    ("negative", "positive"), [("no", "yes"), (0, 1), (False, True), ("not sick", "ill")]
)
def test_positive_class_does_not_depend_on_counts(read, negative, positive):
    for count in (10, 50):
        dataset = read(table(a=A, y=[positive] * count + [negative] * (N - count)))
        assert str(dataset.classes[dataset.positive]) == str(positive)


def test_positive_setting(read):
    assert read(table(a=A, y=SORTED), positive="NO").positive == 0
    assert read(table(a=A, y=BINARY == 1), positive=False).positive == 0
    with pytest.raises(InputError, match="not one of its classes"):
        read(table(a=A, y=SORTED), positive="maybe")


def test_unlabelled_rows_constant_columns_and_tiny_classes_work_with_a_note(read):
    dataset = read(table(a=A, flat=1, blank="", y=["", "?", "rare", *SORTED[3:]]))
    assert dataset.X[:, 0].tolist() == A[2:].tolist()
    assert dataset.names == ["a", "flat"]
    said = "\n".join(describe(dataset))
    for part in ("58 rows, 2 features", "left out (2): row 2, 3", "help: flat", "out: 'blank'", "them: rare"):
        assert part in said


LEAKS = {
    "n": np.arange(1, N + 1),
    "gaps": np.sort(rng.choice(90, N, replace=False)),
    "Unnamed: 0": rng.permutation(N),
    "customerID": rng.choice(10**6, N),
    "patient_id": np.arange(N) // 2,
    "name": [f"C{i}" for i in range(N)],
    "same": SORTED,
    "recoded": np.where(SORTED == "yes", -2.5, 7),
    "gappy": ["", "", *SORTED[2:]],
    "left_on": np.where(SORTED == "yes", A, np.nan),
}


@pytest.mark.parametrize("name", LEAKS)
def test_identifiers_and_copies_are_named_and_left_out(read, name):
    text = table(a=A, **{name: LEAKS[name]}, y=SORTED)
    dataset = read(text)
    assert (dataset.names, dataset.ignored) == (["a"], (name,))
    assert f"`include: ['{name}']`" in dataset.notes[0]
    assert read(text, include=name).names == ["a", name]


def test_copies_of_a_quantity_or_with_a_slip(read):
    assert read(table(a=A, log=np.exp(-B), near=B + A / 10, y=B)).names == ["a", "near"]
    y = np.arange(300) % 3
    assert read(table(a=np.resize(A, 300), copy=[2, *y[1:]], y=y)).names == ["a"]


def test_strong_and_whole_features_stay(read):
    columns = {"apart": A + 20 * (SORTED == "yes"), "paid": rng.choice(10**6, N), "shop_id": THREE}
    dataset = read(table(**columns, strong=[*SORTED[:-4], *["no"] * 4], y=SORTED))
    assert dataset.n_features == 4


def test_ranks_and_a_column_of_many_categories_are_features(read):
    generator, n = np.random.default_rng(1), 5000
    rank, model = generator.permutation(n) + 1, generator.integers(1200, size=n)
    y = rank / n + generator.normal(size=1200)[model] + generator.normal(size=n)
    assert read(table(rank=rank, model=[f"M{k}" for k in model], y=y)).names == ["rank", "model"]


def test_an_identifier_that_repeats_keeps_its_rows_together(read):
    text = table(a=A, Patient=[f"P{i // 5:02}" for i in range(N)], y=SORTED)
    assert read(text).groups.tolist() == [i // 5 for i in range(N)]
    assert read(text, ignore="patient").groups is None


@pytest.mark.parametrize("y", [BINARY, np.abs(B)])
def test_a_row_of_sums_without_a_title_is_not_data(read, y):
    text = table(a=[*A, A.sum()], y=[*y, y.sum()])
    with pytest.raises(InputError, match=r"`skip_rows: \[62\]`"):
        read(text)
    assert read(text, skip_rows=62).n_rows == N


def test_nameless_identifier_with_repeats(read):
    ids = [*rng.choice(10**6, N - 1) + 10**5, 10**5]
    assert read(table(header=False, id=ids, a=A, y=SORTED)).names == ["column_2"]


def test_groups_and_times_follow_their_rows(read):
    text = table(
        who=list("pqpr"), day=[f"1970-01-0{d}" for d in (3, 9, 2, 5)], a=A[:4], b=B[:4], y=[0, "", 1, 0]
    )
    dataset = read(text, group="who", time="DAY", ignore="b")
    assert (dataset.groups.tolist(), dataset.times.tolist()) == ([0, 0, 1], [2, 1, 4])
    assert dataset.names == ["a"]
    with pytest.raises(InputError, match="`time` needs dates or numbers"):
        read(text, time="who")
    with pytest.raises(InputError, match="row 5, column 'who' is empty"):
        read(text.replace("r,", ","), group="who")


def test_source_from_text():
    assert [Source.model_validate(text).name for text in ("Sonar", "uci:91", "a.csv")] == [
        "sonar",
        "uci:91",
        None,
    ]
    assert Source(path="data/churn.csv", target=7).model_dump()["target"] == "7"
    for entry in (
        "uci:../1",
        {"name": "sonnar"},
        {},
        {"name": "iris", "path": "a"},
        {"path": "a", "encoding": "x"},
    ):
        with pytest.raises(ValidationError):
            Source.model_validate(entry)
