import logging
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_score,
    cross_validate,
)
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsTransformer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.utils import estimator_checks

from fsopt import FeatureSelector, InputError, Selection, problem
from fsopt.scoring.validation import Validation

FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)


def planted(n_rows=120, n_features=5):
    """Columns 1 and 3 decide the class."""
    X = np.random.default_rng(0).normal(size=(n_rows, n_features))
    return X, (X[:, 1] + X[:, 3] > 0).astype(int)


def mixed():
    """`plan` and `usage` decide the class; both have missing values."""
    rng = np.random.default_rng(1)
    X = pd.DataFrame(
        {
            "noise": rng.normal(size=150),
            "plan": pd.Categorical(rng.choice(["free", "pro", "团队"], 150)),
            "usage": rng.normal(size=150),
            "town": rng.choice(["Oslo", "Rome"], 150),
            "calls": rng.integers(0, 5, 150),
        },
        index=range(500, 650),
    )
    y = np.where(X["usage"] + 2 * (X["plan"] == "pro") > 0.6, "stay", "leave")
    X.loc[[503, 540], "usage"], X.loc[[507], "plan"] = np.nan, np.nan
    return X, y


@pytest.fixture
def validations(monkeypatch):
    """Each search's Validation, which holds its rows and splits."""
    used, score = [], Validation.__call__

    def recording(validation, masks, params):
        if validation not in used:
            used.append(validation)
        return score(validation, masks, params)

    monkeypatch.setattr(Validation, "__call__", recording)
    return used


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator():
    estimator_checks.check_estimator(FeatureSelector())


@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_global_output_transform_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
    ],
)
@pytest.mark.filterwarnings("ignore:X .*feature names")
def test_checks_that_check_estimator_skips(check):
    getattr(estimator_checks, check)("FeatureSelector", FeatureSelector())


def test_finds_planted_columns_and_exposes_the_tuned_model():
    X, y = planted()
    selector = FeatureSelector(settings={"learner": "svm"}, cv=FOLDS).fit(X, y)
    assert selector.get_support(indices=True).tolist() == [1, 3]
    assert set(selector.best_params_) == {"C", "gamma"}
    oracle = make_pipeline(StandardScaler(), SVC(**selector.best_params_))
    assert selector.search_score_ == pytest.approx(cross_val_score(oracle, X[:, [1, 3]], y, cv=FOLDS).mean())
    assert (
        selector.estimator_.predict(selector.transform(X))
        == oracle.fit(X[:, [1, 3]], y).predict(X[:, [1, 3]])
    ).all()
    assert selector.history_.steps and selector.n_evaluations_ >= selector.history_.steps[-1].evaluations
    with pytest.raises(InputError, match="that transform keeps"):
        selector.estimator_.predict(X)


@pytest.mark.parametrize(
    ("estimator", "compiled"),
    [
        (None, True),
        (SVC(), True),
        (SVC(C=3, gamma=0.2, class_weight="balanced"), True),
        (make_pipeline(MinMaxScaler(), SVC()), True),
        (KNeighborsClassifier(), True),
        (make_pipeline(SimpleImputer(), StandardScaler(), KNeighborsClassifier(3)), True),
        (LogisticRegression(), True),
        (HistGradientBoostingClassifier(max_iter=5), True),
        (make_pipeline(StandardScaler(), HistGradientBoostingClassifier(max_iter=5)), True),
        (SVC(kernel="poly"), False),
        (KNeighborsClassifier(metric="cosine"), False),
    ],
)
def test_takes_the_compiled_path_whenever_it_is_the_same_model(estimator, compiled, validations):
    X, y = planted(n_features=4)
    selector = FeatureSelector("forward", estimator=estimator, cv=FOLDS).fit(X, y)
    assert validations[0].compiled is compiled
    oracle = make_pipeline(StandardScaler(), SVC()) if estimator is None else estimator
    expected = cross_val_score(oracle, selector.transform(X), y, cv=FOLDS).mean()
    assert selector.history_.steps[-1].score == pytest.approx(expected)


def test_parameters_that_the_user_set_are_not_tuned_and_the_estimator_is_untouched():
    estimator = SVC(C=7)
    selector = FeatureSelector(estimator=estimator).fit(*planted())
    assert selector.estimator_[-1].C == 7 and set(selector.best_params_) == {"gamma"}
    assert estimator.gamma == "scale" and not hasattr(estimator, "support_")


