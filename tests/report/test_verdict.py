import re
from html import unescape

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fsopt
from fsopt.report.verdict import SampleSizes, against_guessing, compare


def compare_gains(gains, fold_rows, measure="accuracy", class_rows=(), level=0.8):
    reference = np.full((len(gains), 1), level)
    design = SampleSizes(len(gains) * fold_rows, fold_rows, class_rows)
    return compare(measure, reference + np.c_[gains], reference, design)


@pytest.mark.parametrize("folds", [2, 3, 5, 10])
@pytest.mark.parametrize("fold_rows", [10, 50, 5000])
@pytest.mark.parametrize("sign", [1, -1])
def test_one_test_row_in_each_fold_is_no_difference(folds, fold_rows, sign):
    found = compare_gains([sign / fold_rows] * folds, fold_rows)
    assert found.verdict in ("as good", "cannot tell")
    assert found.low < 0 < found.high


def test_a_row_of_a_rare_class_is_still_one_row():
    # Ten rare rows in each fold, so one of them is worth 0.05 of balanced accuracy.
    assert compare_gains([-0.05] * 5, 1000, "balanced_accuracy", [4950, 50]).verdict == "cannot tell"
    assert compare_gains([-0.05] * 5, 1000, "balanced_accuracy", [2500, 2500]).verdict == "worse"


def test_a_loss_in_each_of_three_folds_is_never_passed_off_as_noise():
    assert compare_gains([-0.1, -0.1, -0.1], 100).verdict == "worse"
    assert compare_gains([-0.09, -0.1, -0.12], 100).verdict == "worse"
    assert compare_gains([-0.05, -0.1, -0.15], 100).sentence("all features") == (
        "Against all features: cannot tell (accuracy -0.100; 95% interval -0.296 to +0.096)."
    )


def test_equal_scores_are_as_good_only_on_enough_rows():
    assert compare_gains([0] * 5, 100).verdict == "as good"
    assert compare_gains([0] * 5, 6).verdict == "cannot tell"
    assert compare_gains([0], 10_000).verdict == "cannot tell"


@pytest.mark.parametrize("unit", [1e-10, 1, 1e6])
def test_an_error_is_judged_and_shown_in_its_own_units(unit):
    def error(*gains):
        return compare_gains(unit * np.array(gains), 50, "neg_mean_absolute_error", level=-unit)

    assert error(0.01, -0.01, 0).verdict == "as good"
    assert error(0.1, -0.1, 0).verdict == "cannot tell"
    worse = error(-0.2, -0.21, -0.19)
    assert (worse.verdict, worse.value / unit) == ("worse", pytest.approx(0.2))
    assert "(MAE +" in worse.sentence("all features")


@given(st.lists(st.integers(-6, 6), min_size=2, max_size=10))
def test_swapping_the_methods_mirrors_the_interval(rows):
    one, other = (compare_gains(sign * np.array(rows) / 30, 30) for sign in (1, -1))
    assert (one.low, one.high) == pytest.approx((-other.high, -other.low))
    assert (one.verdict == "better") == (other.verdict == "worse")


def test_runs_on_one_split_are_ranked_whether_they_vary_or_not():
    rng, design = np.random.default_rng(0), SampleSizes(200, 60)
    scores = rng.normal(0.8, 0.02, (2, 1, 30))
    assert compare("accuracy", scores[0] + 0.03, scores[1], design).verdict == "better"
    assert compare("n_features", 100 * scores[0] + 3, 100 * scores[1], design).verdict == "worse"
    copies = np.full((1, 30), 0.8)
    for rows in (np.full(30, 2), np.r_[np.ones(29), 0], np.ones(30)):
        loss = compare("accuracy", copies - rows / 60, copies, design)
        assert loss.verdict == "worse" and loss.low < loss.value < loss.high < 0
    assert compare("accuracy", copies, copies, design).verdict == "as good"
    assert compare("accuracy", copies[:, :3] + 0.1, copies[:, :3], design).verdict == "cannot tell"


def test_more_runs_do_not_replace_more_splits():
    luck = np.c_[[0.05, -0.02, 0.04, 0.03, -0.01]]
    scores = np.random.default_rng(0).normal(0.8, 0.001, (5, 200))
    assert compare("accuracy", scores + luck, scores, SampleSizes(1000, 300)).verdict != "better"


