import io

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import balanced_accuracy_score, brier_score_loss, r2_score
from sklearn.metrics.pairwise import rbf_kernel

import fsopt
from benchmarks import flaws
from fsopt import FeatureSelector
from fsopt.errors import InputError
from fsopt.learners.blend import search, storage
from fsopt.learners.blend.estimator import BlendClassifier, BlendRegressor
from fsopt.learners.blend.members import EncodedFold
from fsopt.learners.blend.model import link
from fsopt.learners.blend.params import DEFAULTS, MEMBERS
from fsopt.learners.blend.tuning import _fit_link
from fsopt.learners.fold import Fold

TASKS = pytest.mark.parametrize(
    "shares", [None, [0.8, 0.2], [0.5, 0.3, 0.2]], ids=["regression", "two", "three"]
)


def table(rows, columns=4, seed=0):
    """Numbers with missing values, and a last column of codes; and a signal that is not linear."""
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=(rows, columns - 1)), rng.integers(4, size=rows)]
    signal = X[:, 0] + np.sin(2 * X[:, 1]) + (X[:, -1] == 2) + 0.3 * rng.normal(size=rows)
    X[rng.random(rows) < 0.1, 2] = np.nan
    return X, signal


def target_of(signal, shares):
    return signal if shares is None else np.digitize(signal, np.quantile(signal, np.cumsum(shares)[:-1]))


def fold_of(shares, columns=4, weighted=False):
    X, signal = table(300, columns)
    y, codes = target_of(signal, shares), np.arange(columns) == columns - 1
    weights = np.random.default_rng(1).integers(1, 4, size=200) / 2 if weighted else None
    return Fold(X[:200], y[:200], X[200:], None if shares is None else np.unique(y), weights, codes), y[200:]


def blend_for(shares, **params):
    return (BlendRegressor if shares is None else BlendClassifier)(random_state=0, **params)


def outputs(model, X):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


@TASKS
@pytest.mark.parametrize("columns", [4, 250])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_linear_member_is_ridge_or_logistic_regression(shares, columns, weighted):
    training, mask = EncodedFold(fold_of(shares, columns, weighted)[0], 0), np.ones(columns, bool)
    oracle = Ridge(3) if shares is None else LogisticRegression(C=1 / 3, tol=1e-8, max_iter=1000)
    y = training.targets(0)[:, 0] if shares is None else training.y
    oracle.fit(training.X.standardised.astype(float), y, training.weights)
    found = training.linear(mask, False, 0)(3).predict(training.X_test)
    np.testing.assert_allclose(found.squeeze(), outputs(oracle, training.X_test.standardised), atol=3e-3)


def test_the_kernel_member_approaches_kernel_ridge_regression():
    training = EncodedFold(fold_of(None)[0], 0)
    X, X_test = training.X.compressed.astype(float), training.X_test.compressed.astype(float)
    kernel = 1e6 + rbf_kernel(np.r_[X, X_test], X, gamma=0.5 / X.var(axis=0).sum())  # with a free intercept
    expected = (
        KernelRidge(0.3, kernel="precomputed").fit(kernel[:200], training.targets(0)).predict(kernel[200:])
    )
    few, many = (training.kernel(np.ones(4, bool), 0.5, count, 0)(0.3) for count in (200, 20_000))
    errors = [np.std(model.predict(training.X_test) - expected) for model in (few, many)]
    assert errors[1] < errors[0] / 5  # a hundred times the features leave about a tenth of the error


@TASKS
@pytest.mark.parametrize("columns", [1, 4])
def test_the_stored_trees_are_those_that_boosting_grew(shares, columns):
    training, mask = EncodedFold(fold_of(shares)[0], 0), np.arange(4) < columns
    params = DEFAULTS | {"linear": 0, "kernel": 0, "trees": 20}
    found = training.fit(mask, params).members[0].predict(training.test_rows(mask))
    np.testing.assert_allclose(
        found, link(np.atleast_3d(training.boost(mask, 20, 12, 0).stages))[-1], atol=1e-9
    )
    if columns == 1:  # no columns are then drawn at random, so scikit-learn grows the same trees
        kind = HistGradientBoostingRegressor if shares is None else HistGradientBoostingClassifier
        rate = 0.2 if shares and len(shares) > 2 else 0.1
        oracle = kind(
            learning_rate=rate, max_iter=20, max_leaf_nodes=12, min_samples_leaf=6, l2_regularization=1
        )
        bins = training.X.take(training.columns(mask))
        oracle.fit(bins.binned, training.targets(0)[:, 0] if shares is None else training.y)
        found = training.fit(mask, params).members[0].predict(bins)
        np.testing.assert_allclose(found.squeeze(), outputs(oracle, bins.binned), atol=1e-4)


