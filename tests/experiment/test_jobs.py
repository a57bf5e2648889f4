import importlib.metadata
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import fsopt
from fsopt.data.splits import systematic_sample
from fsopt.errors import InputError
from fsopt.experiment import job, runner, scores, store
from fsopt.experiment.job import Assignment
from fsopt.learners.registry import LEARNERS

SWARM = "dataset: table.csv\nlearner: bayes\nswarm_size: 8\niterations: 4\nfolds: 3\n"


def run_here(plan):
    return [record for task in plan.assignments for record in task.run(plan.datasets[task.method.dataset])]


def test_scores_are_those_of_scikit_learn_on_the_saved_folds(lab):
    results = lab.execute(SWARM + "algorithm: bpso\nevaluate_with: [svm, bayes]\nmetric: f1\nrepeats: 2")
    saved, y = pd.read_csv("out/splits.csv"), lab.table["class"]
    expected = RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0).split(y, y)
    assert results.manifest.entries[0].learners == ["bayes", "svm"]
    for record, (train, test) in zip(results.records, expected, strict=True):
        assert saved.query("repeat == @record.repeat and fold == @record.fold").row.tolist() == test.tolist()
        X = lab.table[record.features]
        for label, estimator in (("svm", SVC()), ("bayes", GaussianNB())):
            predicted = (
                make_pipeline(StandardScaler(), estimator).fit(X.iloc[train], y[train]).predict(X.iloc[test])
            )
            assert record.scores[label]["accuracy"] == pytest.approx(accuracy_score(y[test], predicted))
            assert record.scores[label]["f1"] == pytest.approx(f1_score(y[test], predicted, pos_label="yes"))
    assert [bool(record.diagnostics) for record in results.records] == [True] + [False] * 5


def test_shuffled_labels_give_chance_by_default_but_not_under_paper(lab):
    rng = np.random.default_rng(1)
    noise = pd.DataFrame(rng.normal(size=(200, 30))).add_prefix("x")
    noise.assign(**{"class": rng.permutation(200) % 2}).to_csv("table.csv", index=False)
    config = "algorithm: bpso\ndataset: table.csv\nlearner: bayes\nswarm_size: 20\niterations: 20"
    default, paper = (
        np.mean([record.scores["bayes"]["accuracy"] for record in run_here(lab.plan(config, *overrides))])
        for overrides in ([], ["protocol=paper"])
    )
    assert abs(default - 0.5) < 3 * np.sqrt(0.25 / 200)
    assert paper > 0.75


@pytest.mark.parametrize(("protocol", "blind"), [("nested", True), ("holdout", True), ("paper", False)])
def test_selection_is_blind_to_the_test_fold(lab, protocol, blind):
    pd.DataFrame({"dataset": "table", "repeat": 0, "fold": 0, "row": range(20)}).to_csv(
        "fixed.csv", index=False
    )
    config = SWARM + f"algorithm: [bpso, anova]\ntune: true\nsplits: fixed.csv\nprotocol: {protocol}"
    before = run_here(lab.plan(config))
    lab.table.loc[:19, "class"] = lab.table["class"][:20].map({"yes": "no", "no": "yes"})
    lab.table.loc[:19, "c"] *= 100
    lab.table.to_csv("table.csv", index=False)
    for old, new in zip(before, run_here(lab.plan(config)), strict=True):
        chosen = {"features", "params", "fitness", "history", "diagnostics"}
        assert (old.model_dump(include=chosen) == new.model_dump(include=chosen)) == blind
        assert old.scores != new.scores or not blind


