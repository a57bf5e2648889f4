"""`fsopt.run`, `fsopt.select` and `fsopt.problem`, and that every way in gives one answer."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.datasets import load_wine
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fsopt
from fsopt.algorithms.registry import ALGORITHMS
from fsopt.cli import main

QUICK = {"learner": "bayes", "max_evaluations": 60, "inner_folds": 3}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def patients(share=0.5, rows=150):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, 7)).round(3), columns=list("abcdefg"))
    leaning = table.a + table.b + rng.normal(size=rows)
    return table.assign(ill=np.where(leaning > leaning.quantile(1 - share), "yes", "no"))


def timeless(results):
    return results.folds.drop(columns="seconds")


@pytest.mark.parametrize("share", [0.5, 0.15])
def test_every_way_in_gives_the_same_columns_and_score(share):
    table = patients(share)
    table.to_csv("patients.csv", index=False)
    keys = [f"--set={key}={value}" for key, value in (QUICK | {"folds": 3, "seed": 4}).items()]
    command = ["select", "patients.csv", "--algorithm=bpso", "--out=saved", "--jobs=1", *keys]
    assert CliRunner().invoke(main, command).exit_code == 0
    saved = fsopt.open_selection("saved")
    found = fsopt.select(table, "ill", algorithm="bpso", jobs=1, folds=3, seed=4, **QUICK)
    selector = fsopt.FeatureSelector("bpso", settings=QUICK, random_state=4).fit(
        table.iloc[:, :-1], table.ill
    )
    results = fsopt.run({"algorithm": "bpso", "dataset": "patients.csv", **QUICK}, jobs=1, folds=3, seed=4)

    assert saved.features == found.features == list(selector.get_feature_names_out())
    assert saved.estimate == found.estimate
    assert saved.estimate.metric == selector.metric_ == ("accuracy" if share == 0.5 else "balanced_accuracy")
    assert results.summary[selector.metric_].item() == pytest.approx(np.mean(saved.estimate.folds))
    assert (found.predict(table) == saved.predict("patients.csv")).all()


def test_without_a_folder_nothing_is_left_or_printed(capfd):
    results = fsopt.run({"algorithm": ["all_features", "anova"], "dataset": "iris", **QUICK}, jobs=1, folds=3)
    selection = fsopt.select("iris", algorithm="anova", jobs=1, folds=3, **QUICK)
    assert not list(Path().iterdir()) and capfd.readouterr() == ("", "")
    assert (len(results.folds), len(results.summary)) == (6, 2)
    assert "<table" in results._repr_html_() and "ANOVA" in repr(results)
    assert selection.features[0] in selection._repr_html_()


def test_a_notebook_shows_a_name_as_text():
    patients().to_csv("t.csv", index=False)
    config = {"algorithm": "anova", "dataset": {"path": "t.csv", "label": "<img src=x>"}, **QUICK}
    assert "<img" not in fsopt.run(config, jobs=1, folds=2)._repr_html_()


def test_a_name_its_path_and_its_function_are_one_algorithm():
    algorithm = ALGORITHMS["bpso"]
    first, *others = (
        timeless(fsopt.run({"algorithm": name, "dataset": "wine", **QUICK}, jobs=1, folds=2))
        for name in ("bpso", algorithm.function, algorithm.run)
    )
    assert all(first.equals(other) for other in others)


def test_a_dict_may_hold_a_function_and_an_estimator():
    def first_two(problem, settings, rng):
        return fsopt.Selection(np.arange(problem.n_features) < 2)

    def accuracy(k):
        config = {"algorithm": first_two, "dataset": "wine", "learner": KNeighborsClassifier(k)}
        return fsopt.run(config, "out", jobs=2, folds=3).summary.accuracy.item()

    assert accuracy(1) != accuracy(15)  # the first estimator's jobs are not reused for the second


@pytest.mark.parametrize("name", ["pso_svm", "anova", "forward", "nsga2"])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_writing_the_defaults_changes_nothing(name, task):
    table = patients(0.2, 60)
    X, y = table.iloc[:, :4], table.ill if task == "classification" else table.g + table.a
    given = {"max_evaluations": 40, "learner": "knn"}
    budgeted = ("iterations", "patience", "swarm_size")  # the manual says that these hold once written
    fields = ALGORITHMS[name].settings.model_fields
    defaults = {key: field.default for key, field in fields.items() if key not in budgeted}
    bare, spelt = (fsopt.FeatureSelector(name, settings=keys).fit(X, y) for keys in (given, defaults | given))
    assert (bare.support_ == spelt.support_).all() and bare.fitness_ == spelt.fitness_


class Steps(fsopt.Settings):
    iterations: int = 3


def stepper(problem, settings: Steps, rng):
    for _ in range(settings.iterations):
        problem.evaluate(problem.sample(5, rng))
    return problem.best()


@pytest.mark.parametrize("algorithm", [stepper, "sfe"])
def test_a_budget_lifts_a_default_iteration_limit_but_not_a_written_one(algorithm):
    X, y = load_wine(return_X_y=True)
    keys = {"learner": "bayes", "max_evaluations": 200}
    assert fsopt.FeatureSelector(algorithm, settings=keys).fit(X, y).n_evaluations_ == 200
    assert fsopt.FeatureSelector(algorithm, settings=keys | {"iterations": 3}).fit(X, y).n_evaluations_ <= 15


class Cooling(fsopt.Settings):
    iterations: int = 6


def cooling(problem, settings: Cooling, rng):
    progress, sizes = [], []
    for _ in range(settings.iterations):
        progress.append(problem.progress)
        masks = problem.sample(10, rng)
        problem.evaluate(masks)
        sizes += masks.sum(axis=1).tolist()
    return problem.best(progress=[*progress, problem.progress], size=np.median(sizes))


def details(**keys):
    config = {"algorithm": cooling, "dataset": "sonar", "learner": "bayes", "test_size": 0.3}
    return fsopt.run(config, jobs=1, **keys).records[0].details


@pytest.mark.parametrize(("budget", "iterations"), [(None, 6), (60, 6), (200, 20)])
def test_a_plugins_schedule_ends_with_the_budget(budget, iterations):
    default = details(max_evaluations=budget)
    assert default == details(max_evaluations=budget, iterations=iterations)
    assert default["progress"] == pytest.approx(np.linspace(0, 1, iterations + 1))


def test_a_plugin_samples_by_first_population():
    assert details(first_population="sparse")["size"] < 15 < 25 < details()["size"]
    problem = fsopt.problem(*load_wine(return_X_y=True), first_population="sparse")
    assert problem.sample(500, np.random.default_rng(0)).sum(axis=1).mean() < 5.5


@pytest.mark.parametrize(
    ("algorithm", "keys"), [("forward", {}), ("forward", {"floating": True}), ("rfe", {"step": 1})]
)
def test_no_step_of_a_search_has_fewer_columns_than_the_learner_needs(algorithm, keys):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 10))
    y = X[:, 3:7].sum(axis=1) + 0.3 * rng.normal(size=100)
    settings = {"learner": PLSRegression(3), "min_features": 3, "max_features": 4, "inner_folds": 2} | keys
    selector = fsopt.FeatureSelector(algorithm, settings=settings).fit(X, y)
    assert selector.get_support(indices=True).tolist() == [3, 4, 5, 6]


def test_a_problem_scores_as_scikit_learn_does():
    X, y = load_wine(return_X_y=True)
    problem = fsopt.problem(X, y, learner="bayes", objective="score", inner_folds="loo")
    mask, splits = np.arange(13) % 4 == 0, [(np.delete(np.arange(178), i), [i]) for i in range(178)]
    expected = cross_val_score(make_pipeline(StandardScaler(), GaussianNB()), X[:, mask], y, cv=splits).mean()
    assert problem.evaluate(mask[None])[0] == pytest.approx(expected)
    assert (problem.best().mask == mask).all()


@pytest.mark.parametrize("masks", [np.full((2, 13), 0.3), np.ones((2, 13), int)])
def test_masks_must_be_boolean(masks):
    with pytest.raises(fsopt.InputError, match="boolean"):
        fsopt.problem(*load_wine(return_X_y=True)).evaluate(masks)


@pytest.mark.parametrize("metric", ["balanced_accuracy", "f1", "auc", "recall_macro"])
def test_small_inner_folds_do_not_flatter_noise(metric):
    rng = np.random.default_rng(0)
    X, y, masks = rng.normal(size=(60, 30)), np.arange(60) < 6, np.eye(30, dtype=bool)
    few, many = (
        fsopt.problem(X, y, learner="bayes", metric=metric, inner_folds=folds).assess(masks).score.mean()
        for folds in (3, 40)
    )
    assert many < few + 0.05 and many < 0.6


def test_a_fold_without_the_rare_class_has_no_balanced_accuracy():
    patients(rows=200).assign(ill=np.arange(200) % 70 == 3).to_csv("rare.csv", index=False)
    results = fsopt.run({"algorithm": "all_features", "dataset": "rare.csv", "learner": "knn"}, jobs=1)
    assert results.folds.balanced_accuracy.dropna().tolist() == [0.5] * 3
    assert results.folds.accuracy.notna().all()


def test_failed_jobs_raise_or_warn():
    def broken(problem, settings, rng):
        raise RuntimeError("no luck")

    with pytest.raises(fsopt.InputError, match="no luck"):
        fsopt.run({"algorithm": broken, "dataset": "iris"}, jobs=1, folds=2)
    with pytest.warns(RuntimeWarning, match="no luck"):
        assert len(fsopt.run({"algorithm": [broken, "anova"], "dataset": "iris"}, jobs=1, folds=2).folds) == 2


def test_no_stored_file_names_a_folder_of_the_machine(tmp_path, monkeypatch):
    (private := tmp_path / "alices_folder").mkdir()
    patients().to_csv(private / "t.csv", index=False)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    fsopt.select(private / "t.csv", out="saved", algorithm="anova", jobs=1, folds=2, **QUICK)
    config = {"algorithm": "anova", "dataset": str(private / "t.csv"), "test": str(private / "t.csv")}
    fsopt.run(config, "results", jobs=1, **QUICK)
    for path in (path for path in Path().rglob("*") if path.is_file()):
        assert not any(name.encode() in path.read_bytes() for name in (private.name, tmp_path.name)), path
    assert json.loads(Path("saved/selection.json").read_text())["source"]["path"] == "t.csv"


def with_identifier():
    table = patients().round(1).assign(y=lambda t: t.a + t.b).drop(columns="ill")
    return pd.concat([pd.Series([f"P{i}" for i in range(len(table))], name="id"), table], axis=1)


def test_an_estimators_positions_count_a_frames_columns_also_when_it_is_fitted_again():
    table = with_identifier()
    model = make_pipeline(make_column_transformer(("passthrough", [1, 2])), LinearRegression())
    keys = {"algorithm": "all_features", "learner": model, "folds": 2, "inner_folds": 2}
    assert fsopt.select(table, "y", "saved", jobs=1, **keys).estimate.score == pytest.approx(1)
    reordered = fsopt.open_selection("saved").refit(table.iloc[:, ::-1], trust=True)
    assert reordered.predict(table) == pytest.approx(table.y, abs=1e-9)


@pytest.mark.parametrize("form", [set, pd.Index, np.array, pd.Series])
def test_columns_can_be_given_in_any_collection(form):
    table = patients()
    X, keys = table.iloc[:, :-1], QUICK | {"keep": form(["f", "g"]), "max_features": 2}
    assert fsopt.select(table, "ill", jobs=1, folds=2, **keys).features == ["f", "g"]
    assert fsopt.FeatureSelector(settings=keys).fit(X, table.ill).support_.tolist() == [0] * 5 + [1] * 2


def test_a_mask_of_columns_is_no_list_of_positions():
    table = with_identifier()
    X = table.drop(columns="y")
    assert fsopt.problem(X, table.y, drop=X.columns > "c").data.names == ["a", "b", "c"]
    assert "id" in fsopt.problem(X, table.y, keep="ID").data.names
    with pytest.raises(fsopt.InputError, match="each of the 8 columns; got 2"):
        fsopt.problem(X, table.y, drop=[True, False])


def test_estimators_of_one_class_are_each_scored():
    with_identifier().to_csv("table.csv", index=False)
    config = {"algorithm": "all_features", "dataset": "table.csv", "target": "y", "folds": 2}
    results = fsopt.run(config, jobs=1, evaluate_with=[Ridge(1e-9), Ridge(1e9)])
    scores = {label: found["r2"] for label, found in results.records[0].scores.items()}
    assert scores == pytest.approx({"Ridge": 1, "Ridge 2": 0}, abs=0.2)


def test_a_frame_in_a_config_is_refused_with_the_way_out():
    with pytest.raises(fsopt.InputError, match=r"give its path, or use `fsopt\.select`"):
        fsopt.run({"algorithm": "anova", "dataset": patients()})


def test_a_selection_keeps_a_polars_frame_in_polars():
    polars = pytest.importorskip("polars")
    table = polars.from_pandas(patients())
    selection = fsopt.select(table, "ill", jobs=1, folds=2, **QUICK)
    assert selection.transform(table).equals(table.select(selection.features))


@pytest.mark.parametrize(("outer", "key"), [("chain", "stages"), ("vote", "voters"), ("blocks", "search")])
@pytest.mark.parametrize("metric", [None, "roc_auc"])
def test_auto_inside_another_algorithm_chooses_as_it_does_alone(outer, key, metric):
    table = patients(rows=60)
    X, keys = table.iloc[:, :-1], {"learner": "bayes", "tune": False, "metric": metric}
    for column in "cdefg":
        y = X.a + X[column] / 2 + X.b.to_numpy()[::-1] > 0
        alone = fsopt.FeatureSelector("auto", settings=keys).fit(X, y)
        inside = fsopt.FeatureSelector(outer, settings=keys | {key: "auto"}).fit(X, y)
        assert inside.support_.tolist() == alone.support_.tolist()


@pytest.mark.parametrize("learner", ["blend", "svm"])
def test_a_class_without_weight_is_refused_by_name(learner):
    table = patients().assign(ill=["no", "maybe", "yes"] * 50, w=[1, 0, 2] * 50)
    with pytest.raises(fsopt.InputError, match="every row of the class 'maybe' has the weight 0"):
        fsopt.select(table, "ill", weight="w", learner=learner, jobs=1)


def test_an_svm_bears_a_fold_in_which_a_class_has_no_weight(capfd):
    table = patients()
    table = table.assign(ill=np.select([table.a < -1, table.a < 0], ["low", "mid"], "top"))
    table["w"] = ((table.ill != "low") | (table.index == table.a.idxmin())).astype(int)
    found = fsopt.select(table, "ill", weight="w", learner="svm", tune=False, jobs=1, folds=2)
    assert "a" in found.features and found.predict_proba(table).shape == (150, 3)
    assert len(found.estimate.folds) == 2 and not "".join(capfd.readouterr())
