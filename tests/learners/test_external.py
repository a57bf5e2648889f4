"""An external estimator is scored as it would be alone. The oracle is `cross_val_score` on the subset."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from category_encoders import OrdinalEncoder as ColsEncoder
from feature_engine.encoding import OneHotEncoder as VariablesEncoder
from feature_engine.imputation import MeanMedianImputer
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor as Boosting
from sklearn.ensemble import VotingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

from fsopt import FeatureSelector, InputError, Selection
from fsopt.algorithms.registry import find_algorithm
from fsopt.config.arguments import read_arguments
from fsopt.learners.calibration import learner_of
from fsopt.learners.external.column_remapping import ColumnView, remap_columns
from fsopt.learners.importances import importances

FOLDS = KFold(2)
KEPT = ["size", "shop", "floor"]


def table(n_rows=160):
    """Columns 1, 3 and 4 matter. `floor` is categories written as whole numbers."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "noise": rng.normal(size=n_rows),
            "size": rng.normal(size=n_rows) * 100,
            "town": pd.Categorical(rng.choice(["Oslo", "Rome"], n_rows)),
            "shop": pd.Categorical(rng.choice(list("PQRS"), n_rows), list("SQRP")),
            "floor": rng.integers(4, size=n_rows),
        }
    )
    y = X["size"] / 100 + 2 * X["shop"].isin(["P", "R"]) + 2 * (X["floor"] % 2) + rng.normal(size=n_rows) / 4
    X.loc[5::20, "size"] = np.nan
    return X, y


def fixed(estimator, X, y, kept=KEPT, cv=FOLDS, **params):
    def choose(problem, settings, rng):
        return Selection(np.isin(problem.data.names, kept))

    return FeatureSelector(choose, estimator=estimator, cv=cv).fit(X, y, **params)


def lightgbm(**params):
    return LGBMRegressor(
        n_estimators=8, min_child_samples=5, min_data_per_group=5, verbose=-1, n_jobs=1, **params
    )


def xgboost(**params):
    return XGBRegressor(n_estimators=5, enable_categorical=True, n_jobs=1, **params)


def catboost(**params):
    return CatBoostRegressor(5, 0.5, 3, verbose=0, allow_writing_files=False, thread_count=1, **params)


def boosting(**params):
    return Boosting(max_iter=8, min_samples_leaf=5, **params)


def coded(columns, last):
    return make_pipeline(make_column_transformer((OrdinalEncoder(), columns), remainder="passthrough"), last)


