import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression
from sklearn.metrics import balanced_accuracy_score, brier_score_loss
from skops import io

import fsopt
from fsopt import FeatureSelector
from fsopt.data.arrays import from_arrays
from fsopt.errors import InputError
from fsopt.learners.blend import predictor
from fsopt.learners.blend.members import Kernel, Linear, Members, link_terms, linked
from fsopt.learners.blend.model import BlendClassifier, BlendRegressor
from fsopt.learners.blend.rules import MEMBERS
from fsopt.learners.fold import Fold
from fsopt.saved import model
from fsopt.scoring.blending import _fitted_link

ALL_THREE = {"name": "blend", "linear": 1, "boosted": 1, "kernel": 1, "trees": 10}


def table(rows, columns=4, seed=0):
    """Numbers with gaps, and a last column of codes; and a signal that is not linear."""
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=(rows, columns - 1)), rng.integers(4, size=rows)]
    signal = X[:, 0] + np.sin(2 * X[:, 1]) + (X[:, -1] == 2) + 0.3 * rng.normal(size=rows)
    X[rng.random(rows) < 0.1, 2] = np.nan
    return X, signal


def classes_of(signal, shares):
    return np.digitize(signal, np.quantile(signal, np.cumsum(shares)[:-1]))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shares", [None, [0.8, 0.2], [0.5, 0.3, 0.2]], ids=["quantity", "two", "three"])
@pytest.mark.parametrize(
    ("member", "columns", "tolerance"),
    [("linear", 4, 0.005), ("linear", 250, 0.03), ("kernel", 4, 0.08), ("boosted", 4, 0.25)],
)
def test_the_stand_in_predicts_as_the_model_does(member, columns, tolerance, shares, weighted):
    """Within a share of the predictions' spread.

    Trees and random features differ by their draws, and solvers stop short of the optimum on separable rows.
    """
    X, y = table(300, columns)
    y, codes = y if shares is None else classes_of(y, shares), np.arange(columns) == columns - 1
    weights = np.random.default_rng(1).integers(4, size=200).astype(float) if weighted else None
    kind = BlendRegressor if shares is None else BlendClassifier
    blend = kind(**{name: name == member for name in MEMBERS}, trees=30, categorical=codes, random_state=0)
    fold = Fold(X[:200], y[:200], X[200:], None if shares is None else np.unique(y), weights, codes)
    found = predictor(blend, fold, "probability", ())(np.ones((1, columns), bool), {})[0]
    blend.fit(X[:200], y[:200], weights)
    expected = blend.predict(X[200:]) if shares is None else blend.predict_proba(X[200:])
    assert np.std(found - expected) < tolerance * expected.std(axis=0).mean()


def test_the_kernel_member_is_kernel_ridge_regression():
    X, y = table(150)
    X = X[:, :2]
    found = Kernel(Members(Fold(X[:100], y[:100], X[100:], None), 0), np.ones(2, bool)).predict(0.3, 0.5)
    Z = np.arcsinh((X - X[:100].mean(axis=0)) / X[:100].std(axis=0))
    kernel = np.exp(-0.5 / Z[:100].var(axis=0).sum() * ((Z[:, None] - Z[:100]) ** 2).sum(axis=2))
    kernel += 1e6  # a free intercept
    expected = KernelRidge(0.3, kernel="precomputed").fit(kernel[:100], y[:100]).predict(kernel[100:])
    np.testing.assert_allclose(found[:, 0], expected, atol=1e-3)


def test_a_columns_linear_importance_is_what_the_fit_loses_without_it():
    rng, codes = np.random.default_rng(0), np.array([False, False, True, True])
    X = np.c_[rng.normal(size=(500, 2)), rng.integers(2, size=500), rng.integers(5, size=500)]
    X[:, 1] += X[:, 0]
    y = X @ [1, 0.5, 3, 0] + (X[:, 3] == 2) + rng.normal(0, 0.1, 500)
    blocks = [X[:, [0]], X[:, [1]], X[:, [2]], X[:, [3]] == np.arange(1, 5)]

    def misfit(parts):
        return np.square(LinearRegression().fit(np.hstack(parts), y).predict(np.hstack(parts)) - y).sum()

    expected = [misfit(blocks[:j] + blocks[j + 1 :]) - misfit(blocks) for j in range(4)]
    members = Members(Fold(X, y, X[:1], None, None, codes), 0)
    np.testing.assert_allclose(Linear(members, np.ones(4, bool)).importances(1e-3), expected, rtol=0.01)


def test_the_link_is_the_likeliest():
    rng, shares = np.random.default_rng(0), np.array([0.7, 0.2, 0.1])
    fit = shares + rng.normal(0, 0.2, (5000, 3))
    targets = rng.multinomial(1, linked(fit, shares, 5, 1.5))
    best = minimize(lambda point: -(targets * np.log(linked(fit, shares, *point))).sum(), [1, 1]).x
    np.testing.assert_allclose(_fitted_link(link_terms(fit, shares), targets, np.ones(5000)), best, rtol=0.01)


@pytest.mark.parametrize(
    ("target", "member"),
    [(lambda X: X @ [1, 2, 3], "linear"), (lambda X: (X[:, 0] > 0) * (X[:, 1] > 1) * 10.0, "boosted")],
)
def test_members_that_add_nothing_are_left_out_and_the_output_says_so(target, member):
    rng = np.random.default_rng(0)
    X = rng.integers(-3, 4, size=(600, 3))
    selector = FeatureSelector("all_features", settings={"learner": "blend", "duplicates": "split"})
    selector.fit(X, target(X) + rng.normal(0, 1, 600))
    assert {name: selector.best_params_[name] for name in MEMBERS} == {
        name: name == member for name in MEMBERS
    }
    assert any(f"{MEMBERS[member]} alone" in note for note in selector.notes_)


