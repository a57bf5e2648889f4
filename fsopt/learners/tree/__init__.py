"""scikit-learn's decision trees and random forests, compiled.

They predict the same, except where two splits are equally good. Classifiers without fractional weights break
even those ties as scikit-learn does, as they use the same random numbers.
"""

import pickle
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.preprocessing import normalize
from sklearn.utils import check_array, check_random_state
from sklearn.utils.class_weight import compute_sample_weight

from fsopt.learners.fold import Fold, Predictor, Response, as_response, in_batches
from fsopt.learners.support import SKLEARN_VERSION, Unsupported, check_support
from fsopt.learners.tree.grower import Grower, grow_trees
from fsopt.learners.tree.splitter import MAX_BLOCK, Splitter

_LIMITS = ("max_features", "max_depth", "min_samples_split", "min_samples_leaf")  # these can be tuned
# These may have any value too. All other parameters must have their default.
_FREE = {"class_weight", "max_samples", "n_estimators", "n_jobs", "oob_score", "random_state", "verbose"}
_BEFORE_1_9 = SKLEARN_VERSION < (1, 9)  # missing values and weights worked otherwise
# From 1.8 on, scikit-learn does not split between values that are this close.
_RESOLUTION = np.float32(1e-7 if SKLEARN_VERSION >= (1, 8) else 0)
_MAX_RUN = 10 * _RESOLUTION  # the widest run of such values. A node that has only some of them may split it
_MAX_WEIGHTS = 2**26  # trees times training rows, over all folds
_MAX_CELLS = 2**20  # in the cache of splits, and in a batch's masks or outputs
_FOREST_SLOTS = 2**15  # a forest's splits seldom recur, so its cache is best kept small


