import json
import re
import xml.etree.ElementTree as ET
from base64 import b64decode
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.inspection import permutation_importance
from sklearn.metrics import average_precision_score, roc_auc_score

from fsopt.data.dataset import Dataset, Feature
from fsopt.experiment import store
from fsopt.experiment.inspection.association import univariate_p_values
from fsopt.experiment.inspection.prediction_curves import binary_curves, weighted_sample
from fsopt.experiment.inspection.record import FALSE_POSITIVE_RATES
from fsopt.report.outputs import write_outputs

AWKWARD = "</text><script>$a&b$"


@pytest.fixture(scope="module")
def regression(select, normal, tmp_path_factory):
    """A table, and its saved selection. `x3` is noise that is forced in."""
    table, rng = normal(600, 8)
    kind = rng.choice(["plain", AWKWARD, "rare"], 600, p=[0.5, 0.497, 0.003])
    table = table.assign(**{AWKWARD: kind}, twin=table["x0"] + rng.normal(size=600) / 30)
    table["y"] = 2 * table["x0"] - table["x1"] + 2 * (kind == AWKWARD) + rng.normal(size=600)
    return table, select(table, out=tmp_path_factory.mktemp("priced") / "s", keep=["x3"], max_features=4)


def figures(folder):
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    found = re.findall('<figure.*?<h3>(.*?)</h3>.*?base64,(.*?)"', page)
    return {title: ET.fromstring(b64decode(svg)) for title, svg in found}


def test_importance_is_what_scikit_learn_gives_and_a_forced_column_is_marked(regression):
    table, selection = regression
    (strong,) = {"x0", "twin"} & set(selection.features)
    assert selection.stand_ins == {
        name: list({"x0", "twin"} - {strong}) * (name == strong) for name in selection.features
    }
    X = table[selection.features]
    expected = permutation_importance(selection.model, X, table["y"], random_state=0).importances_mean
    for name, value in zip(X, expected, strict=True):
        found = selection.importance[name]
        assert found["low"] < value < found["high"] and found["noise"] == (name == "x3")
        assert found["value"] == pytest.approx(value, rel=0.1, abs=0.005)
    marked = [line.split()[0] for line in repr(selection).splitlines() if "may be noise" in line]
    assert marked == ["x3"]


def test_partial_dependence_follows_the_model(regression):
    effects = store.load(regression[1].folder).manifest.final.final_inspection.partial_dependence
    table, selection = regression
    X = table[selection.features]
    expected = [selection.model.predict(X.assign(x1=value)).mean() for value in effects["x1"].values]
    assert effects["x1"].predictions == pytest.approx(expected, abs=0.03)
    by_kind = dict(zip(effects[AWKWARD].values, effects[AWKWARD].predictions, strict=True))
    assert by_kind.keys() == {"plain", AWKWARD}  # too few rows are `rare` to be shown
    assert by_kind[AWKWARD] - by_kind["plain"] == pytest.approx(2, abs=0.3)


def test_the_page_of_a_regression_is_rebuilt_from_the_records(regression, tmp_path):
    folder = regression[1].folder
    titles = list(drawn := figures(folder))
    assert titles[:3] == ["Predicted against actual", "Permutation importance", "Score against size"]
    assert len(titles) == 7 and {path.stem for path in folder.rglob("*.pdf")} == {
        "importance",
        "score_by_size",
    }
    assert not any(node.tag.endswith("script") for svg in drawn.values() for node in svg.iter())
    results = store.load(folder)
    write_outputs(results, tmp_path)
    assert (tmp_path / "report.html").read_bytes() == (folder / "report.html").read_bytes()
    counts = [
        cell[2]
        for record in results.records
        if record.inspection
        for cell in record.inspection.histogram.counts
    ]
    assert sum(counts) == 600


def test_no_record_holds_a_value_of_the_table(regression):
    table, selection = regression
    stored = []
    for path in selection.folder.rglob("*.json"):
        json.loads(path.read_bytes(), parse_float=lambda text: stored.append(float(text)))
    cells = table.select_dtypes("number").to_numpy().ravel()
    assert len(stored) > 500 and not np.isin(np.round(stored, 8), cells.round(8)).any()
    effects = store.load(selection.folder).manifest.final.final_inspection.partial_dependence
    assert (
        np.sort(table["x1"])[5]
        < min(effects["x1"].values)
        < max(effects["x1"].values)
        < np.sort(table["x1"])[-5]
    )