def test_given_parameters_stand_and_tune_false_leaves_the_defaults():
    X, y = table(200)
    learner = {"name": "blend", "kernel": 0, "leaves": 7}
    params = FeatureSelector(settings={"learner": learner, "tune": False}).fit(X, y).best_params_
    assert (params["kernel"], params["leaves"], params["trees"], params["linear_penalty"]) == (0, 7, 100, 1)
    with pytest.raises(InputError, match="weight above 0"):
        FeatureSelector(settings={"learner": {"name": "blend"} | dict.fromkeys(MEMBERS, 0)}).fit(X, y)


def test_another_search_can_use_it():
    X, y = table(150)
    selector = FeatureSelector("forward", settings={"learner": "blend", "inner_folds": 2}).fit(X, y)
    assert selector.support_[:2].all()
    assert sum(selector.best_params_[name] for name in MEMBERS) == pytest.approx(1, abs=0.002)


@pytest.mark.parametrize(
    "learner", ["blend", {"name": "blend", "linear": 0, "boosted": 0}], ids=["all", "kernel"]
)
def test_a_rare_class_gets_true_probabilities_and_a_threshold(learner):
    X, signal = table(22_000)
    y = classes_of(signal + np.random.default_rng(1).normal(size=len(X)), [0.95, 0.05])
    selector = FeatureSelector(settings={"learner": learner}).fit(X[:2000], y[:2000])
    new, truth, rate = selector.transform(X[2000:]), y[2000:], y[:2000].mean()
    chances, labels = selector.estimator_.predict_proba(new)[:, 1], selector.estimator_.predict(new)
    assert chances.mean() == pytest.approx(0.05, abs=0.01)
    assert brier_score_loss(truth, chances) < truth.var()
    np.testing.assert_array_equal(labels, chances >= rate)
    assert balanced_accuracy_score(truth, labels) > balanced_accuracy_score(truth, chances > 0.5) + 0.1


def test_balanced_classes_change_the_labels_and_not_the_probabilities():
    X, signal = table(300)
    y = classes_of(signal, [0.8, 0.15, 0.05])
    plain, fair = (
        BlendClassifier(class_weight=w, trees=5, random_state=0).fit(X, y) for w in (None, "balanced")
    )
    np.testing.assert_array_equal(plain.predict_proba(X), fair.predict_proba(X))
    np.testing.assert_array_equal(fair.predict(X), (fair.predict_proba(X) / np.bincount(y)).argmax(axis=1))
    assert (fair.predict(X) == 2).sum() > (plain.predict(X) == 2).sum()


@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_the_targets_unit_changes_nothing(unit):
    X, y = table(150)
    usual, scaled = (FeatureSelector().fit(X, y * factor) for factor in (1, unit))
    assert scaled.best_params_ == usual.best_params_
    kept = usual.transform(X)
    np.testing.assert_allclose(
        scaled.estimator_.predict(kept) / unit, usual.estimator_.predict(kept), atol=0.05
    )


def test_row_weights_decide_which_rows_count():
    X = np.random.default_rng(0).normal(size=(400, 3))
    heavy = np.arange(400) % 2 == 0
    y = np.where(heavy, X[:, 0], 3 * X[:, 1])
    selector = FeatureSelector(settings={"max_features": 1}).fit(X, y, sample_weight=np.where(heavy, 1000, 1))
    assert selector.estimator_.score(selector.transform(X[heavy]), y[heavy]) > 0.99


@pytest.mark.parametrize("shares", [None, [0.8, 0.2], [0.4, 0.3, 0.3]], ids=["quantity", "rare", "three"])
def test_the_model_is_scikit_learns_own_and_holds_no_row(shares):
    X, y = table(120)
    y = y if shares is None else classes_of(y, shares)
    frame = (
        pd.DataFrame(X).add_prefix("x").assign(x3=np.array(list("abcd"))[X[:, 3].astype(int)], empty=np.nan)
    )
    frame.loc[0, "empty"] = 1
    fitted = FeatureSelector("all_features", settings={"learner": ALL_THREE}).fit(frame, y).estimator_[1:]
    content = model.dump(fitted)
    assert not [kind for kind in io.get_untrusted_types(data=content) if "fsopt" in kind]
    assert not [array for array in _arrays(fitted) if len(X) in array.shape]
    data = from_arrays(frame, y)
    assert clone(fitted).fit(data.X, y).score(data.X, y) > 0.6


def test_a_refit_from_the_record_is_the_saved_model(tmp_path):
    X, y = table(150)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    frame.to_csv(tmp_path / "table.csv", index=False)
    fsopt.select(tmp_path / "table.csv", target="y", out=tmp_path / "out", folds=2, repeats=1, jobs=1)
    saved = fsopt.open_selection(tmp_path / "out")
    assert sum(note.startswith("The blend uses") for note in saved.record.notes) == 1
    before = saved.predict(frame)
    np.testing.assert_allclose(saved.refit(tmp_path / "table.csv").predict(frame), before)


def _arrays(value):
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, list | tuple | dict) or hasattr(value, "__dict__"):
        inside = value if isinstance(value, list | tuple | dict) else vars(value)
        for item in inside.values() if isinstance(inside, dict) else inside:
            yield from () if callable(item) else _arrays(item)