def test_in_a_grid_search():
    X, y = planted()
    pipeline = Pipeline([("select", FeatureSelector("forward", cv=3)), ("model", LogisticRegression())])
    grid = {"select__settings": [{"max_features": 1}, {"max_features": 2}]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(X, y)
    assert search.best_params_["select__settings"] == {"max_features": 2}
    assert search.best_estimator_[:-1].get_feature_names_out().tolist() == ["x1", "x3"]


@pytest.mark.parametrize(
    "names",
    [[10, 4, 3, 2, 0], ["a", "b", "b", "a", "c"], ["身高", " вес ", "é", "=1+1", "x"], ["a", 1, 2.5, "b", 7]],
)
def test_names_come_back_as_typed(names):
    X, y = planted()
    frame = pd.DataFrame(X, columns=names)
    selector = FeatureSelector("forward").set_output(transform="pandas").fit(frame, y)
    assert selector.get_feature_names_out().tolist() == [names[1], names[3]]
    pd.testing.assert_frame_equal(selector.transform(frame), frame.iloc[:, [1, 3]], check_column_type=False)
    assert (selector.estimator_.predict(selector.transform(frame)) == y).mean() > 0.9
    with pytest.raises(ValueError, match="same order"):
        selector.transform(frame.iloc[:, ::-1])


def test_keep_and_drop_take_names_or_positions():
    X, y = planted()
    by_position = FeatureSelector("forward", settings={"keep": [0], "drop": np.array([3])}).fit(X, y)
    frame = pd.DataFrame(X, columns=[4, 3, 2, 1, 0])
    by_name = FeatureSelector("forward", settings={"keep": 4, "drop": [1]}).fit(frame, y)
    assert by_position.support_[[0, 1, 3]].tolist() == [True, True, False]
    assert by_name.support_.tolist() == by_position.support_.tolist()


def test_text_and_missing_values_pass_through_untouched():
    X, y = mixed()
    selector = FeatureSelector("forward", settings={"max_features": 2}).fit(X, y)
    array = selector.transform(X)
    assert pd.DataFrame(array).equals(pd.DataFrame(X[["plan", "usage"]].to_numpy()))
    frame = selector.set_output(transform="pandas").transform(X)
    pd.testing.assert_frame_equal(frame, X[["plan", "usage"]], check_column_type=False)
    predicted = selector.estimator_.predict(frame)
    assert (predicted == y).mean() > 0.9 and (selector.estimator_.predict(array) == predicted).all()


@pytest.mark.parametrize(
    ("numbers", "categories"),
    [
        (["noise", "usage", "calls"], ["plan", "town"]),
        ([0, 2, 4], [1, 3]),
        (make_column_selector(dtype_include="number"), make_column_selector(dtype_exclude="number")),
        (make_column_selector(dtype_include="float64"), make_column_selector(dtype_include="category")),
    ],
)
def test_a_pipeline_with_a_column_transformer(numbers, categories):
    X, y = mixed()

    def pipeline(numbers, categories):
        steps = [("n", SimpleImputer(), numbers), ("c", OneHotEncoder(handle_unknown="ignore"), categories)]
        return make_pipeline(ColumnTransformer(steps), LogisticRegression())

    selector = FeatureSelector(
        "forward", settings={"max_features": 2}, estimator=pipeline(numbers, categories), cv=FOLDS
    ).fit(X, y)
    assert selector.get_feature_names_out().tolist() == ["plan", "usage"]
    oracle = pipeline(["usage"], ["plan"])
    assert selector.search_score_ == pytest.approx(cross_val_score(oracle, X, y, cv=FOLDS).mean())
    assert (selector.estimator_.predict(selector.transform(X)) == oracle.fit(X, y).predict(X)).all()


def test_the_model_ignores_the_global_output_setting():
    X, y = mixed()
    with sklearn.config_context(transform_output="pandas"), warnings.catch_warnings(action="error"):
        selector = FeatureSelector("forward").fit(X, y)
        assert selector.estimator_.score(selector.transform(X), y) > 0.9


def test_sparse_input_stays_sparse():
    X, y = planted()
    reduced = FeatureSelector("forward").fit_transform(sparse.csr_array(X), y)
    assert sparse.issparse(reduced) and (reduced.toarray() == X[:, [1, 3]]).all()


@pytest.mark.parametrize("scoring", ["roc_auc", "f1", "neg_log_loss", make_scorer(fbeta_score, beta=2)])
def test_any_scorer(scoring):
    X, y = planted(n_features=4)
    selector = FeatureSelector("anova", estimator=LogisticRegression(), scoring=scoring, cv=FOLDS).fit(X, y)
    expected = cross_val_score(
        LogisticRegression(), selector.transform(X), y, cv=FOLDS, scoring=scoring
    ).mean()
    assert selector.search_score_ == pytest.approx(expected)


def test_a_regressor_makes_whole_numbers_a_regression_target():
    X, _ = planted()
    selector = FeatureSelector("forward", estimator=Ridge()).fit(X, (X[:, 0] - X[:, 4]).round().astype(int))
    assert selector.metric_ == "r2" and selector.get_support(indices=True).tolist() == [0, 4]


def test_a_rare_class_still_gets_its_columns():
    X, _ = planted(400)
    selector = FeatureSelector().fit(X, X[:, 1] + X[:, 3] + X[::-1, 0] > 2.7)
    assert selector.metric_ == "balanced_accuracy" and selector.support_[[1, 3]].all()
    assert any("equal weight" in note for note in selector.notes_)


@pytest.mark.parametrize("cv", [None, 3, GroupKFold(3)])
def test_groups_stay_apart(cv, validations):
    (X, y), groups = planted(), np.array(list("abcdefghijkl")).repeat(10)
    FeatureSelector("forward", cv=cv).fit(X, y, groups=groups)
    assert all(set(groups[a]).isdisjoint(groups[b]) for a, b in validations[0].splits)


def test_groups_arrive_by_metadata_routing(validations):
    (X, y), groups = planted(), np.arange(120) // 10
    pipeline = make_pipeline(FeatureSelector("forward"), DummyClassifier())
    with sklearn.config_context(enable_metadata_routing=True):
        cross_validate(pipeline, X, y, cv=GroupKFold(2), params={"groups": groups}, error_score="raise")
    assert [len(set(validation.data.groups)) for validation in validations] == [6, 6]


def test_the_future_stays_out(validations):
    X, y = planted()
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.random.default_rng(0).integers(40, size=120), "D")
    FeatureSelector("forward").fit(X, y, times=times)
    FeatureSelector("forward", cv=TimeSeriesSplit(3)).fit(X, y)
    assert all(times[a].max() < times[b].min() for a, b in validations[0].splits)
    assert all(a.max() < b.min() for a, b in validations[1].splits)
    with pytest.raises(InputError, match="times"):
        FeatureSelector(cv=KFold()).fit(X, y, times=times)


