import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from fsopt import FeatureSelector, open_selection
from fsopt.experiment import store
from fsopt.experiment.plan import make_plan
from fsopt.experiment.runner import Watcher
from fsopt.report.inspection.findings import Findings
from fsopt.report.study import Study
from fsopt.saved.make import make_selection
from fsopt.saved.request import read_request


def numbers(n_rows=100, n_features=4):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(n_rows, n_features)).round(4)).add_prefix("x")
    return table.assign(y=(table["x0"] + table["x2"] > 0).astype(int))


def test_says_what_it_understood_and_what_to_keep(churn, saved):
    result, record = churn[1], json.loads((saved / "selection.json").read_bytes())
    assert (
        "200 rows" in result.stderr and "'customer_id'" in result.stderr and "Dates: joined" in result.stderr
    )
    assert record["format"] == 2 and record["features"] == ["plan", "usage"]
    assert record["frequency"] == {"plan": 1, "usage": 1} and set(record["params"]) == {"C", "gamma"}
    assert "Keep 2 of 4 columns" in result.stdout and max(map(len, result.stdout.splitlines()[:-2])) <= 100
    assert len(result.stdout.splitlines()) <= 20
    assert {"model.skops", "report.html"} <= {path.name for path in saved.iterdir()}
    assert not (saved / ".unfinished").exists()


def test_the_accuracy_of_equal_folds_is_their_mean(saved):
    folds, estimate = pd.read_csv(saved / "folds.csv"), open_selection(saved).estimate
    means = folds.groupby("algorithm")["accuracy"].mean()
    assert (estimate.score, estimate.all_features) == pytest.approx((means["forward"], means["all_features"]))
    baseline = folds[folds["algorithm"] == "all_features"]
    assert (baseline["n_features"] == 4).all() and baseline["params"].str.contains("gamma").all()


def test_all_features_score_as_in_scikit_learn(quick):
    table = numbers()
    quick(table, "seed=3")
    folds = RepeatedStratifiedKFold(n_splits=2, n_repeats=1, random_state=3)
    expected = cross_val_score(
        make_pipeline(StandardScaler(), SVC()), table.iloc[:, :-1], table["y"], cv=folds
    )
    assert open_selection("selections/table").estimate.all_features_folds == pytest.approx(expected)


def test_the_estimator_chooses_as_the_command_does(quick):
    table = numbers(n_features=12)
    quick(table, "algorithm=pso_svm", "swarm_size=6", "iterations=3", "seed=5")
    settings = {"swarm_size": 6, "iterations": 3}
    selector = FeatureSelector("pso_svm", settings=settings, cv=2, random_state=5).fit(
        table.iloc[:, :-1], table["y"]
    )
    saved = open_selection("selections/table")
    assert (saved.features, saved.params) == (list(selector.get_feature_names_out()), selector.best_params_)


def test_a_rare_class_is_found(quick):
    table = numbers(400)
    table["y"] = np.where(table["x0"] + table["x2"] + table["x1"].to_numpy()[::-1] > 2.6, "fraud", "fine")
    result, saved = quick(table, "algorithm=auto"), open_selection("selections/table")
    assert "equal weight" in result.stderr and {"x0", "x2"} <= set(saved.features)
    assert (
        saved.estimate.metric == "balanced_accuracy" and saved.estimate.others["positive_hit_rate"][0] > 0.5
    )


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, ("balanced_accuracy", "balanced")),
        ({"metric": "accuracy"}, ("accuracy", None)),
        ({"metric": "f1"}, ("f1", "balanced")),
        ({"learner": "knn"}, ("balanced_accuracy", None)),
        ({"class_weight": "none"}, ("balanced_accuracy", "none")),
    ],
)
def test_the_users_choices_stand_on_an_imbalanced_table(keys, expected, tmp_path):
    numbers().assign(y=np.arange(100) % 20 == 0).to_csv(tmp_path / "t.csv", index=False)
    request = read_request(str(tmp_path / "t.csv"), "auto", {"target": "y", **keys})
    plan = make_plan(request.experiment)
    found = [(entry.metric, entry.settings["class_weight"] or "none") for entry in plan.manifest.entries]
    assert found == [(expected[0], expected[1] or "none")] * 2
    assert all(request.data.y[test].any() for test in plan.folds["t"].tests.values())


def test_a_selection_is_never_overwritten(quick, fsopt):
    quick(numbers())
    first = Path("selections/table/selection.json").read_bytes()
    assert "selections/table-2" in quick(numbers(), "seed=1").stdout
    assert "never overwritten" in quick(numbers(), options=["--out=selections/table"], code=2).stderr
    assert "is taken" in quick(numbers(), options=["--out=."], code=2).stderr
    Path("run.yaml").write_text("algorithm: all_features\ndataset: iris\n")
    fsopt("run", "run.yaml", "--out=selections/table", code=2)
    assert Path("selections/table/selection.json").read_bytes() == first


