import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, SVR

from fsopt.learners import svm
from fsopt.learners.fold import Fold
from fsopt.learners.support import Unsupported
from fsopt.learners.svm import memory


def split(X, y, classes=True, share=0.6):
    cut = int(share * len(X))
    return Fold(X[:cut], y[:cut], X[cut:], np.arange(y.max() + 1) if classes else None)


def table(n_rows=250, n_classes=2, seed=0):
    X, y = make_classification(
        n_rows,
        8,
        n_informative=5,
        n_classes=n_classes,
        weights=np.arange(2, n_classes + 2) / np.arange(2, n_classes + 2).sum(),
        n_clusters_per_class=1,
        flip_y=0.1,
        random_state=seed,
    )
    return X / X.std(axis=0), y


def candidates(count, seed=0):
    """Random candidates in threes: a fresh one, the same mask with other parameters, and a nearby mask."""
    rng = np.random.default_rng(seed)
    masks = (rng.random((count // 3, 8)) < 0.5).repeat(3, axis=0)
    masks[np.arange(2, count, 3), rng.integers(8, size=count // 3)] ^= True
    masks[:, 0] |= ~masks.any(axis=1)

    def values(low, high):
        return 2 ** (rng.uniform(low, high, count // 3).repeat(3) + rng.normal(0, 0.3, count))

    return masks, {"C": values(-2, 9), "gamma": values(-9, 1)}


def fitted(estimator, fold, masks, params):
    y = fold.y_train if fold.classes is None else fold.classes[fold.y_train]
    for i, mask in enumerate(masks):
        model = clone(estimator).set_params(**{name: values[i] for name, values in params.items()})
        yield model.fit(fold.X_train[:, mask], y, fold.weights), fold.X_test[:, mask]


def expected(estimator, fold, masks, params, method="predict"):
    return np.array([getattr(model, method)(X) for model, X in fitted(estimator, fold, masks, params)])


def outputs(estimator, fold, masks, params, response="prediction"):
    return svm.predictor(estimator, fold, response, list(params))(masks, params)


def one_by_one(masks, params):
    return [(masks[[i]], {name: values[[i]] for name, values in params.items()}) for i in range(len(masks))]


def agreement(ours, y_sklearn, estimator, fold, masks, params):
    """The share of equal predictions. Where the bias is not unique SVC's depends on the order of the rows,
    so a candidate that differs is also compared with SVC on the rows in three other orders."""
    wrong = (ours != y_sklearn).sum(axis=1)
    for i in np.flatnonzero(wrong > 1):
        for seed in range(3):
            order = np.random.default_rng(seed).permutation(len(fold.y_train))
            shuffled = Fold(fold.X_train[order], fold.y_train[order], fold.X_test, fold.classes)
            again = expected(estimator, shuffled, *one_by_one(masks, params)[i])
            wrong[i] = min(wrong[i], (ours[i] != again).sum())
    return 1 - wrong.sum() / ours.size


@pytest.fixture
def fresh_workspace(monkeypatch):
    monkeypatch.setattr(memory, "_idle", [])


def duplicate_rows():
    X, y = table()
    return split(X.round(), y)


def constant_columns():
    X, y = table()
    X[:, 1::2] = [0, 1, -3.5, 100]
    return split(X, y)


def class_of_one_row():
    X, y = table()
    y[0] = 2
    return split(X, y)


def absent_class():
    X, y = table(n_classes=3)
    return split(X, np.array([0, 2, 4])[y])


FOLDS = {
    "two classes": lambda: split(*table()),
    "five classes": lambda: split(*table(n_classes=5)),
    "duplicate rows": duplicate_rows,
    "constant columns": constant_columns,
    "class of one row": class_of_one_row,
    "absent class": absent_class,
}


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("name", FOLDS)
def test_predictions_agree_with_svc_warm_and_cold(name, class_weight):
    fold, estimator, (masks, params) = FOLDS[name](), SVC(class_weight=class_weight), candidates(60)
    masks[:, 0] |= ~masks[:, ::2].any(axis=1)  # constant columns alone leave the classes exactly tied
    y_sklearn = expected(estimator, fold, masks, params)
    warm = outputs(estimator, fold, masks, params)
    cold = np.vstack([outputs(estimator, fold, *call) for call in one_by_one(masks, params)])
    assert len(np.unique(y_sklearn, axis=0)) > 20
    assert agreement(warm, y_sklearn, estimator, fold, masks, params) >= 0.999
    assert agreement(cold, y_sklearn, estimator, fold, masks, params) >= 0.999


@pytest.mark.parametrize("decimals", [0, 8])
def test_a_converged_swarm_whose_warm_starts_overwrite_each_other(decimals):
    X, y = table(n_classes=4)
    fold, estimator = split(X.round(decimals), y), SVC(tol=1e-6)  # or one row on a boundary counts 8 times
    masks, params = candidates(6)
    masks, drift = np.tile(masks, (8, 1)), np.exp(np.arange(8).repeat(6) / 1000)
    params = {name: np.tile(values, 8) * drift for name, values in params.items()}
    ours, y_sklearn = outputs(estimator, fold, masks, params), expected(estimator, fold, masks, params)
    assert len(np.unique(y_sklearn, axis=0)) >= 4
    assert (ours == y_sklearn).all()


@pytest.mark.parametrize("name", ["two classes", "duplicate rows", "constant columns"])
def test_solutions_are_feasible_and_reach_the_dual_objective_of_svc(name, monkeypatch):
    states = []
    monkeypatch.setattr(
        svm, "new_fold_state", lambda *args: states.append(memory.new_fold_state(*args)) or states[0]
    )
    fold, estimator, (masks, params) = FOLDS[name](), SVC(class_weight="balanced"), candidates(45)
    predict = svm.predictor(estimator, fold, "prediction", list(params))
    for call in one_by_one(masks, params):
        predict(*call)
    order = np.argsort(fold.y_train, kind="stable")
    stored = states[0].starts.solutions[: len(masks) * len(order)].reshape(len(masks), -1)
    for ratios, mask, (model, _) in zip(stored, masks, fitted(estimator, fold, masks, params), strict=True):
        y = fold.y_train[order]
        sign = 2 * y - 1
        beta = sign * ratios * model.C * model.class_weight_[y]
        K = rbf_kernel(fold.X_train[order][:, mask] - fold.X_train[0, mask], gamma=model.gamma)
        reference = np.zeros(len(y))
        reference[model.support_] = model.dual_coef_[0]
        ours, theirs = (b @ sign - b @ K @ b / 2 for b in (beta, reference[order]))
        assert ratios.min() >= 0 and ratios.max() <= 1
        assert abs(beta.sum()) < 1e-8 * model.C
        assert ours == pytest.approx(theirs, rel=1e-4)
        # LIBSVM's stopping rule, with room for a float32 kernel.
        gradient, can_grow, can_shrink = sign - K @ beta, ratios < 1, ratios > 0
        top = gradient[np.where(sign > 0, can_grow, can_shrink)].max()
        bottom = gradient[np.where(sign > 0, can_shrink, can_grow)].min()
        assert top - bottom < 1e-3 + 1e-6 * np.linalg.norm(beta)


@given(st.integers(0, 10**6), st.integers(2, 70), st.integers(1, 40), st.sampled_from([0, 1, 6]))
def test_decision_values_on_tables_of_any_shape(seed, n_rows, n_tests, decimals):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(n_rows + n_tests, 8)).round(decimals), rng.integers(2, size=n_rows)
    y[:2] = 1, 0
    fold, estimator = Fold(X[:n_rows], y, X[n_rows:], np.arange(2)), SVC(tol=1e-7)
    masks, params = candidates(6, seed)
    params["C"] = np.sqrt(params["C"])
    ours = outputs(estimator, fold, masks, params, "rank")
    for values, (model, X_test) in zip(ours, fitted(estimator, fold, masks, params), strict=True):
        error, ratios = values - model.decision_function(X_test), np.abs(model.dual_coef_) / model.C
        bias_is_unique = ((ratios > 1e-6) & (ratios < 1 - 1e-6)).any()
        assert np.abs(error if bias_is_unique else error - error.mean()).max() < 2e-3


@pytest.mark.parametrize("gamma", ["scale", "auto", 0.3])
def test_fixed_parameters_on_columns_of_different_sizes(gamma):
    X, y = table()
    fold, masks = split(X * np.geomspace(0.1, 30, 8) + np.arange(8) ** 2, y), candidates(15)[0]
    estimator = SVC(C=3, gamma=gamma, tol=1e-6)
    predict = svm.predictor(estimator, fold, "rank", ["C"])
    y_sklearn = expected(estimator, fold, masks, {}, "decision_function")
    assert predict(masks, {}) == pytest.approx(y_sklearn, abs=1e-3)


@pytest.mark.parametrize("factor, shift, far", [(1, 1e9, 0), (1e-30, 0, 0), (1e60, 0, 0), (1, 0, 1e8)])
def test_offsets_and_magnitudes_change_nothing(factor, shift, far):
    """Two groups of rows `far` apart have no kernel between them, just as at the distance of 100."""
    X, y = table()
    group, masks = np.arange(len(X))[:, None] % 2, candidates(9)[0]
    plain = split(X + group * (100 if far else 0), y)
    y_sklearn = expected(SVC(C=10, gamma=0.5, tol=1e-6), plain, masks, {}, "decision_function")
    fold = split(X * factor + shift + group * far, y)
    ours = outputs(SVC(C=10, gamma=0.5 / factor**2, tol=1e-6), fold, masks, {}, "rank")
    assert ours == pytest.approx(y_sklearn, abs=1e-3)


def test_bias_follows_libsvm_when_every_row_is_at_its_bound():
    fold, estimator = split(*table()), SVC(class_weight="balanced", gamma=0.002)
    masks, params = np.ones((20, 8), bool), {"C": np.linspace(0.01, 0.1, 20)}
    assert all(model.n_support_.sum() == 150 for model, _ in fitted(estimator, fold, masks, params))
    y_sklearn = expected(estimator, fold, masks, params, "decision_function")
    assert outputs(estimator, fold, masks, params, "rank") == pytest.approx(y_sklearn, abs=1e-3)


def test_class_weights_are_keyed_by_label():
    X, y = table(n_classes=3)
    fold, masks = Fold(X[:150], y[:150], X[150:], np.array(["a", "b", "c"])), candidates(30)[0]
    estimator = SVC(class_weight={"a": 7, "c": 0.3})
    ours = outputs(estimator, fold, masks, {})
    assert (fold.classes[ours] == expected(estimator, fold, masks, {})).mean() >= 0.999
    assert (ours != outputs(SVC(), fold, masks, {})).mean() > 0.1


@pytest.mark.parametrize("decimals", [0, 8], ids=["rows that merge", "distinct rows"])
@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_row_weights_give_scikit_learns_decision_values(n_classes, decimals):
    X, y = table(n_classes=n_classes or 2)
    fold = split(X.round(decimals), y if n_classes else y + X[:, 0].round(), classes=n_classes > 0)
    rng, (masks, params) = np.random.default_rng(0), candidates(30)
    fold = replace(fold, weights=rng.lognormal(0, 1.5, 150) * (rng.random(150) < 0.9))
    estimator = SVC(tol=1e-6, class_weight="balanced") if n_classes else SVR(tol=1e-6)
    method, response = ("decision_function", "rank") if n_classes else ("predict", "prediction")
    for tuned in ({"C": np.sqrt(params["C"]), "gamma": params["gamma"]}, {}):
        errors = outputs(estimator, fold, masks, tuned, response) - expected(
            estimator, fold, masks, tuned, method
        )
        assert np.abs(errors).max() < 2e-3
    unweighted = outputs(estimator, replace(fold, weights=None), masks, {}, response)
    assert np.abs(unweighted - outputs(estimator, fold, masks, {}, response)).mean() > 0.05


def test_tied_votes_go_to_the_first_class():
    rng = np.random.default_rng(0)
    fold, masks = split(rng.normal(size=(400, 8)), rng.integers(5, size=400)), np.ones((1, 8), bool)
    estimator = SVC(C=10, tol=1e-6)
    y_sklearn = expected(estimator, fold, masks, {})
    assert (y_sklearn != expected(SVC(C=10, break_ties=True), fold, masks, {})).sum() > 5
    assert (outputs(estimator, fold, masks, {}) == y_sklearn).all()


@pytest.mark.parametrize("cache_bytes", [memory.CACHE_BYTES, 0], ids=["whole matrix", "32 rows"])
def test_long_table(cache_bytes, monkeypatch, fresh_workspace):
    monkeypatch.setattr(memory, "CACHE_BYTES", cache_bytes)
    fold, masks = split(*table(4000), share=0.55), np.arange(8) < np.array([[2], [8], [8], [8], [8]])
    params = {"C": np.array([30, 1, 20, 22, 50]), "gamma": np.array([1, 0.1, 0.3, 0.32, 2])}
    ours = outputs(SVC(), fold, masks, params, "rank")
    y_sklearn = expected(SVC(), fold, masks, params, "decision_function")
    assert ((ours > 0) == (y_sklearn > 0)).mean() >= 0.999
    assert np.abs(ours - y_sklearn).mean() < 1e-3


@pytest.mark.parametrize("decimals", [0, 8])
def test_regression_agrees_with_svr(decimals):
    X, y = make_friedman1(250, 8, noise=1, random_state=0)
    fold = split((3 * X).round(decimals), ((y - y.mean()) / y.std()).round(decimals + 1), classes=False)
    masks, params = candidates(30)
    params |= {"C": np.sqrt(params["C"]), "epsilon": np.tile([0, 0.1, 0.1, 0.5, 9], 6)}
    y_sklearn = expected(SVR(tol=1e-6), fold, masks, params)
    assert outputs(SVR(tol=1e-6), fold, masks, params) == pytest.approx(y_sklearn, abs=1e-3)
    assert outputs(SVR(), fold, masks, {}) == pytest.approx(expected(SVR(), fold, masks, {}), abs=1e-2)


def test_results_do_not_depend_on_other_predictors(monkeypatch):
    monkeypatch.setattr(memory, "STARTS_BYTES", 5000)  # four solutions, so that slots are reused
    fold, other, calls = split(*table()), split(*table(500, 3)), one_by_one(*candidates(30))

    def run(disturbed):
        predict, values = svm.predictor(SVC(), fold, "rank", ["C", "gamma"]), []
        for call in calls:
            if disturbed:
                outputs(SVC(), other, *call)
            values.append(predict(*call))
        return np.vstack(values)

    alone = run(False)
    with ThreadPoolExecutor(3) as pool:
        assert all((values == alone).all() for values in pool.map(run, [True] * 3))
    assert ((alone > 0) == expected(SVC(), fold, *candidates(30))).mean() >= 0.999


def test_an_unreachable_tolerance_still_ends():
    fold, masks = split(*table(60)), np.ones((1, 8), bool)
    y_sklearn = expected(SVC(tol=1e-8), fold, masks, {}, "decision_function")
    assert outputs(SVC(tol=1e-300), fold, masks, {}, "rank") == pytest.approx(y_sklearn, abs=1e-4)


def test_a_tuned_value_of_zero_spoils_no_other_candidate():
    fold, masks = split(*table()), np.ones((3, 8), bool)
    params = {"C": np.array([0, 1, 2.0]), "gamma": np.array([0.1, 0, 0.1])}
    ours = outputs(SVC(), fold, masks, params, "rank")
    assert np.isfinite(ours).all()
    y_sklearn = expected(SVC(C=2, gamma=0.1), fold, masks[2:], {}, "decision_function")
    assert ours[2:] == pytest.approx(y_sklearn, abs=1e-2)


@pytest.mark.parametrize("n_rows, n_columns, n_classes", [(50_000, 2, 2), (100, 20_000, 2), (5000, 4, 26)])
def test_memory_is_bounded(n_rows, n_columns, n_classes, fresh_workspace):
    y = np.arange(n_rows) % n_classes
    fold = split(np.random.default_rng(0).normal(y[:, None], 0.05, (n_rows, n_columns)), y, share=0.9)
    tracemalloc.start()
    ours = outputs(SVC(C=100), fold, np.ones((1, n_columns), bool), {})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (ours == y[len(fold.y_train) :]).all()
    assert peak < 160 * 2**20


@pytest.mark.parametrize(
    "estimator, n_classes, tuned, reason",
    [
        (SVC(kernel="linear"), 2, [], "`kernel`"),
        (SVC(max_iter=10), 2, [], "`max_iter`"),
        (SVC(C=np.inf), 2, [], "`C`"),
        (SVC(class_weight={0: 0}), 2, [], "class weight of 0"),
        (SVC(break_ties=True), 3, [], "`break_ties`"),
        (SVC(decision_function_shape="ovo"), 3, [], "`decision_function_shape`"),
        (SVC(), 1, [], "single class"),
        (SVC(), 2, ["tol"], "tuning `tol`"),
    ],
)
def test_other_models_are_declined(estimator, n_classes, tuned, reason):
    with pytest.raises(Unsupported, match=reason):
        svm.predictor(estimator, split(table()[0], np.arange(250) % n_classes), "rank", tuned)
