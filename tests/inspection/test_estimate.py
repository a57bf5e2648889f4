"""The pooled score, guessing, and what is said of them."""

import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from fsopt.data.dataset import Dataset
from fsopt.experiment.inspection.tally import pooled_score, tally
from fsopt.report.inspection.estimate import interval
from fsopt.report.verdict import SampleSizes
from fsopt.scoring.formulas import GroundTruth
from fsopt.scoring.metrics import get_metric


def said(selection):
    return " ".join(repr(selection).split())


@pytest.mark.parametrize(
    ("name", "n_classes", "oracle"),
    [
        ("r2", 0, metrics.r2_score),
        ("rmse", 0, lambda *pair, **weights: -metrics.root_mean_squared_error(*pair, **weights)),
        ("f1", 2, metrics.f1_score),
        ("mcc", 4, metrics.matthews_corrcoef),
        ("average_precision", 2, metrics.average_precision_score),
    ],
)
def test_tallies_give_the_score_of_the_pooled_rows(name, n_classes, oracle):
    rng = np.random.default_rng(0)
    y, outputs = rng.integers(n_classes, size=(2, 60)) if n_classes else 1e6 + rng.lognormal(size=(2, 60))
    outputs = rng.normal(y).round(1) if name == "average_precision" else outputs
    data = Dataset(
        "t",
        np.empty((60, 0)),
        y,
        (),
        classes=np.arange(n_classes) if n_classes else None,
        weights=rng.random(60),
    )
    folds = np.split(np.arange(60), [1, 4, 30])
    tallies = [tally(GroundTruth.of(data, rows), outputs[rows], y.mean()) for rows in folds]
    expected = oracle(y, outputs, sample_weight=data.weights)
    assert pooled_score(get_metric(name), tallies, n_classes, 1) == pytest.approx(expected)


def test_f1_is_pooled_and_guessing_flags_every_row(select, normal):
    table, rng = normal(100, 2)
    y = (table["x0"] + rng.normal(size=100) > 1.2).astype(int)
    keys = {"algorithm": "all_features", "metric": "f1", "folds": 10}
    estimate = select(table.assign(y=y), learner=LogisticRegression(), **keys).estimate
    labels = cross_val_predict(
        LogisticRegression(), table, y, cv=StratifiedKFold(10, shuffle=True, random_state=0)
    )
    assert estimate.score == pytest.approx(metrics.f1_score(y, labels))
    assert estimate.guessing == pytest.approx(metrics.f1_score(y, np.ones(100)))


def test_seasons_are_not_judged_against_each_blocks_own_mean(select, normal):
    table, rng = normal(730, 1)
    season = np.sin(np.arange(730) * 2 * np.pi / 365)
    table = table.assign(day=range(730), wind=season + table["x0"] / 4, y=9 * season + rng.normal(size=730))
    estimate = select(table.drop(columns="x0"), time="day", folds=10).estimate
    assert np.mean(estimate.folds) < 0.3 and estimate.low < 0.85 < estimate.high <= 1 and estimate.score > 0.8


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("walks", [False, True])
def test_in_time_order_noise_does_not_beat_guessing(select, normal, seed, walks):
    table = normal(150, 4, seed)[0].rename(columns={"x3": "y"})
    selection = select(
        (table.cumsum() if walks else table).assign(day=range(150)), time="day", algorithm="anova"
    )
    assert selection.estimate.against_guessing != "better" and said(selection).startswith("Nothing here")


def test_one_fold_that_holds_most_of_the_variance_does_not_blow_up_the_interval():
    pseudo_values = np.array([0.7] * 9 + [2.8])
    low, high = interval("r2", pseudo_values, SampleSizes(200, 20))
    assert -0.6 < low < 0.91 < high < 1 and 0.91 - low > high - 0.91


@pytest.mark.parametrize("signal", [0, 2])
def test_the_model_is_described_only_if_it_may_beat_guessing(select, normal, signal):
    table, rng = normal(100, 3)
    y = signal * table["x0"] + rng.normal(size=100) > 1
    text = said(select(table.assign(y=y), algorithm="all_features", learner="blend", folds=3))
    assert ("The blend uses" in text) == ("threshold" in text) == bool(signal)


def test_a_good_ranking_is_not_called_nothing(select, normal):
    table, rng = normal(600, 2)
    y = table["x0"] + rng.normal(size=600) > 2.3
    selection = select(table.assign(y=y), learner="logistic", metric="accuracy")
    assert selection.estimate.against_guessing != "better" and "ranks rows better than guessing" in said(
        selection
    )


@pytest.mark.parametrize("classes", [False, True])
def test_a_near_perfect_score_is_reported_first_as_leakage(select, normal, classes):
    table, rng = normal(300, 5)
    table["x1"], table["x3"] = rng.integers(2, size=(2, 300)) + rng.random((2, 300)) / 10
    y = table["x1"] + table["x3"]
    text = said(select(table.assign(y=y.round().astype(str) if classes else y), learner="knn"))
    assert text.startswith("This looks like leakage: 'x") and {"'x1'", "'x3'"} == set(
        text.replace(",", "").split()[4:6]
    )


def test_the_users_threshold_is_scored(select, normal):
    table, rng = normal(300, 2)
    y = (table["x0"] + rng.normal(size=300) > 0).astype(int)
    selection = select(
        table.assign(y=y), algorithm="all_features", learner=LogisticRegression(), threshold=0.8
    )
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    proba = cross_val_predict(LogisticRegression(), table, y, cv=folds, method="predict_proba")[:, 1]
    assert selection.estimate.score == pytest.approx(np.mean((proba > 0.8) == y))
    proba = selection.predict_proba(table)[:, 1]
    assert (selection.predict(table) == (proba > 0.8)).all()
    assert (selection.predict(table, threshold=0.1) == (proba > 0.1)).all()


@pytest.mark.parametrize("signal", [0, 2])
def test_discoveries_are_reported_as_such(select, normal, signal, tmp_path):
    table, rng = normal(120, 12)
    table["y"] = signal * (table["x0"] + table["x1"]) + rng.normal(size=120)
    selection = select(table, out=tmp_path / "s", algorithm="stability_selection", folds=2)
    assert (
        set(selection.discoveries) == ({"x0", "x1"} if signal else set())
        and len(selection.record.q_values) == 12
    )
    assert said(selection).startswith("2 of the 12 columns are" if signal else "None of the 12 columns is")
    assert "false discovery rate of 10%" in said(selection) and "  may be" not in repr(selection)
    assert (tmp_path / "s/figures/details/discoveries.pdf").exists()