def test_an_interrupted_select_looks_unfinished_and_resumes(quick, fsopt, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(store, "save_manifest", lambda _, manifest: manifest.final and interrupt())
        make_selection(
            read_request(write(numbers()), "forward", KEYS), Path("selections/table"), Watcher(), 1, None
        )
    assert [path.name for path in Path("selections/table").iterdir()] == [".unfinished"]
    assert "not a saved selection" in fsopt("apply", "selections/table", "table.csv", code=2).stderr
    assert "Reusing 4 finished jobs" in quick(numbers()).stderr
    assert open_selection("selections/table").features == ["x0", "x2"]


KEYS = {"target": "y", "folds": 2, "repeats": 1, "inner_folds": 2}


def write(table):
    table.to_csv("table.csv", index=False)
    return "table.csv"


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("max_feature=2", "Did you mean 'max_features'"),
        ("protocol=paper", "fsopt run"),
        ("keep=x9", "no feature 'x9'"),
        ("folds=1", "folds"),
        ("target=why", "no column 'why'"),
        ("learner={name: knn, k: 500}", "n_neighbors"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_folder(key, message, quick):
    assert message in quick(numbers(), key, code=2).stderr
    assert not Path("selections/table").exists()


def test_a_fold_that_cannot_run_is_left_out_and_named(quick):
    table = numbers().assign(day=np.arange(100) // 2)[["day", "x0", "x2", "y"]]
    table.loc[:24, "y"] = 0
    result = quick(table, "time=day", "folds=3")
    assert "1 of the folds gave no score" in result.stdout
    assert len(open_selection("selections/table").estimate.folds) == 2
    assert (
        Findings.of(Study(store.load(Path("selections/table")))).estimate
        == open_selection("selections/table").estimate
    )


def test_a_fold_of_one_class_does_not_flatter_the_estimate(quick):
    table = numbers(120).assign(day=range(120))[["day", "x1", "x3", "y"]]
    table["y"] = (np.arange(120) % 5 == 0) & (table["day"] < 90)
    quick(table, "time=day", "folds=3", "class_weight=none")
    estimate = open_selection("selections/table").estimate
    assert len(estimate.folds) == 2 and estimate.score < 0.6
    table["y"] &= table["day"] < 30
    assert "balanced_accuracy is defined" in quick(table, "time=day", "folds=3", code=2).stderr


def test_guessing_allows_for_a_class_that_some_folds_lack(quick):
    quick(numbers().assign(y=["tiny"] + ["rare"] * 19 + ["usual"] * 80))
    assert open_selection("selections/table").estimate.guessing == pytest.approx(1 / 3)


def test_diff(quick, fsopt):
    quick(numbers())
    quick(numbers(), "drop=x0", "keep=x1", "max_features=2")
    lines = [
        line.split() for line in fsopt("diff", "selections/table", "selections/table-2").stdout.splitlines()
    ]
    assert ["x0", "A", "only", "100%", "0%"] in lines and ["x1", "B", "only", "0%", "100%"] in lines
    assert ["x2", "both", "100%", "100%"] in lines and ["max_features", "-", "2"] in lines


def test_repeated_rows_with_random_labels_score_chance(quick):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(100, 3)), columns=list("abc")).assign(y=np.arange(100) % 2)
    quick(pd.concat([table] * 4), "learner={name: knn, k: 1}")
    assert open_selection("selections/table").estimate.score < 0.65


def test_keep_outranks_a_suspicion_but_not_ignore(quick, customers):
    table = customers(60).assign(customer_id=np.arange(60))
    quick(table, "keep=Customer_ID")
    assert "customer_id" in open_selection("selections/table").features
    quick(table, "keep=age", "ignore=age", code=2)


def test_guessing_a_regression_target_takes_the_last_known_value(quick):
    table = pd.DataFrame({"day": range(60), "a": np.arange(60) % 7, "sales": np.arange(60) + 0.5})
    quick(table, "time=day", "metric=mae")
    assert open_selection("selections/table").estimate.guessing == pytest.approx(-10.5)


@pytest.mark.parametrize(
    ("labels", "keys", "cause"),
    [
        ("aabbb", [], "needs at least 6"),
        ("aaaaaaab", [], "'b' has one row"),
        ("aabbaabb", ["group=site"], "at least 3 groups"),
    ],
)
def test_a_table_too_small_is_refused_before_any_search(quick, labels, keys, cause):
    rows = np.arange(len(labels))
    said = quick(pd.DataFrame({"a": rows**2 / 7, "site": rows % 2, "y": list(labels)}), *keys, code=2).output
    assert cause in said
    assert "jobs" not in said


@pytest.mark.parametrize("failing", ["model.skops", ".selection", "selection.json"])
def test_a_full_disk_at_the_end_leaves_a_folder_that_the_same_command_finishes(quick, monkeypatch, failing):
    def unless_failing(move):
        def moved(path, target):
            if Path(target).name == failing:
                raise OSError(28, "No space left on device")
            return move(path, target)

        return moved

    with monkeypatch.context() as patch:
        for name in ("rename", "replace"):
            patch.setattr(Path, name, unless_failing(getattr(Path, name)))
        assert "No space" in quick(numbers(), options=["--out=saved"], code=2).stderr
    assert "Reusing 4 finished jobs" in quick(numbers(), options=["--out=saved"]).stderr
    assert open_selection("saved").features == ["x0", "x2"]


def test_ctrl_c_exits_130(quick, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("fsopt.progress.Progress.ended", interrupt)
    assert "again to resume" in quick(numbers(), code=130).stderr
