"""Outer and inner validation splits (k-fold, hold-out, leave-one-out, time series), and row subsampling."""

import warnings
from typing import Any

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    GroupShuffleSplit,
    KFold,
    ShuffleSplit,
    StratifiedGroupKFold,
    StratifiedKFold,
    StratifiedShuffleSplit,
)

from fsopt.data.dataset import Dataset
from fsopt.errors import InputError

Split = tuple[np.ndarray, np.ndarray]  # training rows, test rows
MAX_LOO_ROWS = 7000  # leave-one-out splits take memory quadratic in the number of rows


def kfold_test_rows(data: Dataset, folds: int, repeats: int, seed: int) -> list[list[np.ndarray]]:
    """The test rows of each fold of each repeat. A table too small for `folds` gets as many as fit.

    Without groups or times these are the folds of scikit-learn's `RepeatedStratifiedKFold`
    (`RepeatedKFold` for regression) with `random_state=seed`.
    """
    random_state = np.random.RandomState(seed)
    if data.times is not None:
        return [_time_series_folds(data, data.times, folds, random_state) for _ in range(repeats)]
    return [_shuffled_folds(data, folds, random_state) for _ in range(repeats)]


def training_rows(data: Dataset, test: np.ndarray, *, all_others: bool = False) -> np.ndarray:
    """The training rows for `test`: all other rows, except those of a test group and those not earlier.

    With `all_others`, groups and times are ignored.
    """
    allowed = np.ones(data.n_rows, dtype=bool)
    allowed[test] = False
    if data.groups is not None and not all_others:
        allowed &= ~np.isin(data.groups, data.groups[test])
    if data.times is not None and not all_others:
        allowed &= data.times < data.times[test].min()
    return allowed.nonzero()[0]


def cross_validation(data: Dataset, folds: int, seed: int, repeats: int = 1) -> list[Split]:
    """The (training rows, test rows) of every fold of repeated k-fold cross-validation."""
    tests = (test for repeat in kfold_test_rows(data, folds, repeats, seed) for test in repeat)
    return [(training_rows(data, test), test) for test in tests]


def leave_one_out(data: Dataset) -> list[Split]:
    """A split for each row, or for each group. With times, each split trains on earlier rows only."""
    units = np.arange(data.n_rows) if data.groups is None else data.groups
    if data.n_rows > MAX_LOO_ROWS:
        raise InputError(
            f"inner_folds: loo takes at most {MAX_LOO_ROWS:,} rows, and {data.name} has {data.n_rows:,}. "
            "Give a number of folds."
        )
    tests = ((units == unit).nonzero()[0] for unit in np.unique(units))
    return [(training_rows(data, test), test) for test in tests]


def holdout_test_rows(data: Dataset, share: float, repeats: int, seed: int) -> list[list[np.ndarray]]:
    """Like `kfold_test_rows`, with one test set of this share of the rows. With times, it is the latest rows.

    Without groups or times, the first repeat equals `train_test_split` with `stratify` and the same seed.
    """
    if data.times is not None:
        return [[(data.times > np.quantile(data.times, 1 - share)).nonzero()[0]]] * repeats
    if data.groups is not None and data.n_classes:
        rng = np.random.default_rng(seed)
        return [[_stratified_group_holdout(data.y, data.groups, share, rng)] for _ in range(repeats)]
    stratify = data.task == "classification" and np.bincount(data.y).min() > 1
    splitter = StratifiedShuffleSplit if stratify else ShuffleSplit
    splitter = splitter if data.groups is None else GroupShuffleSplit
    try:
        splits = splitter(repeats, test_size=share, random_state=seed).split(data.y, data.y, data.groups)
        return [[np.sort(test)] for _, test in splits]
    except ValueError as error:
        rows = f"the {data.n_rows} rows of {data.name}"
        raise InputError(f"test_size: {share} does not suit {rows}. {error}") from error


def validation_split(data: Dataset, size: int, seed: int) -> Split:
    """One split that holds out about `size` rows: the latest ones, where rows have times."""
    return cross_validation(data, max(2, round(data.n_rows / size)), seed)[-1]


