import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len
from scipy import stats

from fsopt.experiment.record import Results
from fsopt.report.notices import job_notes
from fsopt.report.outputs import TABLES, lay_out, write_outputs
from fsopt.report.page.conclusion import conclude
from fsopt.report.page.html import html
from fsopt.report.study import Study
from fsopt.report.table import Best, Table
from fsopt.report.tables import formats, latex

SIX = ["pima", "heart", "ionosphere", "sonar", "iris", "vehicle"]


def tables(results):
    return {item.name: item for item in lay_out(Study(results)) if isinstance(item, Table)}


def test_folds_and_summary_files(results, tmp_path):
    write_outputs(results(("z", "bpso"), learners=("svm", "knn")), tmp_path, page=False)
    folds, summary = pd.read_csv(tmp_path / "folds.csv"), pd.read_csv(tmp_path / "summary.csv")
    keys = ["dataset", "algorithm", "protocol", "learner"]
    assert ",".join(folds.columns[:17]) == (
        "dataset,algorithm,protocol,learner,repeat,fold,n_features,features,params,fitness,accuracy,"
        "balanced_accuracy,positive_hit_rate,negative_hit_rate,evaluations,distinct_evaluations,seconds"
    )
    assert len(folds) == 20
    assert folds.equals(folds.sort_values([*keys, "repeat", "fold"]))
    assert folds.features.map(json.loads).map(len).equals(folds.n_features)
    assert json.loads(folds.params[0]) == {"C": 1.5}
    for measure in ("n_features", "accuracy", "fitness", "seconds"):
        expected = folds.groupby(keys)[measure]
        np.testing.assert_allclose(summary[measure], expected.mean(), atol=1e-10)
        np.testing.assert_allclose(summary[f"{measure}_sd"], expected.std(), atol=1e-10)


def test_three_methods_beside_the_published_values(results, tmp_path):
    made = results(
        ("svm", "pso_svm", "ga_svm"),
        SIX,
        ("paper", "holdout"),
        score=lambda dataset, algorithm, protocol, fold: 0.9 if protocol == "paper" else 0.7,
        size=lambda *_: 2,
        settings={"swarm_size": 300, "iterations": 300},
        tables=["hit_rates", "feature_counts"],
        published="ren2007",
    )
    text = write_outputs(made, tmp_path, page=False)
    assert max(map(cell_len, text.splitlines())) <= 100
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert "sonar 0.9000/0.9477 0.9000/0.6722 0.9000/0.8187" + " 0.9000/1.0000" * 3 in lines
    assert "sonar 0.9000/0.9863 0.9000/0.9842 0.9000/0.9800" in lines
    saved = pd.read_csv(tmp_path / "tables/hit_rates.csv", index_col=0)
    assert saved.loc["sonar", ["SVM: Neg. ours", "SVM: Neg. publ."]].tolist() == [0.9, 0.6722]
    assert re.search(r"sonar \(6\) +2\.0 +5\.8 +2\.0 +15\.0", text)
    assert re.search(r"pso_svm +0\.9000 +2\.0 +0\.7000 +2\.0", text)
    notes = " ".join(tables(made)["hit_rates"].notes)
    assert "disagree among themselves" in notes and "fsopt run ga_svm" not in notes
    alone = tables(results(("pso_svm",), tables=["hit_rates", "feature_counts"], published="ren2007"))
    assert all("`fsopt run ga_svm`" in table.notes[-1] for table in alone.values())
    assert "ga_svm ran on a smaller budget: population 300 (published: 500), iterations 300" in notes
    assert "pso_svm ran on a smaller" not in notes