CATEGORY = make_column_selector(dtype_include="category")
# How to build the estimator; its parameters for the whole table; and those for the kept columns.
CASES = {
    "lightgbm": (lightgbm, {}, {}),
    "lightgbm lists": (
        lightgbm,
        {"monotone_constraints": [1, -1, 0, 0, 1], "interaction_constraints": [[0], [1, 2, 4], [3]]},
        {"monotone_constraints": [-1, 0, 1], "interaction_constraints": [[0, 2], [1]]},
    ),
    "xgboost by name": (
        xgboost,
        {"monotone_constraints": {"noise": 1, "size": -1}, "interaction_constraints": [["noise"], KEPT[:2]]},
        {"monotone_constraints": {"size": -1}, "interaction_constraints": [KEPT[:2]]},
    ),
    "xgboost texts": (
        xgboost,
        {"monotone_constraints": "(1,-1,0,0,1)", "interaction_constraints": "[[0], [1, 3], [2, 4]]"},
        {"monotone_constraints": "(-1,0,1)", "interaction_constraints": "[[0, 1], [2]]"},
    ),
    "xgboost types": (xgboost, {"feature_types": list("qqccc")}, {"feature_types": list("qcc")}),
    "catboost by name": (
        catboost,
        {"cat_features": ["town", "shop", "floor"], "monotone_constraints": {"noise": 1}},
        {"cat_features": ("shop", "floor")},
    ),
    "catboost by position": (catboost, {"cat_features": (2, 3, 4)}, {"cat_features": (1, 2)}),
    "boosting": (boosting, {}, {}),
    "boosting mask": (
        boosting,
        {"categorical_features": [False, False, True, True, True]},
        {"categorical_features": [1, 2]},
    ),
    "boosting constraints": (
        boosting,
        {"monotonic_cst": {"noise": 1, "size": -1}, "interaction_cst": [{0, 1}, {3, 4}]},
        {"monotonic_cst": {"size": -1}, "interaction_cst": [{0}, {1, 2}]},
    ),
    "positions after an encoder": (
        lambda columns, at: coded(columns, boosting(categorical_features=at)),
        {"columns": ["town", "shop"], "at": [0, 1, 4]},
        {"columns": ["shop"], "at": [0, 2]},
    ),
    "positions after a choice by type": (
        lambda signs: coded(CATEGORY, lightgbm(monotone_constraints=signs)),
        {"signs": [0, 0, 1, -1, 0]},
        {"signs": [0, -1, 0]},
    ),
    "categories of an encoder": (
        lambda at, levels: make_pipeline(
            make_column_transformer((OrdinalEncoder(categories=levels), at), remainder=SimpleImputer()),
            Ridge(),
        ),
        {"at": slice(2, 5), "levels": [["Rome", "Oslo"], list("PRQS"), [0, 1, 2, 3]]},
        {"at": [1, 2], "levels": [list("PRQS"), [0, 1, 2, 3]]},
    ),
    "variables, nested": (
        lambda names: make_pipeline(
            make_pipeline(MeanMedianImputer(variables=["size"]), VariablesEncoder(variables=names)), Ridge()
        ),
        {"names": ["town", "shop"]},
        {"names": ["shop"]},
    ),
    "cols": (
        lambda names: make_pipeline(ColsEncoder(cols=names), DecisionTreeRegressor(random_state=0)),
        {"names": ["town", "shop"]},
        {"names": ["shop"]},
    ),
    "wrappers": (
        lambda signs: TransformedTargetRegressor(
            VotingRegressor([("a", GridSearchCV(boosting(monotonic_cst=signs), {}, cv=2)), ("b", lightgbm())])
        ),
        {"signs": [1, -1, 0, 0, 0]},
        {"signs": [-1, 0, 0]},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_subset_scores_as_the_remapped_estimator_does_alone(case):
    (X, y), (build, whole, remapped) = table(), CASES[case]
    selector = fixed(estimator := build(**whole), X, y)
    assert selector.search_score_ == pytest.approx(
        cross_val_score(build(**remapped), X[KEPT], y, cv=FOLDS).mean()
    )
    expected = build(**remapped).fit(X[KEPT], y).predict(X[KEPT])
    for kept in (X[KEPT], selector.transform(X)):
        assert selector.estimator_.predict(kept) == pytest.approx(expected)
    assert case.startswith("catboost") or repr(estimator) == repr(build(**whole))


@pytest.mark.parametrize("case", CASES)
def test_a_subset_may_lack_every_column_that_a_parameter_names(case):
    (X, y), (build, whole, _) = table(), CASES[case]
    assert np.isfinite(fixed(build(**whole), X, y, ["noise"]).search_score_)


def test_a_step_that_chooses_by_type_is_skipped_where_there_is_none():
    X, y = table()
    selector = fixed(make_pipeline(MeanMedianImputer(), VariablesEncoder(), Ridge()), X, y, ["floor"])
    assert selector.search_score_ == pytest.approx(cross_val_score(Ridge(), X[["floor"]], y, cv=FOLDS).mean())


def test_positions_count_the_columns_that_fsopt_leaves_out():
    X, y = table()
    X.insert(0, "customer_id", [f"C{i:04}" for i in range(len(X))])
    selector = fixed(lightgbm(monotone_constraints=[0, 1, -1, 0, 0, 1]), X, y)
    assert selector.estimator_[-1].monotone_constraints == [-1, 0, 1]
    with pytest.raises(InputError, match="monotone_constraints has 2 values"):
        fixed(lightgbm(monotone_constraints=[0, 1]), X, y)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.integers(-1, 1)), min_size=1, max_size=8))
def test_each_kept_column_keeps_its_parameter_values(columns):
    names = [f"c{j}" for j in range(len(columns))]
    kept, coded, signs = zip(*columns, strict=True)
    subset = [name for name, keep in zip(names, kept, strict=True) if keep]
    estimator = Boosting(categorical_features=np.flatnonzero(coded), monotonic_cst=signs)
    remap_columns(estimator, ColumnView(names, subset, set(names) - set(subset)))
    assert [subset[j] for j in np.ravel(estimator.categorical_features) if j is not None] == [
        name for name in subset if coded[names.index(name)]
    ]
    assert list(estimator.monotonic_cst or ()) == [signs[names.index(name)] for name in subset]


class Spy(RegressorMixin, BaseEstimator):
    """Takes anything."""

    def fit(self, X, y):
        self.X_ = X
        return self

    def predict(self, X):
        return np.zeros(X.shape[0])


def test_an_estimator_gets_the_very_columns():
    X, y = table()
    X = X.assign(floor=X["floor"].astype("Int8"), day=pd.to_datetime(X["floor"] ** 2, unit="D"))
    pd.testing.assert_frame_equal(fixed(Spy(), X, y, [*KEPT, "day"]).estimator_[-1].X_, X[[*KEPT, "day"]])
    counts = sparse.random_array((len(y), 6), density=0.4, format="csr", dtype=np.float32, rng=0)
    seen = fixed(Spy(), counts, y, ["x1", "x4"]).estimator_[-1].X_
    assert seen.dtype == np.float32 and (seen != counts[:, [1, 4]]).nnz == 0


class OnlyArrays(Ridge):
    def fit(self, X, y):
        return super().fit(X[:, :], y)