def sample_rows(data: Dataset, size: int, rng: np.random.Generator) -> np.ndarray:
    """About `size` rows in table order, stratified, with a few rows of even the rarest class."""
    if data.n_rows <= size:
        return np.arange(data.n_rows)
    if data.task == "regression":
        return np.sort(rng.choice(data.n_rows, size, replace=False))
    counts = np.bincount(data.y)
    min_per_class = min(20, max(1, size // (2 * len(counts))))
    quotas = np.minimum(counts, np.maximum(min_per_class, counts * size // data.n_rows))
    drawn = [rng.choice((data.y == k).nonzero()[0], quota, replace=False) for k, quota in enumerate(quotas)]
    return np.sort(np.concatenate(drawn))


def systematic_sample(y: np.ndarray, size: int, seed: Any) -> np.ndarray:
    """A systematic sample of up to `size` rows sorted by target, so that each class keeps its share."""
    if len(y) <= size:
        return np.arange(len(y))
    order = np.lexsort((np.random.default_rng(seed).random(len(y)), y))
    return order[((np.arange(size) + 0.5) * len(y) / size).astype(int)]


def _stratified_group_holdout(
    y: np.ndarray, groups: np.ndarray, share: float, rng: np.random.Generator
) -> np.ndarray:
    """Whole groups with about `share` of each class. As groups may mix classes, it is the best of ten."""
    groups, wanted = np.unique(groups, return_inverse=True)[1], share * np.bincount(y)
    tests = (_iterative_stratification(y, groups, share, rng) for _ in range(10))
    return min(tests, key=lambda test: np.square(np.bincount(y[test], minlength=len(wanted)) - wanted).sum())


def _iterative_stratification(
    y: np.ndarray, groups: np.ndarray, share: float, rng: np.random.Generator
) -> np.ndarray:
    """Draws groups for each class in turn, the rarest first."""
    class_sizes = np.bincount(y)
    tested, decided = np.zeros((2, groups.max() + 1), dtype=bool)
    for k in np.argsort(class_sizes, kind="stable"):
        sizes = np.bincount(groups[y == k], minlength=len(tested))
        free = rng.permutation(np.flatnonzero((sizes > 0) & ~decided))
        held = sizes[tested].sum()
        taken = held + sizes[free].cumsum() - sizes[free] / 2 < share * class_sizes[k]
        taken[:1] |= not held  # every class is tested,
        taken[-1:] &= held + sizes[free[taken]].sum() < class_sizes[k]  # unless that leaves it untrained
        tested[free[taken]], decided[free] = True, True
    return np.flatnonzero(tested[groups])


def _shuffled_folds(data: Dataset, folds: int, random_state: np.random.RandomState) -> list[np.ndarray]:
    units, unit = (data.n_rows, "row") if data.groups is None else (len(np.unique(data.groups)), "group")
    if units < 2:
        raise InputError(f"{data.name}: cannot cross-validate {units} {unit}; at least 2 are needed.")
    folds = min(folds, units)
    stratify = data.task == "classification" and np.bincount(data.y).max() >= folds
    if data.groups is None:
        splitter = StratifiedKFold if stratify else KFold
    else:
        # StratifiedGroupKFold loops over groups and folds in Python; with this many, chance balances them.
        splitter = StratifiedGroupKFold if stratify and units <= 2000 else GroupKFold
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")  # already noted on loading
        splits = splitter(folds, shuffle=True, random_state=random_state).split(data.y, data.y, data.groups)
        return [test for _, test in splits if len(test)]


def _time_series_folds(
    data: Dataset, times: np.ndarray, folds: int, random_state: np.random.RandomState
) -> list[np.ndarray]:
    """Forward chaining: `folds + 1` time blocks, all but the first a test fold. Equal times stay together."""
    unique_times, time_rank = np.unique(times, return_inverse=True)
    if len(unique_times) < 2:
        raise InputError("The time column has one value, so no rows come before others. Remove `time`.")
    blocks = min(folds + 1, len(unique_times))
    block = time_rank * blocks // len(unique_times)
    tests = [(block == k).nonzero()[0] for k in range(1, blocks)]
    if data.groups is not None:
        # If every group spans all times, testing all groups leaves none to train on, so test only half.
        for k, test in enumerate(tests):
            seen = np.intersect1d(data.groups[test], data.groups[block <= k])
            tests[k] = test[~np.isin(data.groups[test], random_state.permutation(seen)[1::2])]
    # A class may first appear late. Drop the folds whose training rows have only one class.
    return [test for test in tests if len(np.unique(data.y[training_rows(data, test)])) > 1] or tests