def test_reduct_tables_leave_sweeps_to_their_figures(results):
    made = results(
        ("all_features", "nrs_aco", "n=2", "n=3", "radius=0.1"),
        ("ionosphere", "sonar", "soybean", "wine"),
        ("paper",),
        folds=1,
        learners=("c45", "bayes"),
        size=lambda dataset, algorithm: 1 if dataset == "wine" else 2,
        score=lambda dataset, algorithm, *_: {"n=2": 0.2, "n=3": 0.3}.get(algorithm, 0.8),
        tables=["reduct_sizes", "reducts", "accuracies", "dependency_curve", "sweep"],
        published="zhang2011",
    )
    for entry, record in zip(made.manifest.entries, made.records, strict=True):
        key, _, value = entry.algorithm.partition("=")
        entry.kind, entry.swept = "reduct", {key: float(value)} if value else {}
        entry.title = f"nrs {entry.title}" if value else entry.title
        record.details = {"full_dependency": 0.646, "proven": entry.dataset != "sonar" or key != "nrs_aco"}
    made.records[1].features = ["b", "f"]
    found = tables(made)
    assert found["reduct_sizes"].rows[1] == ["sonar", "100", "6", "<= 2"]
    assert found["reduct_sizes"].rows[-2:] == [
        ["Mean", "", "6.00", "1.75"],
        ["Published mean", "", "35.50", "5.75"],
    ]
    assert found["reducts"].rows[0] == ["ionosphere", "nrs_aco", "100", "2, 6"]
    assert found["accuracies"].rows[5] == ["soybean (100 rows)", "nrs_aco", "1.0000", "0.8000", "0.8000"]
    assert found["sweep"].rows[-2:] == [
        ["wine", "naive Bayes", "Accuracy", "0.200", "0.300"],
        ["wine", "naive Bayes", "Features", "1.0", "1.0"],
    ]
    for name in ("reduct_sizes", "reducts", "dependency_curve_1"):
        assert "score" not in " ".join(found[name].notes)
    assert found["dependency_curve_1"].rows == [["0.1", "0.646"]]


def test_verdicts_and_ranks_against_the_baseline(results):
    def score(dataset, algorithm, protocol, fold):
        noise = 0.01 * (fold - 2) * (algorithm in ("better", "worse"))
        return {"better": 0.9, "level": 0.801, "base": 0.8, "worse": 0.7}[algorithm] + noise

    made = results(("better", "level", "base", "worse"), SIX, score=score, baseline="base", rows=2000)
    rows = tables(made)["comparison"].rows
    assert rows[-1] == ["Total +/=/?/-", "6/0/0/0", "0/6/0/0", "", "0/0/0/6"]
    assert rows[0][:2] == ["pima", "0.900 ± 0.016 +"]
    assert [isinstance(cell, Best) for cell in rows[0][1:]] == [True, False, False, False]
    assert tables(made)["differences"].rows[2] == [
        "pima",
        "worse",
        "-0.100",
        "-0.129 to -0.071",
        "< 0.001",
        "worse",
    ]
    # z = 2 / sqrt(4 * 5 / 36) gives p = 0.0073, and six wins give 2 / 64; Holm triples both.
    assert tables(made)["ranks"].rows[0] == ["better", "1.00", "0.022", "0.094"]
    assert "Wilcoxon's test to reach 0.05" in " ".join(tables(made)["ranks"].notes)
    assert conclude(Study(made)).headline == "better has the best mean rank on unseen rows of 6 data sets"


def test_csv_files_hold_numbers(results, tmp_path):
    made = results(("a", "b", "c"), SIX, tables=list(TABLES), rows=5000)
    write_outputs(Results(made.manifest, made.records[:-1]), tmp_path, page=False)
    words = "Data set|Method|Fitness|Attributes|Notes|Verdict|.* verdict|.* status"
    saved = {path.stem: pd.read_csv(path) for path in tmp_path.glob("tables/*.csv")}
    for name, frame in saved.items():
        assert [key for key in frame.select_dtypes(exclude="number") if not re.fullmatch(words, key)] == [], (
            name
        )
    a, b = (np.array([r.scores["svm"]["accuracy"] for r in made.records[i : i + 5]]) for i in (0, 5))
    p = 2 * stats.t.sf(abs((b - a).mean()) / np.sqrt((1 / 5 + 1 / 4) * (b - a).var(ddof=1)), 4)
    assert saved["comparison"].loc[0, ["b", "b SD", "b p"]].tolist() == pytest.approx(
        [b.mean(), b.std(ddof=1), p]
    )
    assert saved["differences"].p[0] == pytest.approx(p)
    assert saved["comparison"]["c status"][5] == "partial"


def test_the_fields_marks_are_an_option(results):
    def score(dataset, algorithm, protocol, fold):
        return {"base": 0.5, "up": 0.9, "noisy": 0.5 + (fold - 2) / 10, "same": 0.5, "down": 0.1}[algorithm]

    made = results(("base", "up", "noisy", "same", "down"), SIX, score=score, marks="significance")
    table = tables(made)["comparison"]
    assert [cell[-1] for cell in table.rows[0][2:]] == list("+≈≈−")
    assert table.rows[-1] == ["Total +/≈/−", "", "6/0/0", "0/6/0", "0/6/0", "0/0/6"]
    assert latex.as_latex(table).isascii()