@pytest.mark.parametrize("learner", ["logistic", "linear"])
def test_two_classes_get_their_curves_and_calibrated_probabilities(select, normal, tmp_path, learner):
    table, rng = normal(1500, 3)
    table["y"] = np.where(rng.random(1500) < expit(2 * table["x0"] - 3.5), "left", "stayed")
    selection = select(table, out=tmp_path / "s", learner=learner, folds=3)
    assert selection.estimate.others["roc_auc"][0] > 0.8
    assert [re.sub(r".*\(|\)", "", title) for title in figures(tmp_path / "s")][:3] == [
        "ROC",
        "precision-recall",
        "calibration",
    ]
    curves = [record.inspection.curves for record in store.load(tmp_path / "s").records if record.inspection]
    rows, positives, probabilities = np.sum([fold.calibration for fold in curves], axis=(0, 1))
    assert (rows, positives) == (1500, (table["y"] == "left").sum())
    assert probabilities / rows == pytest.approx(
        positives / rows, abs=0.015
    )  # though the classes were weighted


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("limit", [6000, 1500])
def test_the_curves_hold_the_areas_of_scikit_learn(positive, limit):
    rng = np.random.default_rng(0)
    y = np.where(rng.random(6000) < 0.1, positive, 1 - positive)
    ranks = (1.5 * y + rng.normal(size=6000)).round(1)
    data = Dataset("t", ranks[:, None], y, (Feature("rank"),), classes=np.arange(2), positive=positive)
    sample = weighted_sample(data, limit, rng)
    found = binary_curves(sample, sample.X[:, 0], None)
    sign, slack = 2 * positive - 1, 0.015 if limit == 6000 else 0.06
    assert np.trapezoid(found.true_positive_rates, FALSE_POSITIVE_RATES) == pytest.approx(
        roc_auc_score(y, ranks), abs=slack / 5
    )
    expected = average_precision_score(y == positive, sign * ranks)
    assert np.mean(found.precision) == pytest.approx(expected, abs=slack)


def test_noise_that_a_group_shares_is_not_taken_for_importance(select):
    rng = np.random.default_rng(0)
    people = pd.DataFrame(rng.normal(size=(40, 21))).add_prefix("x").rename(columns={"x20": "y"})
    table = people.loc[people.index.repeat(15)] + rng.normal(size=(600, 21)) / 20
    selection = select(
        table.assign(person=table.index).reset_index(drop=True), group="person", min_features=3
    )
    assert all(found["noise"] for found in selection.importance.values())


def test_collinear_columns_are_changed_together(select, normal, tmp_path):
    table, rng = normal(400, 5)
    sensors = table[["x1", "x2", "x3"]].add(10 * table["x0"], axis=0).assign(other=table["x4"])
    sensors["y"] = 2 * table["x0"] + table["x4"] + rng.normal(size=400)
    selection = select(sensors, out=tmp_path / "s", min_features=4)
    shuffled = sensors.assign(**sensors[["x1", "x2", "x3"]].iloc[::-1].reset_index(drop=True))
    fall = np.subtract(*(selection.model.score(X[selection.features], X["y"]) for X in (sensors, shuffled)))
    for name in ("x1", "x2", "x3"):
        found = selection.importance[name]
        assert found["group"] == ["x1", "x2", "x3"] and found["value"] == pytest.approx(fall, rel=0.15)
    assert not selection.importance["other"]["group"] and repr(selection).count("group 1") == 3
    assert repr(selection).count(f"{found['value']:.3f}") == 1
    effects = store.load(tmp_path / "s").manifest.final.final_inspection.partial_dependence
    (effect,) = (effect for name, effect in effects.items() if name != "other")
    assert np.polyfit(effect.values, effect.predictions, 1)[0] == pytest.approx(0.2, abs=0.02)


def test_a_column_that_is_significant_alone_is_no_noise(select, normal):
    table, rng = normal(200, 4)
    table = table.assign(echo=table["x0"] + rng.normal(size=200), y=table["x0"] + rng.normal(size=200))
    selection = select(table, keep=["x0", "echo", "x1"], max_features=3)
    marks = {name: found.mark for name, found in selection.record.importance.items()}
    assert marks == {"x0": "", "echo": "may be redundant", "x1": "may be noise"}


def test_the_univariate_test_is_spearmans_and_allows_for_time():
    rng = np.random.default_rng(0)
    data = Dataset(
        "t", rng.normal(size=(150, 200)).cumsum(axis=0), rng.normal(size=150).cumsum(), (Feature("x"),) * 200
    )
    expected = [stats.spearmanr(column, data.y).pvalue for column in data.X.T]
    assert univariate_p_values(data) == pytest.approx(expected)
    assert np.mean(np.less(univariate_p_values(replace(data, times=np.arange(150))), 0.01)) <= 0.03


def test_more_classes_get_a_confusion_matrix(select, normal, tmp_path):
    table, _ = normal(150, 2)
    select(
        table.assign(y=pd.cut(table["x0"], [-9, -0.5, 0.5, 9], labels=list("abc"))),
        out=tmp_path / "s",
        learner="tree",
        folds=2,
    )
    texts = [node.text for node in figures(tmp_path / "s")["Confusion matrix"].findall(".//{*}text")]
    assert texts.count("b") == 2 and sum(text.isdigit() and int(text) > 90 for text in texts) == 3


def test_the_luckiest_of_many_noise_columns_is_seldom_called_clear(select, normal):
    fooled = 0
    for seed in range(12):
        table, rng = normal(150, 200, seed)
        selection = select(table.assign(y=rng.normal(size=150)), algorithm="anova", max_features=4, folds=3)
        fooled += not all(found["noise"] for found in selection.importance.values())
    assert fooled <= 2  # at the stated 5%, more happens once in 50 times