def test_a_generator_of_splits_serves_every_fit_and_copy():
    X, y = planted()
    expected = FeatureSelector("forward", cv=FOLDS).fit(X, y).search_score_
    selector = FeatureSelector("forward", cv=FOLDS.split(X, y))
    assert selector.fit(X, y).search_score_ == selector.fit(X, y).search_score_ == expected
    assert pickle.loads(pickle.dumps(selector)).search_score_ == expected
    assert clone(FeatureSelector("forward", cv=FOLDS.split(X, y))).fit(X, y).search_score_ == expected
    with pytest.raises(InputError, match="do not fit"):
        selector.fit(X[:50], y[:50])


def test_a_custom_algorithm():
    def best_single(problem, settings, rng):
        masks = np.eye(problem.n_features, dtype=bool)
        return Selection(masks[problem.evaluate(masks).argmax()])

    X, _ = planted()
    assert FeatureSelector(best_single).fit(X, X[:, 2] > 0).get_support(indices=True).tolist() == [2]


@pytest.mark.parametrize("estimator", [None, KNeighborsClassifier()])
def test_the_seed_alone_decides(estimator):
    X, y = planted(n_features=12)

    def steps(**options):
        settings = {"swarm_size": 8, "iterations": 4}
        return FeatureSelector("bpso", settings=settings, estimator=estimator, **options).fit(X, y).history_

    assert steps() == steps(n_jobs=2) != steps(random_state=1)


