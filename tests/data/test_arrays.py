"""Arrays and DataFrames, and new tables read by saved features."""

import numpy as np
import pandas as pd
import pytest

from fsopt import FeatureSelector
from fsopt.data.arrays import as_table, from_arrays
from fsopt.data.dataset import Feature
from fsopt.data.match import to_matrix, to_target
from fsopt.data.source import read_table
from fsopt.errors import InputError

FRAME = pd.DataFrame(
    {
        7: pd.array([1, None, 3, 4], dtype="Int64"),
        "town": ["b", "a", None, "B"],
        "grade": pd.Categorical([3, 1, 3, 1]),
        "day": pd.to_datetime(["1970-01-02", None, "1970-01-04", "1970-01-03"]).tz_localize("UTC"),
        "mixed": [1, "2.5", "?", 4.0],
        "flag": [True, False, True, True],
        "nothing": None,
    }
)
VALUES = [
    [1, np.nan, 3, 4],
    [2, 1, np.nan, 0],
    [1, 0, 1, 0],
    [1, np.nan, 3, 2],
    [1, 2.5, np.nan, 4],
    [1, 0, 1, 1],
]


def test_frame_is_typed_like_a_file():
    dataset = from_arrays(FRAME, pd.Series(list("xyxy"), name="left"), groups=list("qqpp"))
    assert [*dataset.names, *dataset.ignored] == [str(name) for name in FRAME]
    np.testing.assert_array_equal(dataset.X.T, VALUES)
    assert dataset.categorical.nonzero()[0].tolist() == [1, 2]
    assert (dataset.target, dataset.groups.tolist()) == ("left", [0, 0, 1, 1])
    np.testing.assert_array_equal(to_matrix(as_table(FRAME), dataset.features)[0], dataset.X)


@pytest.mark.parametrize(
    "labels", [np.array([True, False]), np.float32([2, 1]), np.array(["b", "a"], object)]
)
def test_labels_keep_their_values_and_type(labels):
    y = np.tile(labels, 10)
    dataset = from_arrays(np.column_stack([np.arange(20), np.tile([1, 0], 10)]), y)
    assert dataset.labels.dtype == y.dtype
    assert dataset.labels.tolist() == y.tolist()
    assert (dataset.names, dataset.ignored, dataset.leaks) == (["x1"], ("x0",), ("x1",))


def test_categorical_by_position_and_regression():
    dataset = from_arrays([[5, 1], [9, 2], [5, 3]], [0.5, 1.5, 0.7], categorical=[0])
    assert dataset.features[0].categories == ("5", "9")
    assert dataset.task == "regression"
    binned = from_arrays(pd.DataFrame({"age": pd.cut([1, 7, 2], [0, 5, 9])}), np.array([0.5, 1.5, 2], object))
    assert (binned.features[0].categories, binned.task) == (("(0, 5]", "(5, 9]"), "regression")


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1], [np.inf]], [0, 1], "row 1, column 'x0': the value is infinity"),
        ([[1], [2]], [0, np.nan], "y is NaN"),
        ([[1], [2]], [0, 1, 1], "one value for each"),
        ([[1], [2]], [1, 1], "one class"),
        ([1, 2], [0, 1], "rows and columns"),
    ],
)
def test_bad_arrays(X, y, message):
    with pytest.raises(InputError, match=message):
        from_arrays(X, y)


FEATURES = (Feature("body_size"), Feature("town", "categorical", ("007", "Bern")), Feature("day", "date"))


def test_new_table_is_matched_by_name(save):
    text = "Export\nDay;extra;TOWN;Body Size;class\n"
    text += "13/01/1970;x;bern;1,50;1.0\n?;y;Oslo;2;5\n14/01/1970;z;7;NA;\n"
    table = read_table(save(text), ["town"])
    X, notes = to_matrix(table, FEATURES)
    np.testing.assert_array_equal(X, [[1.5, 1, 12], [2, np.nan, np.nan], [np.nan, 0, 13]])
    assert notes == ["New categories in 'town' are read as missing: Oslo."]
    np.testing.assert_array_equal(to_target(table, "class", np.array([0, 1]))[0], [1, 2, np.nan])
    assert table.raw_frame(["body_size"]).to_dict("list") == {"Body Size": ["1,50", "2", "NA"]}


