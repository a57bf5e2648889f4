import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold

from fsopt.data.dataset import Dataset, Feature
from fsopt.data.splits import cross_validation, holdout_test_rows, sample_rows, validation_split


def table(y, **more):
    classes = np.arange(y.max() + 1) if y.dtype.kind == "i" else None
    return Dataset("t", np.zeros((len(y), 1)), y, (Feature("x"),), classes=classes, **more)


@pytest.mark.parametrize(("kind", "splitter"), [(int, RepeatedStratifiedKFold), (float, RepeatedKFold)])
def test_plain_folds_are_scikit_learns(kind, splitter):
    y = np.random.default_rng(0).integers(3, size=50).astype(kind)
    expected = splitter(n_splits=4, n_repeats=2, random_state=7).split(y, y)
    np.testing.assert_equal(cross_validation(table(y), 4, 7, repeats=2), list(expected))


@given(st.integers(0, 999), st.integers(2, 60), st.integers(2, 12), st.booleans(), st.booleans())
def test_no_row_group_or_future_is_on_both_sides(seed, rows, folds, grouped, timed):
    rng = np.random.default_rng(seed)
    y, groups, times = (rng.permutation(np.arange(rows) % count) for count in (3, 7, 9))
    data = table(y, groups=groups if grouped else None, times=times * 1.0 if timed else None)
    splits = cross_validation(data, folds, seed)
    for train, test in splits:
        assert len(test)
        assert not set(train) & set(test)
        assert not grouped or not set(groups[train]) & set(groups[test])
        assert not timed or times[train].max(initial=-1) < times[test].min()
    if not timed:
        assert sorted(np.concatenate([test for _, test in splits])) == list(range(rows))


def test_a_validation_split_holds_out_the_latest_rows():
    train, test = validation_split(table(np.arange(100) % 2, times=np.arange(100.0)[::-1]), 10, 0)
    assert (test.tolist(), train.tolist()) == (list(range(9)), list(range(9, 100)))


def test_a_sample_keeps_the_shares_and_the_rare_classes():
    y = np.repeat([0, 1, 3], [7000, 2995, 5])
    rows = sample_rows(table(y), 1000, np.random.default_rng(0))
    assert np.bincount(y[rows]).tolist() == [700, 299, 0, 5]
    assert (np.diff(rows) > 0).all()


def test_a_holdout_of_groups_is_stratified():
    y, rows = np.repeat(np.arange(15), 24), np.arange(360)
    groups = np.where(rows % 24 < 8, rows // 2 * 2, rows)  # a third of each class is in pairs
    tests = [test for (test,) in holdout_test_rows(table(y, groups=groups), 0.3, 20, 0)]
    assert {count for test in tests for count in np.bincount(y[test], minlength=15)} == {7, 8}
    assert not any(set(groups[test]) & set(np.delete(groups, test)) for test in tests)
    assert len({tuple(test) for test in tests}) == 20


@pytest.mark.parametrize("share", [0.05, 0.95])
def test_a_holdout_of_few_groups_leaves_rows_on_both_sides(share):
    ((test,),) = holdout_test_rows(table(np.arange(60) % 2, groups=np.arange(60) // 20), share, 1, 0)
    assert len(test) == (20 if share < 0.5 else 40)