def test_what_each_protocol_shows_the_search(lab, monkeypatch):
    seen, search = [], job.driver.search

    def spy(algorithm, settings, data, splits, rng):
        seen.append((data.n_rows, [test.tolist() for _, test in splits]))
        return search(algorithm, settings, data, splits, rng)

    monkeypatch.setattr(job.driver, "search", spy)
    config = "algorithm: [mine:draw, anova]\ndataset: table.csv\nlearner: bayes\nfolds: 4\ninner_folds: 3"
    run_here(lab.plan(config, "inner_repeats=2"))
    assert [(rows, len(tests)) for rows, tests in seen] == [(45, 6)] * 8
    assert seen[:4] == seen[4:]  # the same inner folds for both algorithms

    seen.clear()
    run_here(lab.plan(config, "protocol=holdout"))
    assert [(rows, list(map(len, tests))) for rows, tests in seen] == [(45, [15])] * 8

    seen.clear()
    records = run_here(plan := lab.plan(config, "protocol=paper"))
    assert seen[:4] == [(60, [test.tolist()]) for test in plan.folds["table"].tests.values()]
    assert [rows for rows, _ in seen[4:]] == [60]  # the filter runs once
    assert len(records) == 8 and len({tuple(record.features) for record in records[4:]}) == 1


def test_one_worker_equals_two(lab):
    config = SWARM + "algorithm: [pso_svm, anova]\nprotocol: [nested, paper]"
    one, two = (lab.execute(config, "learner=svm", out=str(n), workers=n) for n in (1, 2))
    assert len(one.records) == 12
    assert lab.timeless(one) == lab.timeless(two)


def test_a_result_depends_on_the_seed_and_on_no_name_or_neighbour(lab):
    def drawn(config):
        records = run_here(lab.plan(config + "\nlearner: bayes\nfolds: 2"))
        return [record.details["drawn"] for record in records[-2:]]

    lab.table.to_csv("saved again.csv", index=False, sep=";")
    first = drawn("algorithm: mine:draw\ndataset: table.csv")
    assert first[0] != first[1]
    assert first == drawn(
        "algorithm: [anova, {name: 'mine:draw', label: x}]\ndataset: [iris, saved again.csv]"
    )
    assert first != drawn("algorithm: mine:draw\ndataset: table.csv\nseed: 1")


def test_groups_stay_out_of_the_training_rows(lab):
    lab.table.assign(patient=np.arange(60) // 10).to_csv("table.csv", index=False)
    pd.DataFrame({"dataset": "x", "repeat": 0, "fold": 0, "row": [5, 15]}).to_csv("fixed.csv", index=False)
    (record,) = run_here(
        lab.plan("algorithm: mine:draw\ndataset: table.csv\ngroup: patient\nsplits: fixed.csv")
    )
    assert (record.n_train, record.details["rows"], record.n_test) == (40, 40, 2)


def test_a_run_s_own_splits_give_the_same_jobs(lab):
    config = (
        "algorithm: mine:draw\ndataset: [iris, {path: table.csv, label: '=a,\"b\"'}]\nfolds: 2\nrepeats: 2"
    )
    manifest, saved = lab.execute(config).manifest, (lab.out / "splits.csv").read_text()
    assert '\n"\'=a,""b""",0,0,' in saved
    assert lab.plan(config, "splits=out/splits.csv", "folds=5").manifest.jobs == manifest.jobs
    lab.execute(config, "splits=out/splits.csv", "dataset=iris")
    assert (lab.out / "splits.csv").read_text() == saved


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("table,0,0,60", "line 2: .* below 60"),
        ("table,0,0,1\ntable,0,x,2", "line 3: expected whole numbers"),
        ("table,0,0,1\ntable,0,1,1", "line 3: this row is tested twice"),
        ("tabel,0,0,1\niris,0,0,1", "Did you mean 'tabel'"),
        ("\n".join(f"table,0,0,{row}" for row in range(60)), "no rows to train on"),
    ],
    ids=lambda value: value[:16],
)
def test_bad_splits(lab, rows, cause):
    (lab.folder / "fixed.csv").write_text("dataset,repeat,fold,row\n" + rows)
    with pytest.raises(InputError, match=f"config.yaml, line 3: splits: .*{cause}"):
        lab.plan("algorithm: anova\ndataset: table.csv\nsplits: fixed.csv")