def test_one_row_one_column_and_repeated_names(save):
    assert to_matrix(read_table(save("body_size\n4\n")), FEATURES[:1])[0].tolist() == [[4]]
    table = read_table(save("a,a\n1,2\n"))
    assert to_matrix(table, [Feature("a (2)")])[0].tolist() == [[2]]
    assert table.raw_frame(table.names).columns.tolist() == ["a", "a"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("body_size,towns,day\n1,Bern,?\n", "lacks the selected columns 'town'. Did you mean 'towns'"),
        ("body_size,town,day\nbig,Bern,?\n", "row 2, column 'body_size': 'big' is not a number"),
        ("body_size,town,day\n1,Bern,45000\n", "row 2, column 'day': '45000' is not a date"),
    ],
)
def test_new_table_that_does_not_fit(save, text, message):
    with pytest.raises(InputError, match=message):
        to_matrix(read_table(save(text), ["body_size"]), FEATURES)


@pytest.mark.parametrize(
    ("labels", "kind"),
    [([0, 1], "i"), ([0.0, 1], "f"), ([False, True], "b"), ([pd.Interval(0, 1), pd.Interval(1, 2)], "U")],
)
def test_labels_of_dtype_object(labels, kind):
    data = from_arrays(np.eye(4), np.array(labels * 2, dtype=object))
    assert (data.y.tolist(), data.classes.dtype.kind) == ([0, 1, 0, 1], kind)


def test_a_task_that_is_unknown_or_does_not_fit():
    with pytest.raises(InputError, match="Did you mean 'regression'"):
        FeatureSelector(settings={"task": "regresion"}).fit(np.eye(2), [0, 1])
    with pytest.raises(InputError, match="continuous"):
        from_arrays(np.eye(2), [0.5, 1], task="classification")


def test_times_as_text_are_in_time_order():
    times = ["9/30/2024", "10/1/2024", "1/2/2025", "12/31/2024"]
    assert from_arrays(np.eye(4), [0, 1, 0, 1], times=times).times.tolist() == [0, 1, 3, 2]
    with pytest.raises(InputError, match="needs dates or numbers"):
        from_arrays(np.eye(4), [0, 1, 0, 1], times=["spring", "summer", "autumn", "winter"])


def test_periods_are_dates():
    data = from_arrays(pd.DataFrame({"month": pd.period_range("1970-01", periods=2, freq="M")}), [0, 1])
    assert (data.features[0].kind, data.X[:, 0].tolist()) == ("date", [0, 31])


def test_weights_mean_the_same_in_any_unit(rng):
    X, weights = rng.normal(size=(20, 2)), rng.random(20)
    for unit in (1e-6, 1e6):
        np.testing.assert_allclose(
            from_arrays(X, X[:, 0] > 0, weights=unit * weights).weights, weights / weights.mean()
        )


@pytest.mark.parametrize("shape", [(30_000_000, 2), (10, 300_000), (100_000, 100_000)])
def test_the_selector_refuses_a_table_past_the_limits_without_copying_it(shape):
    with pytest.raises(InputError, match="The limits are"):
        FeatureSelector().fit(np.broadcast_to(0.0, shape), [0, 1])


@pytest.mark.parametrize("key", ["y", "groups", "times", "weights"])
def test_the_same_index_labels_in_another_order_are_refused(rng, key):
    X = pd.DataFrame(rng.normal(size=(12, 2)), index=list("abcdefghijkl"))
    given = {"y": X[0] > 0, key: (X[0] > 0).astype(int)}
    from_arrays(X, **given | {key: given[key].reset_index(drop=True)})
    with pytest.raises(InputError, match=r"same index labels in different orders.*\.loc\[X.index\]"):
        from_arrays(X, **given | {key: given[key][::-1]})