@pytest.mark.parametrize("random_state", [0, None, np.random.RandomState(0), np.random.default_rng(0)])
def test_fit_leaves_no_trace(random_state, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    state, handlers = pickle.dumps(np.random.get_state()), [*logging.root.handlers]  # noqa: NPY002
    with warnings.catch_warnings(action="error"):
        selector = FeatureSelector(random_state=random_state).fit(*mixed())
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002
    assert (
        logging.root.handlers == handlers and not list(tmp_path.iterdir()) and capfd.readouterr() == ("", "")
    )
    copy, X = pickle.loads(pickle.dumps(selector)), mixed()[0]
    assert (
        copy.estimator_.predict(copy.transform(X)) == selector.estimator_.predict(selector.transform(X))
    ).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algorithm": "pso_smv"}, "Did you mean 'pso_svm'"),
        ({"settings": {"max_feature": 2}}, "Did you mean 'max_features'"),
        ({"settings": {"keep": [9]}}, "no feature '9'"),
        ({"settings": {"task": "regresion"}}, "regression"),
        ({"settings": [1]}, "must be a dict"),
        ({"settings": {"learner": "knn"}, "estimator": SVC()}, "only one"),
        ({"scoring": "acuracy"}, "Did you mean 'accuracy'"),
        ({"cv": 1}, "2"),
        ({"estimator": StandardScaler()}, "cannot do classification"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        FeatureSelector(**options).fit(*planted())


def test_repeated_rows_stay_together_and_labels_may_be_objects():
    rng = np.random.default_rng(0)
    table = np.tile(np.c_[rng.normal(size=(100, 3)), np.arange(100) % 2].astype(object), (4, 1))
    selector = FeatureSelector("forward", settings={"learner": {"name": "knn", "k": 1}})
    assert selector.fit(table[:, :-1], table[:, -1]).search_score_ < 0.7
    selector.settings["duplicates"] = "split"
    assert selector.fit(table[:, :-1], table[:, -1]).search_score_ > 0.9


def weighted():
    """Column 1 decides the heavy rows, and column 0 the many light ones."""
    X, heavy = np.random.default_rng(0).normal(size=(200, 3)), np.arange(200) % 5 == 0
    return X, np.where(heavy, X[:, 1] > 0, X[:, 0] > 0), np.where(heavy, 100.0, 1.0)


@pytest.mark.parametrize(
    "estimator",
    [
        None,
        LogisticRegression(),
        make_pipeline(StandardScaler(), LogisticRegression()),
        GridSearchCV(make_pipeline(StandardScaler(), LogisticRegression()), {}, cv=2),
    ],
)
def test_weights_decide_the_column(estimator):
    X, y, weights = weighted()
    selector = FeatureSelector("forward", estimator=estimator, settings={"max_features": 1}, cv=2)
    assert selector.fit(X, y).support_[0] and selector.fit(X, y, sample_weight=weights).support_[1]
    assert not any("no row weights" in note for note in selector.notes_)


def test_weights_arrive_by_routing_by_a_column_and_in_a_problem():
    X, y, weights = weighted()
    selector = FeatureSelector(
        "forward", estimator=LogisticRegression(), cv=FOLDS, settings={"max_features": 1}
    )
    with sklearn.config_context(enable_metadata_routing=True):
        model = LogisticRegression().set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        make_pipeline(selector, model).fit(X, y, sample_weight=weights)
        scores = cross_val_score(
            model, X[:, [1]], y, cv=FOLDS, params={"sample_weight": weights / weights.mean()}
        )
    assert selector.support_[1] and selector.search_score_ == pytest.approx(scores.mean())
    by_column = clone(selector).set_params(settings__weight=3).fit(np.c_[X, weights], y)
    assert by_column.search_score_ == selector.search_score_ and len(by_column.support_) == 4
    posed = problem(X, y, sample_weight=weights, learner="knn")
    assert posed.evaluate(np.eye(3, dtype=bool)).argmax() == 1 and "no row weights" in " ".join(posed.notes)
    with pytest.raises(TypeError, match="sample_weights"):
        selector.fit(X, y, sample_weights=weights)


@pytest.mark.parametrize("check", ["list", "not_an_array", "not_overwritten", "pandas_series", "shape"])
def test_the_checks_of_weights(check):
    getattr(estimator_checks, f"check_sample_weights_{check}")("FeatureSelector", FeatureSelector("forward"))


def test_a_grid_varies_one_setting_and_leaves_the_others():
    settings = {"keep": [0], "learner": "knn"}
    pipeline = Pipeline([("select", FeatureSelector("forward", settings=settings)), ("model", SVC())])
    grid = {"select__settings__max_features": [1, 3], "select__settings__learner__k": [3]}
    best = GridSearchCV(pipeline, grid, cv=2).fit(*planted()).best_estimator_[0]
    assert best.settings == {"keep": [0], "learner": {"name": "knn", "k": 3}, "max_features": 3}
    assert best.support_[[0, 1, 3]].all() and settings == {"keep": [0], "learner": "knn"}


@pytest.mark.parametrize("estimator", [None, make_pipeline(OneHotEncoder(handle_unknown="ignore"), SVC())])
def test_polars_columns_come_back_untouched(estimator):
    X, y = mixed()
    X = pl.from_pandas(X[["plan", "town", "calls"]]).with_columns(
        key=2**60 + pl.col("calls"), day=pl.col("calls").cast(pl.Date), calls=pl.col("calls").cast(pl.Float32)
    )
    kept = X.drop("town")
    selector = FeatureSelector("all_features", estimator=estimator, settings={"drop": "town"}).fit(
        X, pl.Series(y)
    )
    predicted = selector.estimator_.predict(selector.transform(X))
    assert selector.set_output(transform="pandas").transform(X).equals(kept.to_pandas())
    frame = selector.set_output(transform="polars").transform(X)
    assert frame.equals(kept) and frame.schema == kept.schema
    assert (selector.estimator_.predict(frame) == predicted).all() and (predicted == y).mean() > 0.7


@pytest.mark.parametrize("names", [[0, 1], ["a", 1], pd.MultiIndex.from_tuples([("a", 1), ("a", 2)])])
def test_polars_output_has_text_for_names(names):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=names)
    selector = FeatureSelector("all_features", estimator=LogisticRegression()).set_output(transform="polars")
    frame = selector.fit_transform(X, np.arange(40) % 2)
    assert frame.columns == list(map(str, names)) and np.array_equal(frame, X)


@pytest.mark.parametrize("columns", [["usage", "calls", "paid"], ["usage", "calls", "town"]])
def test_nullable_columns_keep_their_types_and_are_nan_in_an_array(columns):
    X, y = mixed()
    X = X.assign(paid=X["calls"] > 2)[columns].convert_dtypes()
    X.iloc[0] = pd.NA
    selector = FeatureSelector("all_features", estimator=LogisticRegression()).fit(X, y)
    array = selector.transform(X)
    assert array.dtype == (object if "town" in columns else float) and np.isnan(array[0].astype(float)).all()
    pd.testing.assert_frame_equal(
        selector.set_output(transform="pandas").transform(X), X, check_column_type=False
    )
    assert (selector.estimator_.predict(array) == selector.estimator_.predict(X)).all()


@pytest.mark.parametrize("estimator", [MultinomialNB(), Ridge()])
def test_a_large_sparse_matrix_is_never_dense_in_full(estimator, monkeypatch):
    monkeypatch.setattr("fsopt.data.arrays.max_dense_columns", lambda n_rows: 6)
    y = np.arange(200) % 2
    noise = sparse.random_array((200, 300), density=0.05, rng=0)
    X = sparse.hstack([noise, np.eye(2)[y] * (np.arange(200) % 7)[:, None]], format="csc")
    selector = FeatureSelector("forward", estimator=estimator, settings={"keep": [17]}).fit(X, y)
    assert selector.support_[17] and selector.support_[300:].any() and "302 sparse" in selector.notes_[0]
    assert selector.estimator_.score(selector.transform(X), y) > 0.5


@pytest.mark.parametrize(
    ("estimator", "y", "message"),
    [
        (None, np.zeros(120, dtype=[("event", "?"), ("time", "f8")]), "survival"),
        (None, pd.DataFrame({"event": [True] * 120, "time": 1.5}), "survival"),
        (Ridge(), np.ones((120, 3)), "multi-output"),
        (None, sparse.eye_array(120, 3), "multilabel"),
        (None, [[1, 2], [3]] * 60, "several targets"),
        (SVC(kernel="precomputed"), None, "precomputed"),
        (
            CalibratedClassifierCV(make_pipeline(StandardScaler(), SVC(kernel="precomputed"))),
            None,
            "precomputed",
        ),
    ],
)
def test_what_has_no_columns_to_select_or_no_score_is_refused_by_name(estimator, y, message):
    with pytest.raises(InputError, match=message):
        FeatureSelector(estimator=estimator).fit(planted()[0], planted()[1] if y is None else y)


def test_distances_that_a_pipeline_computes_itself_are_fine():
    model = make_pipeline(KNeighborsTransformer(), KNeighborsClassifier(metric="precomputed"))
    assert FeatureSelector("anova", estimator=model, cv=2).fit(*planted()).support_[[1, 3]].all()


@pytest.mark.parametrize("learner", ["tree", {"name": "boosting", "max_iter": 30}])
@pytest.mark.parametrize(("unit", "offset"), [(1e-12, 0), (1e-50, 0), (1e50, 0), (1, 1e9)])
def test_the_unit_of_a_regression_target_does_not_matter_to_trees(learner, unit, offset):
    X, _ = planted(200, 4)
    selector = FeatureSelector("forward", settings={"learner": learner, "max_features": 1}, cv=2)
    usual = selector.fit(X, X[:, 2]).search_score_
    assert selector.fit(X, X[:, 2] * unit + offset).search_score_ == pytest.approx(usual, abs=0.01)


def test_cutting_a_sparse_matrix_does_not_pick_the_noise_that_fits(monkeypatch):
    monkeypatch.setattr("fsopt.data.arrays.max_dense_columns", lambda n_rows: 100)
    X, y = sparse.random_array((300, 5000), density=0.02, rng=0), np.arange(300) % 2
    assert FeatureSelector("all_features", estimator=MultinomialNB()).fit(X, y).search_score_ < 0.6


def test_a_model_of_counts_keeps_both_of_two_words_that_exclude_each_other():
    y = np.arange(200) % 2
    X = sparse.hstack([sparse.random_array((200, 50), density=0.1, rng=0), np.eye(2)[y] * 2], format="csr")
    assert FeatureSelector(estimator=MultinomialNB()).fit(X, y).get_support(indices=True).tolist() == [50, 51]


def test_ranking_and_a_warning_for_columns_that_are_set_aside():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(120, 10))).add_prefix("x").assign(id=range(120))
    selector = FeatureSelector("forward", estimator=LogisticRegression(), settings={"max_features": 0.2})
    with pytest.warns(UserWarning, match=r"sets aside 'id'.*`include: \['id'\]`"):
        selector.fit(X, X["x3"] + X["x7"] > 0)
    assert (
        np.flatnonzero(selector.ranking_ == 1).tolist()
        == [3, 7]
        == selector.get_support(indices=True).tolist()
    )
    assert selector.ranking_[-1] == selector.ranking_[:-1].max() + 1


