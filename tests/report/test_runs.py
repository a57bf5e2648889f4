"""Several runs on a split, their fronts, and several metrics."""

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from fsopt.report.outputs import lay_out
from fsopt.report.page.conclusion import conclude
from fsopt.report.study import Study
from fsopt.report.table import Table
from fsopt.report.tables.formats import as_terminal
from fsopt.report.tables.frames import folds_frame


def laid_out(made):
    return {item.name: item for item in lay_out(Study(made))}


def objectives(record, field):
    return np.array([(point.size / 6, 1 - getattr(point, field)) for point in record.front])


@pytest.mark.parametrize(("prefix", "field"), [("", "score"), ("training_", "search_score")])
def test_hypervolume_and_igd_equal_pymoos(results, prefix, field):
    pytest.importorskip("pymoo")
    from pymoo.indicators.hv import HV
    from pymoo.indicators.igd import IGD
    from pymoo.util.nds.non_dominated_sorting import find_non_dominated

    def first(points):
        points = np.unique(points, axis=0)
        return points[find_non_dominated(points)]

    made = results(("a", "b"), folds=2, runs=6)
    for card in Study(made).cards:
        volumes = [HV(np.ones(2))(objectives(record, field)) for record in card.records]
        assert card.values(f"{prefix}hypervolume") == pytest.approx(volumes)
        for record, ours in zip(card.records, card.values(f"{prefix}igd"), strict=True):
            joint = np.vstack(
                [objectives(other, field) for other in made.records if other.fold == record.fold]
            )
            assert ours == pytest.approx(IGD(first(joint))(first(objectives(record, field))))


def test_runs_on_one_split_get_the_rank_sum_test_and_are_called_runs(results):
    rng, sets = np.random.default_rng(0), [f"set {i}" for i in range(12)]

    def score(dataset, algorithm, *_):
        return rng.binomial(20, 0.8 + (algorithm == "b") * (sets.index(dataset) - 6) / 60) / 20

    made = results(("a", "b"), sets, folds=1, runs=30, score=score, tables=["comparison", "summary", "igd"])
    tables, marks = laid_out(made), []
    for _, own in folds_frame(Study(made)).set_index("dataset").loc[sets].groupby("dataset", sort=False):
        a, b = (own.accuracy[own.algorithm == name] for name in "ab")
        assert own.run.tolist() == [*range(30)] * 2
        marks.append("" if mannwhitneyu(a, b).pvalue >= 0.05 else "+" if b.mean() > a.mean() else "-")
    assert [row[2][-1].strip("=?") for row in tables["comparison"].rows[:-1]] == marks
    assert set(marks) == {"", "+", "-"}
    assert "It holds for this split alone" in " ".join(tables["igd"].notes)
    assert not any("fold" in as_terminal(table) for table in tables.values())


def test_runs_on_several_splits_are_averaged_before_the_t_test(results):
    notes = " ".join(laid_out(results(folds=3, runs=4))["comparison"].notes)
    assert "t-test on each split's mean over its runs" in notes


def test_all_rows_is_marked_optimistic_everywhere(results):
    made = results(
        ("a", "b"), protocols=("all_rows",), folds=1, runs=5, tables=["comparison", "hypervolume", "fronts"]
    )
    items = laid_out(made)
    assert list(items) == ["comparison", "training_hypervolume", "front_training_1_sonar"]
    for item in items.values():
        text = as_terminal(item) if isinstance(item, Table) else item.caveat
        assert "Selection saw the test rows" in text and "unseen" not in text
    assert "overstate" in conclude(Study(made)).sentences[0]


def test_the_plotted_fronts_are_of_the_median_run(results, plot):
    made = results(("a",), folds=1, runs=5, tables=["fronts"])
    volumes = folds_frame(Study(made)).hypervolume
    median = made.records[volumes.tolist().index(volumes.median())]
    laid_out(made)["front_training_1_sonar"].draw(plot)
    (line,) = plot.lines
    assert line.get_xydata() == pytest.approx(objectives(median, "search_score") * [6, 1])


def test_several_metrics_stand_side_by_side(results):
    made = results(("a", "b"), tables=["sizes"], metrics=["f1", "accuracy"], score=lambda *_: 0.5)
    for record in made.records:
        record.scores["svm"]["f1"] = {"a": 0.1, "b": 0.9}[record.algorithm]
    table = laid_out(made)["metrics"]
    assert [column.label for column in table.columns[2:]] == ["F1", "Accuracy"]
    assert table.rows[1] == ["sonar", "b", "0.900 ± 0.000 +", "0.500 ± 0.000 ?"]


def test_a_kept_leak_leads_the_verdict_and_stands_under_the_tables(results):
    made = results(("bpso",), features=("closed_on", "age"), size=lambda *_: 1)
    made.manifest.datasets[0].leaks = ["closed_on"]
    warning = conclude(Study(made)).sentences[0]
    assert "'closed_on' is kept, and is a likely leak" in warning
    assert warning in laid_out(made)["summary"].notes
    for record in made.records:
        record.features = ["age"]
    assert "leak" not in " ".join(conclude(Study(made)).sentences)
