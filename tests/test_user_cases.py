"""What goes wrong for users of feature selection tools, tried end to end through `fsopt select`.

The estimator's cases are in test_selector.py, and those that hold for every algorithm in algorithms/.
"""

from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from fsopt import FeatureSelector, open_selection
from fsopt.cli import main
from fsopt.experiment import store
from fsopt.learners.calibration import learner_of


def planted(n_rows=120, n_features=5):
    """x0 and x2 decide the class."""
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(n_rows, n_features)).round(4)).add_prefix("x")
    return table.assign(y=np.where(table["x0"] + table["x2"] > 0, "yes", "no"))


@pytest.fixture(scope="module", autouse=True)
def _loaded_once():
    """Otherwise every forked worker loads the kernels and skops for itself."""
    import_module("skops.io")
    table = planted(30)
    FeatureSelector().fit(table.drop(columns="y"), table["y"])


@pytest.fixture
def select(tmp_path, monkeypatch):
    """Gives the saved selection and all that was said. The report is not drawn."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fsopt.saved.make.write_outputs", lambda *_: "")

    def run(table, *keys, target="y", jobs=1, code=0):
        out = f"out{len(list(Path().glob('out*')))}"
        Path("table.csv").write_text(table if isinstance(table, str) else table.to_csv(index=False), "utf-8")
        options = [f"--set={key}" for key in ("folds=3", "repeats=1", *keys)]
        arguments = ["select", "table.csv", f"--target={target}", f"--out={out}", f"--jobs={jobs}", *options]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return None if code else open_selection(out), " ".join(result.output.split())

    return run


def folds_of(saved):
    return [record for record in store.load(saved.folder).records if record.algorithm != "all_features"]


def test_random_labels_score_near_chance_and_the_search_score_is_set_apart(select):
    table = planted(120, 30)
    saved, said = select(table.assign(y=np.random.default_rng(1).permutation(table["y"])))
    estimate = saved.estimate
    assert abs(estimate.score - 0.5) < 3 * 0.5 / np.sqrt(120) and estimate.search_score > estimate.score
    assert "Nothing here" in said and f"Accuracy on unseen rows: {estimate.score:.3f}" in said


def test_the_labels_of_a_test_fold_change_nothing_in_its_search(select):
    table = planted()
    before, _ = select(table)
    splits = pd.read_csv(before.folder / "splits.csv")
    test = splits.loc[splits["fold"] == 0, "row"]
    table.loc[test, "y"] = table.loc[test, "y"].map({"yes": "no", "no": "yes"})
    after, _ = select(table, f"splits={before.folder}/splits.csv")
    old, new = folds_of(before)[0], folds_of(after)[0]
    assert (old.features, old.params, old.fitness) == (new.features, new.params, new.fitness)
    assert new.scores["blend"]["accuracy"] == pytest.approx(1 - old.scores["blend"]["accuracy"])


def test_a_copy_of_the_target_and_a_row_number_are_named_first_and_left_out(select):
    table = planted().sort_values("y")
    saved, said = select(table.assign(line=range(120), gone=(table["y"] == "yes") * 1))
    before_search = said.partition("Running")[0]
    assert "'line' numbers the rows" in before_search and "'gone' copies the target" in before_search
    assert saved.features == ["x0", "x2"]


@pytest.mark.parametrize("columns", [["x0"], ["x0", "x1"], ["x0", "x1", "x2"]])
def test_few_columns_and_a_heavy_penalty_never_give_an_empty_subset(columns, select):
    saved, _ = select(planted()[[*columns, "y"]], "wa=0.01", "wf=0.99")
    assert saved.features and all(record.features for record in folds_of(saved))


def test_the_subset_has_the_reported_fitness_and_the_refit_has_the_tuned_values(select):
    table, cv = planted(), RepeatedStratifiedKFold(n_splits=3, n_repeats=1, random_state=0)
    X, y = table.drop(columns="y"), table["y"]
    selector = FeatureSelector(settings={"learner": "svm", "wa": 0.9, "wf": 0.1}, cv=cv).fit(X, y)
    oracle = make_pipeline(StandardScaler(), SVC(**selector.best_params_))
    score = cross_val_score(oracle, selector.transform(X), y, cv=cv).mean()
    assert selector.fitness_ == pytest.approx(0.9 * score + 0.1 * (1 - selector.support_.mean()))

    saved, _ = select(table, "learner=svm")
    first, (train, test) = folds_of(saved)[0], next(cv.split(X, y))
    assert saved.params and learner_of(saved.model).get_params().items() >= saved.params.items()
    oracle = make_pipeline(StandardScaler(), SVC(**first.params)).fit(X.loc[train, first.features], y[train])
    assert first.scores["svm"]["accuracy"] == pytest.approx(
        oracle.score(X.loc[test, first.features], y[test])
    )


@pytest.mark.parametrize(
    ("n_features", "keys", "expected"),
    [
        (300, ["max_features=2"], lambda kept: kept == {"x0", "x2"}),
        (8, ["min_features=4", "max_features=4"], lambda kept: len(kept) == 4 and kept > {"x0", "x2"}),
        (8, ["keep=x5", "drop=x1", "max_features=3"], lambda kept: kept == {"x0", "x2", "x5"}),
    ],
)
def test_constraints_are_obeyed_and_the_search_stays_good(n_features, keys, expected, select):
    saved, _ = select(planted(150, n_features), *keys)
    assert expected(set(saved.features)) and saved.estimate.score > 0.8


def test_missing_values_and_text_work_and_a_category_is_kept_whole(select):
    table = planted(150)
    table["x2"] = pd.cut(table["x2"], [-9, -0.6, 0, 0.6, 9], labels=["d", "a", "c", "b"]).astype(object)
    table["x0"] = table["x0"].astype(object)
    table.loc[[3, 50], "x0"], table.loc[[4, 60], "x2"], table.loc[7, "x1"] = "?", "?", np.nan
    saved, said = select(table)
    assert {"x0", "x2"} <= set(saved.features) <= set(table) and "missing values: 5" in said
    assert (saved.predict("table.csv") == table["y"]).mean() > 0.85


@pytest.mark.parametrize(
    ("header", "target", "expected"),
    [
        ("2021,2022,2023,2024,2025,Left", "left", ["2021", "2023"]),
        ("a,b,a,b,c,y", "Y", ["a", "a"]),
        ("身高,体重,вес,é,ñ,结果", "结果", ["身高", "вес"]),
    ],
)
def test_names_come_back_as_typed(header, target, expected, select):
    table = planted().astype(str)
    table.loc[5, "x1"], table.loc[6, "x3"] = "na", "NaN"
    saved, said = select(
        header + "\n" + table.to_csv(index=False, header=False).replace(",", " , "), target=target
    )
    assert saved.transform("table.csv").columns.tolist() == expected
    assert saved.record.classes == ["no", "yes"] and "missing values: 2" in said


def test_labels_that_differ_by_case_stop_until_they_are_settled(select):
    table = planted()
    table.loc[table.index[table["y"] == "yes"][::3], "y"] = "Yes"
    _, said = select(table, code=2)
    assert "'Yes' / 'yes'" in said and "case: merge" in said and "case: keep" in said
    assert [len(select(table, f"case={case}")[0].record.classes) for case in ("merge", "keep")] == [2, 3]


def test_a_tiny_class_unlabelled_rows_and_a_constant_column_work_with_a_notice(select):
    table = planted().assign(x4=7)
    table.loc[[0, 1], "y"], table.loc[[2, 3, 4], "y"] = "rare", None
    saved, said = select(table)
    assert saved.record.n_rows == 117 and {"x0", "x2"} <= set(saved.features) and "x4" not in saved.features
    assert (
        "no label are left out (3)" in said
        and "Constant columns" in said
        and "rare" in said.partition("fewer")[2]
    )


def test_a_continuous_target_is_regression(select):
    table = planted()
    saved, said = select(table.assign(y=1000 * (table["x0"] + table["x2"]) + 5000.5))
    assert (saved.record.task, saved.estimate.metric, saved.features) == ("regression", "r2", ["x0", "x2"])
    assert saved.estimate.score > 0.85 and "R² on unseen rows" in said


def test_both_loops_keep_a_patients_rows_together(select):
    """Patients can be recognised, but their labels cannot be foretold."""
    rng = np.random.default_rng(0)
    table = planted(40).assign(y=rng.permutation(["yes", "no"] * 20), who=range(40)).loc[np.arange(200) % 40]
    table.iloc[:, :5] += rng.normal(scale=0.01, size=(200, 5))
    leaky = select(table, "ignore=who", "duplicates=split")[0].estimate
    grouped = select(table, "group=who")[0].estimate
    assert min(leaky.score, leaky.search_score) > 0.9 and grouped.score < 0.7 and grouped.search_score < 0.85


def test_both_loops_keep_the_future_out(select):
    """The label of a week can be had from that week's other rows alone."""
    rng, week = np.random.default_rng(0), np.arange(300) // 10
    table = pd.DataFrame({"price": rng.permutation(30)[week] + rng.normal(scale=0.01, size=300)})
    table = table.assign(
        y=rng.permutation([0, 1] * 15)[week], day=pd.date_range("2024-01-01", periods=30)[week]
    )
    table, learner = table.sample(frac=1, random_state=0), "learner={name: knn, k: 1}"
    leaky, ordered = (select(table, learner, key)[0].estimate for key in ("ignore=day", "time=day"))
    assert min(leaky.score, leaky.search_score) > 0.95 and max(ordered.score, ordered.search_score) < 0.75


def test_one_worker_or_two_give_the_same_selection(select):
    one, two = (select(planted(100, 10), "seed=0", jobs=jobs)[0].record for jobs in (1, 2))
    assert one.model_dump(exclude={"model": {"sha256"}}) == two.model_dump(exclude={"model": {"sha256"}})