@TASKS
@pytest.mark.parametrize("weighted", [False, True])
def test_a_search_scores_the_very_model_that_is_fitted(shares, weighted):
    (fold, y_test), mask = fold_of(shares, 6, weighted), np.array([1, 1, 1, 0, 0, 1], bool)
    unset = blend_for(shares, categorical=fold.categorical)
    params, (tuned,) = search.tuner(unset, [fold], [y_test], np.ones(100))(mask[None], thorough=True)
    (searched,) = search.predictor(clone(unset).set_params(**params), fold, "probability", ())(mask[None], {})
    model = blend_for(shares, categorical=fold.categorical[mask], **params)
    expected = outputs(model.fit(fold.X_train[:, mask], fold.y_train, fold.weights), fold.X_test[:, mask])
    np.testing.assert_allclose(searched, expected, atol=1e-6)
    np.testing.assert_allclose(tuned, expected, atol=2e-3)  # logistic regression starts from another point


def test_the_link_is_the_likeliest():
    rng, shares = np.random.default_rng(0), np.array([0.7, 0.2, 0.1])
    terms = np.stack([rng.normal(0, 0.2, (5000, 3)), np.tile(np.log(shares), (5000, 1))])
    targets = rng.multinomial(1, link(np.tensordot([5, 1.5], terms, 1)))
    best = minimize(lambda point: -(targets * np.log(link(np.tensordot(point, terms, 1)))).sum(), [1, 1]).x
    np.testing.assert_allclose(_fit_link(terms, targets, np.ones(5000)), best, rtol=0.01)


@pytest.mark.parametrize(
    ("target", "member"),
    [(lambda X: X @ [1, 2, 3], "linear"), (lambda X: (X[:, 0] > 0) * (X[:, 1] > 1) * 10.0, "boosted")],
)
def test_the_member_that_suits_the_table_leads_and_the_notes_say_so(target, member):
    rng = np.random.default_rng(0)
    X = rng.integers(-3, 4, size=(600, 3))
    selector = FeatureSelector("all_features", settings={"learner": "blend", "duplicates": "split"})
    selector.fit(X, target(X) + rng.normal(0, 1, 600))
    assert max(MEMBERS, key=selector.best_params_.get) == member
    assert any(f"The blend uses {MEMBERS[member]}" in note for note in selector.notes_)


def test_given_parameters_stand_and_wrong_ones_are_refused():
    X, y = table(200)
    params = (
        FeatureSelector(settings={"learner": {"name": "blend", "kernel": 0, "leaves": 7}})
        .fit(X, y)
        .best_params_
    )
    assert (params["kernel"], params["leaves"]) == (0, 7)
    for wrong, message in [
        (dict.fromkeys(MEMBERS, 0), "weight above 0"),
        ({"trees": 0.5}, "trees is 0.5"),
        ({"shrinkage": 1}, "less than 1"),
    ]:
        with pytest.raises(InputError, match=message):
            FeatureSelector(settings={"learner": {"name": "blend"} | wrong}).fit(X, y)


def test_another_search_can_use_it():
    X, y = table(150)
    selector = FeatureSelector("forward", settings={"learner": "blend", "inner_folds": 2}).fit(X, y)
    assert selector.support_[:2].all()
    assert sum(selector.best_params_[name] for name in MEMBERS) == pytest.approx(1, abs=0.002)


def test_its_tuning_keeps_groups_together():
    """The target of a new subject is noise, so the prior should get much of the weight."""
    rng, subjects, found = np.random.default_rng(0), np.arange(300) % 100, []
    for _ in range(4):
        X, y = rng.normal(size=(100, 5))[subjects], rng.normal(size=100)[subjects]
        new = rng.normal(size=(500, 5))
        found.append([blend_for(None).fit(X, y, groups=g).predict(new).std() for g in (None, subjects)])
    shuffled, grouped = np.mean(found, axis=0)
    assert grouped < shuffled / 2


@pytest.mark.parametrize("metric", [None, "auc", "neg_log_loss"])
def test_a_rare_class_gets_true_probabilities_and_a_threshold(metric):
    X, signal = table(22_000)
    y = target_of(signal + np.random.default_rng(1).normal(size=len(X)), [0.95, 0.05])
    selector = FeatureSelector(scoring=metric).fit(X[:2000], y[:2000])
    new, truth, rate = selector.transform(X[2000:]), y[2000:], y[:2000].mean()
    probabilities, labels = selector.estimator_.predict_proba(new)[:, 1], selector.estimator_.predict(new)
    assert probabilities.mean() == pytest.approx(0.05, abs=0.01)
    assert brier_score_loss(truth, probabilities) < truth.var()
    np.testing.assert_array_equal(labels, probabilities > rate)
    assert balanced_accuracy_score(truth, labels) > balanced_accuracy_score(truth, probabilities > 0.5) + 0.1