def test_each_classifier_gets_its_own_comparison(results):
    made = results(("a", "b"), SIX, learners=("svm", "knn"), tables=["comparison", "ranks", "sizes"])
    for record in made.records:
        record.scores = {"svm": {"accuracy": 0.9}, "knn": {"accuracy": 0.1}}
        record.scores["knn"]["accuracy"] += 0.5 * (record.algorithm == "b")
    found = tables(made)
    assert list(found) == ["comparison_svm", "comparison_knn", "ranks_svm", "ranks_knn", "sizes"]
    assert [row[:2] for row in found["ranks_svm"].rows] == [["a", "1.50"], ["b", "1.50"]]
    assert [row[:2] for row in found["ranks_knn"].rows] == [["b", "1.00"], ["a", "2.00"]]
    assert found["comparison_knn"].rows[0][1:] == ["0.100 ± 0.000  ", "0.600 ± 0.000 +"]


def test_a_sweep_is_one_table_of_data_sets_by_values(results):
    made = results(
        ("bpso wf=1", "bpso wf=2"),
        ("x", "y"),
        size=lambda _, name: int(name[-1]),
        score=lambda *at: at[-1] / 10,
    )
    for entry in made.manifest.entries:
        entry.swept = {"wf": int(entry.algorithm[-1])}
    rows = [["Accuracy", "0.200 ± 0.158", "0.200 ± 0.158"], ["Features", "1.0 ± 0.0", "2.0 ± 0.0"]]
    table = tables(made)["sweep"]
    assert [column.label for column in table.columns] == ["Data set", "Measure", "wf=1", "wf=2"]
    assert table.rows == [[dataset, *row] for dataset in "xy" for row in rows]


def test_a_users_published_figures_get_a_table(results):
    paper = {"tolerances": {"accuracy": 0.05}, "cells": {"bpso": {"sonar": {"accuracy": 0.6}}}}
    table = tables(results(score=lambda *_: 0.8, published="mine.toml", paper=paper))["published"]
    assert table.rows == [["bpso", "sonar", "accuracy", "0.6000", "0.8000", "differs (ahead)"]]


def test_latex_labels_differ_between_studies(results):
    table = tables(results())["summary"]
    labels = {
        re.search(r"label{(.*)}", latex.as_latex(table, name))[1] for name in ("one", "a}%", "研究", "实验")
    }
    assert len(labels) == 4 and "tab:one:summary" in labels
    assert all(re.fullmatch(r"[\w:-]+", label, re.ASCII) for label in labels)


def test_a_score_at_chance_is_called_so(results):
    sentences = conclude(Study(results(score=lambda *_: 0.5))).sentences
    assert "not clearly better than guessing" in " ".join(sentences)


def test_too_few_sets_or_folds_are_said_so(results):
    found = tables(results(("a", "b", "c"), ("x", "y"), folds=1))
    assert "Too few folds" in " ".join(found["comparison"].notes)
    assert "Too few data sets for Friedman" in " ".join(found["ranks"].notes)
    assert "Too few data sets for Wilcoxon" in " ".join(found["ranks"].notes)
    assert [column.label for column in found["ranks"].columns] == ["Method", "Mean rank"]


def test_evaluations_to_the_worst_final_error(results):
    made = results(("slow", "fast"), tables=["evaluations_to_target"])
    for record in made.records[5:]:
        steps = record.history.steps
        steps[1:] = [
            steps[1]._replace(evaluations=4, score=0.96),
            steps[1]._replace(evaluations=25, score=0.99),
        ]
    assert tables(made)["evaluations_to_target"].rows == [
        ["sonar", "slow", "0.050", "12", "12", "", "0.050"],
        ["sonar", "fast", "0.050", "4", "4", "5/0/0", "0.010"],
    ]


def test_partial_results_are_marked_and_never_best_or_tested(results):
    made = results(("a", "b", "c", "d"), score=lambda _, algorithm, *__: 0.9 if algorithm == "b" else 0.5)
    made.manifest.failures = dict.fromkeys(made.manifest.entries[2].jobs, "boom")
    table = tables(Results(made.manifest, made.records[:8]))["comparison"]
    assert table.rows[0][1:] == ["0.500 ± 0.000", "†0.900 ± 0.000", "failed", "pending"]
    assert [isinstance(cell, Best) for cell in table.rows[0][1:]] == [True, False, False, False]
    assert "Partial results: 8 of 20 jobs finished, 5 failed." in " ".join(table.notes)


def test_the_default_labels_search_and_unseen_scores_apart(results):
    table = tables(results(("bpso",), score=lambda *_: 0.7))["summary"]
    row = dict(zip((column.label for column in table.columns), table.rows[0], strict=True))
    assert (row["Accuracy on unseen rows"], row["Search score"]) == ("0.700 ± 0.000", "0.950")