@pytest.mark.parametrize("as_input", [pd.DataFrame, np.asarray])
@pytest.mark.parametrize("marker", [np.inf, -999])
def test_missing_markers_hold_for_fitting_and_for_predicting(as_input, marker):
    X = np.random.default_rng(0).normal(size=(100, 3))
    y, blank = X[:, 0] > 0, (np.arange(100) < 5)[:, None]
    probabilities = []
    for value, settings in [(np.nan, None), (marker, {"missing": [marker]})]:
        cells = as_input(np.where(blank, value, X))
        selector = FeatureSelector("forward", estimator=LogisticRegression(), settings=settings).fit(cells, y)
        probabilities.append(selector.estimator_.predict_proba(selector.transform(cells)))
    np.testing.assert_allclose(*probabilities)


def test_keeping_a_copy_of_the_target_is_warned_of():
    X, y = planted()
    with pytest.warns(UserWarning, match="'leak' is kept, and is a likely leak"):
        FeatureSelector("forward", settings={"learner": "knn"}).fit(pd.DataFrame(X).assign(leak=2 * y), y)


def test_discoveries_rank_the_dropped_columns_by_their_q_values():
    selector = FeatureSelector("stability_selection", settings={"learner": "logistic"}).fit(*planted())
    dropped = np.flatnonzero(~selector.support_)
    q_values = [selector.details_["q_values"][f"x{j}"] for j in dropped[selector.ranking_[dropped].argsort()]]
    assert len(set(selector.ranking_[dropped])) == len(dropped) > 1 and q_values == sorted(q_values)


@pytest.mark.parametrize("scoring", ["accuracy", "neg_log_loss"])
def test_the_tuned_blends_search_score_is_that_of_a_refit(scoring):
    X, y = planted()
    selector = FeatureSelector("all_features", settings={"learner": "blend"}, scoring=scoring, cv=FOLDS)
    blend = selector.fit(X, y).estimator_[-1]
    expected = cross_val_score(blend, X, y, scoring=scoring, cv=FOLDS).mean()
    assert selector.search_score_ == pytest.approx(expected, abs=1e-4)
