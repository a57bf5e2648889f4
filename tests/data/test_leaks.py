"""Columns that give the target away, weights, and what a table's roles do for its score."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsRegressor

import fsopt
from fsopt.data.arrays import column_names, from_arrays
from fsopt.data.splits import cross_validation
from fsopt.errors import InputError
from tests.data.tables import people, shuffled, visits, walks


def test_a_column_known_for_only_some_of_one_class_is_left_out_of_a_file(read, rng):
    table, known = people(rng, 100), rng.random(100) < 0.6
    table = table.assign(
        reason=np.where(known & (table["y"] == 1), "price", None), gappy=table["a"].where(known)
    )
    assert read(table.to_csv(index=False), target="y").ignored == ("reason",)
    assert read(table.to_csv(index=False), target="y", include="reason").leaks == ("reason",)
    assert from_arrays(table.drop(columns="y"), table["y"]).leaks == ("reason",)


def test_weights_are_no_feature(roles, rng):
    table = people(rng, 30).assign(w=np.arange(30) % 3 / 2)
    data = roles(table, weight="w")
    assert (data.weights.tolist(), data.ignored) == ((2 * table["w"]).tolist(), ("w",))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -2, 1, 1], "is -2, but a weight must be 0 or more"),
        ([0, 0, 0, 0], "is zero"),
        ([1, np.nan, 1, 1], "empty|NaN"),
        ([1, np.inf, 1, 1], "infinity"),
        (list("pqrs"), "needs numbers"),
    ],
)
def test_bad_weights(roles, rng, weights, message):
    table = people(rng, 4)
    with pytest.raises(InputError, match=message):
        roles(table.assign(w=weights), weight="w")
    with pytest.raises(InputError, match=message):
        from_arrays(table[["a"]], table["y"], weights=weights)


def test_arrays_keep_their_names_and_own_splits_infer_nothing(rng):
    table, who = visits(rng, 60, 6)
    X = np.column_stack([who, table[list("abcde")]])
    data = from_arrays(X, table["y"], ignore=[2], fixed_splits=True)
    assert (data.groups, data.ignored) == (None, ("x0", "x2"))
    assert np.array_equal(data.X, X[:, np.isin(column_names(X), data.names)])
    with pytest.raises(InputError, match="only one"):
        from_arrays(X, table["y"], group=0, groups=who)


def treacherous(rng, kind, task):
    n = int(rng.integers(300, 600))
    if kind == "drift":
        return walks(rng, n, task).assign(day=np.arange(n) * rng.choice([1, 7]) + rng.choice([0, 500]))
    if kind == "subjects":
        table, who = visits(rng, n // 2, rng.integers(2, 6), task)
        return table.assign(k=rng.permutation(10 * n)[who], doctor_id=rng.integers(30, size=len(who)))
    table = people(rng, n, task).iloc[rng.integers(n, size=2 * n)]
    return table.assign(k=rng.integers(3, size=2 * n) / 10) if kind == "stamped" else table


@pytest.mark.parametrize("kind", ["subjects", "copies", "stamped", "drift"])
@settings(max_examples=4, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 10**6), task=st.sampled_from(["classification", "regression"]))
def test_a_learner_that_memorises_learns_nothing_from_noise(kind, seed, task):
    rng = np.random.default_rng(seed)
    table = shuffled(rng, treacherous(rng, kind, task))

    def r2(**keys):
        """Of the nearest row's target: -1 by chance, and 0 where it recognises half of the rows."""
        data = from_arrays(table.drop(columns="y"), table["y"], **keys)
        X, y, scores = data.frame()[list("abcde")].to_numpy(), data.y, []
        for train, test in cross_validation(data, 5, seed):
            guess = KNeighborsRegressor(1).fit(X[train], y[train]).predict(X[test])
            scores.append([((guess - y[test]) ** 2).sum(), ((y[test] - y[test].mean()) ** 2).sum()])
        errors, spread = np.sum(scores, axis=0)
        return 1 - errors / spread

    assert r2() < -0.25
    assert r2(fixed_splits=True) > r2() + 0.4


@pytest.mark.parametrize("kind", ["subjects", "drift"])
@pytest.mark.filterwarnings("ignore:FeatureSelector sets aside")
def test_every_way_in_chooses_the_same_columns(rng, save, kind):
    table = shuffled(rng, treacherous(rng, kind, "regression").head(200))
    X, keys = table.drop(columns="y"), {"learner": "linear", "max_features": 2}
    chosen = fsopt.FeatureSelector("forward", settings=keys).fit(X, table["y"]).get_feature_names_out()
    for source in (table, save(table.to_csv(index=False))):
        assert list(fsopt.select(source, "y", algorithm="forward", folds=2, jobs=1, **keys).features) == list(
            chosen
        )
    assert not {"k", "day"} & set(chosen)