@pytest.mark.parametrize("model", [Ridge(), OnlyArrays(), GridSearchCV(Ridge(), {}, cv=2)])
def test_what_it_cannot_take_is_imputed_and_encoded_but_not_scaled(model):
    X, y = table()
    prepare = make_column_transformer((OneHotEncoder(), ["shop"]), remainder=SimpleImputer())
    expected = cross_val_score(make_pipeline(prepare, Ridge()), X[KEPT], y, cv=FOLDS).mean()
    assert fixed(model, X, y).search_score_ == pytest.approx(expected)


@pytest.mark.parametrize(
    "wrap", [lambda m: m, lambda m: make_pipeline(StandardScaler(), m), TransformedTargetRegressor]
)
def test_missing_values_reach_an_estimator_that_accepts_them(wrap):
    X, _ = table()
    X = X[["noise", "size"]].assign(size=X["size"].round(-2).clip(-100, 100))
    y = X["size"].isna().astype(float)
    X.loc[X.index % 2 == 0, "size"] = X["size"].median()
    assert fixed(wrap(DecisionTreeRegressor()), X, y, ["size"]).estimator_.predict([[np.nan]]) == 1


@pytest.mark.parametrize(
    "model",
    [
        LGBMClassifier(n_estimators=10, min_child_samples=5, min_data_per_group=5, learning_rate=0.5),
        XGBClassifier(n_estimators=5),
        CatBoostClassifier(10, 0.5, 3),
    ],
)
@pytest.mark.parametrize("labels", [["low", "mid", "top"], [False, True], [3, 7]])
def test_boosters_silently_accept_text_missing_values_odd_names_and_any_labels(
    model, labels, tmp_path, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    X, y = table()
    X = X.astype({"shop": object}).rename(columns={"size": 'size [m2], "net"'})
    X.loc[7::30, "shop"], y = None, np.array(labels)[pd.qcut(y, len(labels), labels=False)]
    selector = fixed(model, X, y, X.columns[[1, 3, 4]])
    assert (
        selector.search_score_ > 1.3 / len(labels)
        and selector.estimator_.score(selector.transform(X), y) > 0.7
    )
    assert not list(tmp_path.iterdir()) and capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("model", "rounds"),
    [
        (
            LGBMRegressor(n_estimators=300, min_child_samples=5, early_stopping_rounds=2),
            lambda m: m.booster_.num_trees(),
        ),
        (XGBRegressor(n_estimators=300, early_stopping_rounds=2), lambda m: m.best_iteration),
        (CatBoostRegressor(300, 0.5, 2, early_stopping_rounds=2), lambda m: m.tree_count_),
    ],
)
@pytest.mark.parametrize("piped", [False, True])
def test_boosters_stop_early(model, rounds, piped):
    X, y = table()
    model = coded(["town", "shop"], model) if piped else model
    selector = fixed(model, X, y, sample_weight=1 + np.arange(len(y)) % 2)
    last = learner_of(selector.estimator_)
    assert rounds(last[-1] if piped else last) < 150 and selector.search_score_ > 0.3


def test_early_stopping_validates_on_other_groups_of_the_training_rows(monkeypatch):
    groups, splits, fit = np.arange(200) // 5, [], XGBRegressor.fit

    def recording(model, X, y, *, eval_set, sample_weight=None, **params):
        splits.append([set(groups[rows.index]) for rows in (X, eval_set[0][0])])
        return fit(model, X, y, eval_set=eval_set, **params)

    monkeypatch.setattr(XGBRegressor, "fit", recording)
    fixed(xgboost(early_stopping_rounds=2), *table(200), groups=groups)
    assert all(validation and training.isdisjoint(validation) for training, validation in splits)
    assert [a | b for a, b in splits[-3:-1]] == [set(groups[train]) for train, _ in FOLDS.split(groups)]


def test_a_search_in_which_most_fits_fail_stops_with_the_cause():
    X = np.random.default_rng(0).normal(size=(40, 5))
    with pytest.raises(InputError, match=r"(?s)25 of 31 subsets.*n_components=4.*min_features"):
        FeatureSelector("exhaustive", estimator=make_pipeline(PCA(4), Ridge()), cv=2).fit(X, X[:, 0])


@pytest.mark.parametrize(
    "model",
    [
        Ridge(),
        DecisionTreeRegressor(),
        lightgbm(),
        xgboost(),
        catboost(),
        coded(["town", "shop"], lightgbm()),
        make_pipeline(MeanMedianImputer(), VariablesEncoder(), GridSearchCV(Ridge(), {}, cv=2)),
    ],
)
def test_importances_are_credited_to_the_tables_columns(model):
    X, y = table()
    data, setup = read_arguments(X, y, find_algorithm("forward"), {"learner": model}, 0)
    values = importances(setup.settings.recipe(data), data)
    assert sorted(np.argsort(-values)[:3]) == [1, 3, 4]