def test_samples_are_declared(lab, monkeypatch):
    monkeypatch.setitem(LEARNERS, "svm", replace(LEARNERS["svm"], test_rows=10))
    monkeypatch.setattr(scores.Settings, "refit_rows", lambda self, recipe: 20)
    record = run_here(lab.plan("algorithm: all_features\ndataset: table.csv\nfolds: 2"))[0]
    assert "about 20 rows" in record.notes[0] and "sample of 10 rows of each test fold" in record.notes[1]
    y = np.arange(1000) // 900
    assert y[systematic_sample(y, 100, np.random.default_rng(0))].sum() == 10


def test_regression(lab):
    records = run_here(
        lab.plan("algorithm: anova\ndataset: {path: table.csv, target: a}\nlearner: linear\nfolds: 2")
    )
    assert {"r2", "neg_mean_absolute_error"} <= set(records[0].scores["linear"])


def test_an_extra_assignment_runs_beside_the_folds(lab):
    class CountRows(Assignment):
        def run(self, data):
            return [data.n_rows]

    plan = lab.plan("algorithm: mine:draw\ndataset: table.csv\nlearner: bayes\nfolds: 2")
    extra = CountRows(plan.assignments[0].method, seed=0, metrics=(), cost=1)
    results, (done,) = runner.execute(plan, lab.out, workers=1, extra=[extra])
    assert [record.details["rows"] for record in results.records] == [30, 30] and done.records == [60]


@pytest.mark.parametrize(
    "keys",
    [
        "algorithm: pso_svm\nmax_evaluations: 20\nlearner: {name: svm, C: 3}\nprotocol: [nested, all_rows]",
        "algorithm: anova\nlearner: svm\nprotocol: paper",
    ],
)
def test_another_classifier_or_metric_scores_the_saved_subsets(lab, monkeypatch, keys):
    config = f"dataset: {{path: table.csv}}\nfolds: 2\n{keys}"
    more = (
        "evaluate_with=[svm, knn]" if "anova" in keys else "evaluate_with=[{name: svm, C: 3}, knn]",
        "metrics=f1",
    )
    fresh = lab.execute(config, *more, out="fresh")
    lab.execute(config, "evaluate_with=bayes")
    monkeypatch.setattr("fsopt.algorithms.driver.search", None)
    assert lab.timeless(lab.execute(config, *more)) == lab.timeless(fresh)


def test_the_versions_of_borrowed_libraries_are_saved_and_decide_reuse(lab, monkeypatch):
    pytest.importorskip("pymoo")
    (lab.folder / "mine.py").write_text("import click\n" + (lab.folder / "mine.py").read_text())
    config = "algorithm: ['PyMoo:NSGA-2', 'mine:draw', bpso]\ndataset: iris\nfolds: 2"
    before = lab.plan(config).manifest
    assert {name: before.versions[name] for name in ("pymoo", "click")} == {
        name: importlib.metadata.version(name) for name in ("pymoo", "click")
    }
    monkeypatch.setattr("fsopt.experiment.code._version", lambda _: "99")
    pairs = zip(before.entries, lab.plan(config).manifest.entries, strict=True)
    assert [old.jobs == new.jobs for old, new in pairs] == [False, False, True]


def test_a_results_folder_can_be_rerun_without_the_original_files(lab):
    (lab.folder / "paper.toml").write_text("tolerances.accuracy = 1\ncells.draw.table.accuracy = 0.5")
    lab.write("algorithm: mine:draw\ndataset: {path: table.csv}\nfolds: 2\npublished: paper.toml")
    assert lab.cli("--set", "seed=3").exit_code == 0
    for name in ("config.yaml", "mine.py", "paper.toml"):
        (lab.folder / name).unlink()
    lab.forget()
    again = fsopt.run("out/rerun/config.yaml", jobs=1)
    assert lab.timeless(again) == lab.timeless(store.load("out")) and again.manifest.paper
    assert sorted(path.name for path in lab.out.glob("rerun/*")) == ["config.yaml", "mine.py", "paper.toml"]
    assert str(lab.folder) not in (lab.out / "rerun/config.yaml").read_text()