def predictor(estimator: Any, fold: Fold, response: Response, tuned: Collection[str]) -> Predictor:
    params, n_train, n_test = estimator.get_params(), len(fold.X_train), len(fold.X_test)
    n_outputs = 1 if fold.classes is None else len(fold.classes)
    grower, seeds = _prepare(estimator, fold, tuned, n_folds=n_train / n_test + 1)

    def predict(masks: np.ndarray, values: Mapping[str, np.ndarray]) -> np.ndarray:
        sums = np.zeros((len(masks), n_test, n_outputs))
        limits = _limits(masks.sum(axis=1), n_train, {**params, **values})
        grow_trees(grower, seeds, np.flatnonzero(masks) % masks.shape[1], limits, sums)
        means = sums.ravel() if fold.classes is None else sums.reshape(-1, n_outputs)
        outputs = as_response(means / len(seeds), response)
        return outputs.reshape(len(masks), n_test, *outputs.shape[1:])

    return partial(in_batches, predict, size=_MAX_CELLS // max(n_test * n_outputs, fold.X_test.shape[1]) + 1)


def importances(estimator: Any, fold: Fold) -> np.ndarray:
    """The estimator's `feature_importances_`: each column's mean share of a tree's decrease in impurity."""
    (n_train, n_columns), (grower, seeds) = fold.X_train.shape, _prepare(estimator, fold, (), n_folds=1)
    limits = _limits(np.array([n_columns]), n_train, estimator.get_params())
    grow_trees(grower, seeds, np.arange(n_columns), limits, np.zeros((1, 0, 1)))
    by_tree = normalize(grower.decreases.clip(0), "l1")
    return np.asarray(normalize(by_tree.sum(axis=0, keepdims=True), "l1")[0])


def _prepare(estimator: Any, fold: Fold, tuned: Collection[str], n_folds: float) -> tuple[Grower, np.ndarray]:
    """The grower and the trees' seeds. Raises Unsupported if they would not give the estimator's model."""
    params, defaults = estimator.get_params(), type(estimator)().get_params()
    fixed = sorted(params.keys() - {*_LIMITS, *_FREE})
    same = {name: np.array_equal(params[name], defaults[name]) for name in fixed}
    check_support(tuned, _LIMITS, **same, class_weight=params.get("class_weight") != "balanced_subsample")
    if _BEFORE_1_9 and np.isnan(fold.X_train).any():
        raise Unsupported("missing values before scikit-learn 1.9")
    if params.get("n_estimators", 0) * len(fold.X_train) * n_folds > _MAX_WEIGHTS:
        raise Unsupported("this many trees, rows and folds")
    weights, seeds = _weights_and_seeds(estimator, fold)
    return _new_grower(fold, weights), seeds


def _weights_and_seeds(estimator: Any, fold: Fold) -> tuple[np.ndarray, np.ndarray]:
    """The (trees, rows) weights, and the seed of each tree's splitter."""
    y = fold.y_train if fold.classes is None else fold.classes[fold.y_train]
    class_weight = getattr(estimator, "class_weight", None)
    if not hasattr(estimator, "bootstrap"):
        weights = compute_sample_weight(class_weight, y) * (1 if fold.weights is None else fold.weights)
        return weights[None], _seeds([clone(estimator)])
    if _BEFORE_1_9 and (class_weight or fold.weights is not None):
        raise Unsupported("weights in a forest before scikit-learn 1.9")
    forest = clone(estimator).set_params(oob_score=False)
    return _bootstraps(pickle.dumps((forest, y if class_weight else np.zeros(len(y)), fold.weights)))


@lru_cache(8)  # on a small table, the fit takes longer than growing the trees
def _bootstraps(arguments: bytes) -> tuple[np.ndarray, np.ndarray]:
    """A fit to one constant column draws the samples. The arguments are pickled to make them hashable."""
    forest, y, weights = pickle.loads(arguments)
    samples = forest.fit(np.zeros((len(y), 1)), y, weights).estimators_samples_
    return np.array([np.bincount(rows, minlength=len(y)) for rows in samples], np.int32), _seeds(forest)


def _seeds(trees: Iterable[Any]) -> np.ndarray:
    return np.array([max(1, check_random_state(tree.random_state).randint(2**31 - 1)) for tree in trees])


def _limits(sizes: np.ndarray, n_train: int, params: Mapping[str, Any]) -> np.ndarray:
    """The `limits` of `grow_trees`, with names and fractions converted to counts."""
    drawn, depth, *minima = (np.asarray(n_train + sizes if params[n] is None else params[n]) for n in _LIMITS)
    if drawn.dtype.kind in "Uf":
        drawn = getattr(np, str(drawn))(sizes) if drawn.dtype.kind == "U" else drawn * sizes  # sqrt or log2
    minima = [np.ceil(least * n_train) if least.dtype.kind == "f" else least for least in minima]
    return np.stack(np.broadcast_arrays(sizes, drawn, depth, *minima), axis=1).astype(np.int64)


def _new_grower(fold: Fold, weights: np.ndarray) -> Grower:
    n_train, gini = len(fold.X_train), fold.classes is not None
    n_outputs = 1 if fold.classes is None else len(fold.classes)
    labels = fold.y_train if gini else np.zeros(n_train)
    by_class = labels.argsort(kind="stable")
    X = np.vstack([fold.X_train[by_class], fold.X_test])
    X = check_array(X, dtype=np.float32, ensure_all_finite="allow-nan").T
    X[np.isnan(X)] = np.inf
    (n_columns, n_all), splitter = X.shape, _new_splitter(X[:, :n_train], weights, n_outputs, gini)
    # The cache is sized by the test rows, so that many small folds take no more memory than a few large ones.
    n_slots = min(_MAX_CELLS if len(weights) == 1 else _FOREST_SLOTS, 32 << fold.X_test.size.bit_length())
    cache = np.zeros(3 * n_slots, np.int64)
    return Grower(
        splitter=splitter,
        n_all=n_all,
        X=X,
        missing_ranks=splitter.ranks.max(axis=1) * np.isinf(X[:, :n_train]).any(axis=1),
        sparse=(splitter.ranks == 1).mean(axis=1) > 0.4,
        binary=(splitter.ranks.max(axis=1) == 2) & (not gini),
        labels=np.append(labels[by_class], np.full(n_all - n_train, -1)),
        y=np.ones(n_train) if gini else fold.y_train,
        hashes=np.random.default_rng(0).integers(2**63, size=n_train),
        forest=weights[:, by_class],
        decreases=np.zeros((len(weights), n_columns * (n_all == n_train))),
        n_slots=n_slots,
        cache=cache,
        cached_gains=cache.view(np.float64),
        **{name: np.zeros(n_all + 1) for name in ("rows", "buffer", "ends", "n_constant")},
        **{name: np.zeros(n_columns) for name in ("columns", "constant")},
    )


def _new_splitter(columns: np.ndarray, weights: np.ndarray, n_outputs: int, gini: bool) -> Splitter:
    stride = columns.shape[1] + 2 * MAX_BLOCK
    is_exact = gini and not (weights % 1).any() and max(stride, weights.sum(axis=1).max()) < 2**15
    dtype = np.int16 if is_exact else np.float64
    return Splitter(
        n_train=columns.shape[1],
        gini=gini,
        max_compared=160 if is_exact else 24,
        ranks=_dense_ranks(columns, np.int16 if is_exact else np.int32),
        all_ranks=np.arange(stride, dtype=dtype),
        right=np.zeros((n_outputs + 2) * stride, dtype),
        stride=stride,
        **{name: np.ones(stride, dtype) for name in ("targets", "weights", "ones", "listed_ranks")},
        **{name: np.zeros(stride) for name in ("rows", "starts", "totals", "listed", "listed_starts")},
        **{name: np.zeros(stride) for name in ("occupied", "n_before", "gains")},
    )


def _dense_ranks(columns: np.ndarray, dtype: type) -> np.ndarray:
    """Each column's ranks from 1. Values that scikit-learn does not tell apart share one."""
    order = columns.argsort(axis=1)
    ranks: np.ndarray = np.empty_like(order, dtype)
    ordered = np.take_along_axis(columns, order, axis=1)
    steps = np.insert(ordered[:, 1:] > ordered[:, :-1] + _RESOLUTION, 0, True, axis=1)
    run_starts = np.maximum.accumulate(np.where(steps, ordered, -np.inf), axis=1)
    if (ordered > run_starts + _MAX_RUN).any():
        raise Unsupported("a column whose values are under 1e-7 apart")
    np.put_along_axis(ranks, order, steps.cumsum(axis=1, dtype=dtype), axis=1)
    return ranks