@settings(max_examples=25)
@given(
    algorithms=st.lists(st.sampled_from(["all_features", "pso_svm", "nrs_aco"]), min_size=1, unique=True),
    datasets=st.lists(st.sampled_from(SIX), min_size=1, unique=True),
    protocols=st.lists(st.sampled_from(["paper", "nested", "all_rows"]), min_size=1, unique=True),
    learners=st.sampled_from([("svm",), ("c45", "bayes")]),
    published=st.sampled_from([None, "ren2007", "zhang2011"]),
    folds=st.integers(1, 3),
    runs=st.integers(1, 2),
    finished=st.sampled_from([0, 0.3, 0.9, 1]),
    undefined=st.sampled_from([0, 0.5, 1]),
    swept=st.booleans(),
)
@pytest.mark.filterwarnings("error")
def test_every_layout_copes_with_any_run(results, finished, undefined, swept, **shape):
    rng = np.random.default_rng(0)
    made = results(
        **shape, tables=list(TABLES), score=lambda *_: None if rng.random() < undefined else rng.random()
    )
    for entry in made.manifest.entries:
        entry.swept = {"n": 2} if swept and entry.algorithm == "nrs_aco" else {}
    study = Study(Results(made.manifest, [record for record in made.records if rng.random() < finished]))
    items = lay_out(study)
    assert len({(type(item), item.name) for item in items}) == len(items)
    for table in (item for item in items if isinstance(item, Table)):
        assert {len(row) for row in table.rows} == {len(table.columns)}
        for write in (formats.as_terminal, formats.as_markdown, latex.as_latex, formats.as_csv):
            text = write(table)
            assert not re.search(r"\bnan\b", text)
            assert "nested" in shape["protocols"] or "Selection saw the test rows" in text
    assert not re.search(r"\bnan\b", html(study, items, lambda _: b"", [made.manifest]))


def test_a_dependency_curve_keeps_its_warnings_to_itself(results):
    made = results(("nrs_aco", "radius=0.5"), tables=["dependency_curve"])
    made.manifest.entries[1].kind, made.manifest.entries[1].swept = "reduct", {"radius": 0.5}
    made.records[0].notes, made.records[-1].notes = ["Sampled."], ["Too wide."]
    assert job_notes(Study(made)) == ["nrs_aco on sonar: Sampled."]
    made.manifest.tables = []
    assert job_notes(Study(made))[1] == "radius=0.5 on sonar: Too wide."


def test_a_comparison_says_which_settings_the_methods_share(results):
    made = results(("a", "b"), settings={"max_evaluations": 5000}, tables=["comparison", "costs"])
    made.manifest.entries[1].remark = "orders the features with a kernel model."
    for table in tables(made).values():
        notes = " ".join(table.notes)
        assert "Every method is scored with SVM. Each search may propose 5,000" in notes
        assert "b orders the features with a kernel model" in notes
    made.manifest.entries[0].settings = {"learner": {"name": "svm", "params": {"C": 9}}, "tune": True}
    notes = " ".join(tables(made)["comparison"].notes)
    assert "differ in: learner, tuning." in notes
    assert "may propose" not in notes


def test_costs_are_means_over_all_data_sets_or_nothing(results):
    made = results(
        ("a", "b"),
        ("x", "y"),
        score=lambda dataset, *_: {"x": 0.6, "y": 0.8}[dataset],
        size=lambda dataset, _: {"x": 1, "y": 5}[dataset],
        tables=["costs"],
    )
    rows = tables(Results(made.manifest, made.records[:-1]))["costs"].rows
    assert rows == [["a", "0.700", "50", "30", "25", "0.50"], ["b", *["NA"] * 5]]


@pytest.mark.parametrize(("unit", "shown"), [(1e-5, "-0.0000120 "), (1, "-1.20 "), (1e3, "-1,200 ")])
def test_errors_keep_their_digits_in_any_unit(results, unit, shown):
    made, metric = results(("a", "b"), tables=["comparison"]), "neg_mean_absolute_error"
    for entry in made.manifest.entries:
        entry.metric = metric
    for record in made.records:
        record.scores = {"svm": {metric: unit * {"a": -1.2, "b": -1.5}[record.algorithm]}}
    cells = tables(made)["comparison"].rows[0][1:]
    assert cells[0].startswith(shown)
    assert [isinstance(cell, Best) for cell in cells] == [True, False]