def test_balanced_classes_change_the_labels_and_not_the_probabilities():
    X, signal = table(300)
    y = target_of(signal, [0.8, 0.15, 0.05])
    plain, fair = (BlendClassifier(class_weight=w, random_state=0).fit(X, y) for w in (None, "balanced"))
    np.testing.assert_array_equal(plain.predict_proba(X), fair.predict_proba(X))
    np.testing.assert_array_equal(fair.predict(X), (fair.predict_proba(X) / np.bincount(y)).argmax(axis=1))
    assert (fair.predict(X) == 2).sum() > (plain.predict(X) == 2).sum()


def test_a_skewed_target_is_fitted_as_a_logarithm_and_predicted_in_its_units():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_400, 3))
    y = np.exp(X @ [0.7, 0.5, 0] + 0.5 * rng.normal(size=len(X)))
    model = blend_for(None).fit(X[:400], y[:400])
    predictions = model.predict(X[400:])
    assert model.best_params_["log_offset"] > 0
    assert predictions.min() > 0
    assert predictions.mean() == pytest.approx(y.mean(), rel=0.1)
    assert r2_score(np.exp(X[400:] @ [0.7, 0.5, 0] + 0.125), predictions) > 0.9
    assert model.predict([[9999, 0, 0]])[0] == pytest.approx(np.exp(0.7 * X[:400, 0].max() + 0.125), rel=0.3)


@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_units_change_nothing(unit):
    X, y = table(150)
    usual, scaled = (FeatureSelector().fit(X * factor, y * factor) for factor in (1, unit))
    assert scaled.best_params_ == usual.best_params_
    kept = usual.transform(X)
    np.testing.assert_allclose(
        scaled.estimator_.predict(kept * unit) / unit, usual.estimator_.predict(kept), atol=1e-3
    )


def test_row_weights_decide_which_rows_count():
    X = np.random.default_rng(0).normal(size=(400, 3))
    heavy = np.arange(400) % 2 == 0
    y = np.where(heavy, X[:, 0], 3 * X[:, 1])
    selector = FeatureSelector(settings={"max_features": 1}).fit(X, y, sample_weight=np.where(heavy, 1000, 1))
    assert selector.estimator_.score(selector.transform(X[heavy]), y[heavy]) > 0.99


@TASKS
def test_the_stored_arrays_predict_alike_and_hold_no_cell(shares):
    X, signal = table(121)
    X, y = np.exp(X[:, :3]) * 1000, target_of(np.exp(signal), shares)
    frame = pd.DataFrame(X).add_prefix("x").assign(town=["Bern"] + ["Oslo", "Rome", None] * 39 + ["Oslo"] * 3)
    model = blend_for(shares, linear=1, boosted=1, kernel=1, categorical=[False] * 3 + [True]).fit(frame, y)
    np.savez(file := io.BytesIO(), **storage.to_arrays(model))
    arrays = np.load(io.BytesIO(file.getvalue()), allow_pickle=False)
    np.testing.assert_array_equal(outputs(storage.from_arrays(arrays), frame), outputs(model, frame))
    numbers = np.concatenate([array.ravel() for array in arrays.values() if array.dtype.kind == "f"])
    assert not np.isin(X.astype(np.float32), numbers.astype(np.float32)).any()
    assert not any(len(X) in array.shape or "Bern" in str(array) for array in arrays.values())


def test_a_refit_from_the_record_is_the_saved_model(tmp_path):
    X, y = table(150)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    frame.to_csv(tmp_path / "table.csv", index=False)
    fsopt.select(tmp_path / "table.csv", target="y", out=tmp_path / "out", folds=2, repeats=1, jobs=1)
    saved = fsopt.open_selection(tmp_path / "out")
    assert sum(note.startswith("The blend uses") for note in saved.record.notes) == 1
    np.testing.assert_allclose(saved.refit(tmp_path / "table.csv").predict(frame), saved.predict(frame))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "seed", [seed for seed, flaw in enumerate(flaws.FLAWS) if flaw is not flaws.slipped_target]
)
def test_a_table_with_an_everyday_flaw_gets_a_model_as_good_as_the_peers(seed):
    table = flaws.draw(seed)
    selector = FeatureSelector(settings={"task": "classification" if table.n_classes else "regression"})
    selector.set_output(transform="pandas").fit(table.typed.drop(columns="y"), table.typed.y)
    predicted = outputs(selector.estimator_, selector.transform(table.new.drop(columns="y")))
    assert flaws.skill(table, predicted) > max(-0.05, flaws.peer_skill(table) - 0.07)


def test_the_kernel_model_does_not_overshoot_a_logarithm():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5300, 2))
    y = np.maximum(X[:, 0] * X[:, 1] + X[:, 0], 0) ** 1.5
    params = {"linear": 0, "boosted": 0, "kernel_gamma": 0.25, "kernel_penalty": 0.001, "log_offset": 1.0}
    model = BlendRegressor(smearing=1.0, random_state=0, **params).fit(X[:300], y[:300])
    assert model.predict(1.5 * X[300:]).max() == pytest.approx(y[:300].max(), rel=0.05)