def test_runs_on_one_lucky_split_do_not_beat_guessing():
    scores = np.random.default_rng(0).normal(0.56, 0.02, (1, 30))
    assert "cannot tell" in against_guessing("accuracy", scores, 0.5, SampleSizes(200, 60))[0]
    assert "this split alone" in compare("accuracy", scores, scores - 0.1, SampleSizes(200, 60)).sentence(
        "BPSO"
    )


def test_guessing_is_judged_by_the_same_interval():
    design, scores = SampleSizes(500, 100), np.c_[[0.52, 0.58, 0.5, 0.56, 0.54]]
    assert "not clearly better than guessing" in against_guessing("accuracy", scores, 0.5, design)[0]
    assert against_guessing("accuracy", scores + 0.2, 0.5, design) == [
        "Against guessing: better (accuracy +0.240; 95% interval +0.181 to +0.299)."
    ]


@pytest.mark.parametrize("metric", ["balanced_accuracy", "rmse"])
def test_the_terminal_and_the_page_say_the_same_and_hold_no_row(tmp_path, metric):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(150, 4)), columns=list("abcd")).round(6)
    signal = table.a + table.b + table.c
    table["y"] = signal if metric == "rmse" else signal > 1.5
    settings = {"algorithm": "anova", "size": 2, "learner": {"class": "sklearn.tree.ExtraTree"}, "folds": 3}
    settings["learner"]["class"] += "Regressor" if metric == "rmse" else "Classifier"
    printed = " ".join(repr(fsopt.select(table, "y", tmp_path, metric=metric, jobs=1, **settings)).split())
    page = unescape((tmp_path / "report.html").read_text(encoding="utf-8"))
    (headline,) = re.findall("<h1>(.*?)</h1>", page)
    rows = re.findall(r"<tr>(<td[^>]*>(?:All 4 columns|Guessing)</td>.*?)</tr>", page)
    verdicts = [" ".join(re.sub("<.*?>", " ", row).split()) for row in rows]
    assert len(verdicts) == 2 and all(text in printed for text in [headline, *verdicts])
    stored = " ".join(path.read_text(encoding="utf-8") for path in tmp_path.rglob("*.json"))
    assert '"density"' in stored
    cells = {f"{value:.6f}" for value in table[list("abcd")].to_numpy().ravel()}
    assert not cells & set(re.findall(r"-?\d+\.\d+", stored))


def test_noise_that_drifts_in_time_is_judged_against_the_recent_values():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)).cumsum(axis=0), columns=list("aby"))
    table["day"] = range(200)
    selection = fsopt.select(table, "y", algorithm="anova", learner="linear", time="day", folds=3, jobs=1)
    assert repr(selection).startswith("Nothing here beats guessing y from its recent values.")


def cross_validated(rng, rows, folds, signal, subsets):
    """Each subset's (folds, 1) accuracies, by the nearest class mean on a new table."""
    y, fold = np.arange(rows) % 2, np.arange(rows) // 2 % folds
    X = rng.normal(size=(rows, len(signal))) + np.outer(y, signal)
    scores = np.empty((len(subsets), folds, 1))
    for k in range(folds):
        low, high = (X[(fold != k) & (y == label)].mean(axis=0) for label in (0, 1))
        votes = (X[fold == k] - (low + high) / 2) * (high - low)
        scores[:, k, 0] = [np.mean((votes[:, kept].sum(axis=1) > 0) == y[fold == k]) for kept in subsets]
    return scores


@pytest.mark.parametrize(("rows", "folds"), [(60, 3), (150, 5), (600, 3), (2000, 10)])
def test_false_positive_rate_and_coverage_on_simulated_tables(rows, folds):
    rng, design = np.random.default_rng(0), SampleSizes(rows, rows / folds)
    tables = [cross_validated(rng, rows, folds, [1] * 4, [[0, 1], [2, 3], [0]]) for _ in range(200)]
    alike = [compare("accuracy", first, second, design).verdict for first, second, _ in tables]
    assert np.isin(alike, ["better", "worse"]).mean() <= 0.05
    fewer = [compare("accuracy", one, two, design) for two, _, one in tables]
    truth = np.mean([gap.value for gap in fewer])
    assert truth < -0.05
    assert np.mean([gap.low <= truth <= gap.high for gap in fewer]) >= 0.95
    assert np.mean([gap.verdict == "as good" for gap in fewer]) <= 0.025
    assert rows < 2000 or np.mean([gap.verdict == "worse" for gap in fewer]) > 0.9
