import json

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import RepeatedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fsopt import open_selection


@pytest.fixture(scope="module")
def graded(normal):
    """x0, x1 and x2 explain 64%, 16% and 4% of the variance."""
    table, rng = normal(400, 14)
    return table.assign(y=4 * table["x0"] + 2 * table["x1"] + table["x2"] + 2 * rng.normal(size=400))


def pooled_score(table, columns):
    folds, model = (
        RepeatedKFold(n_splits=5, n_repeats=1, random_state=0),
        make_pipeline(StandardScaler(), Ridge()),
    )
    return r2_score(table["y"], cross_val_predict(model, table[columns], table["y"], cv=folds))


def test_each_size_scores_as_in_scikit_learn_and_is_saved(select, graded, tmp_path):
    selection = select(graded, out=tmp_path / "s", max_features=3, seed=0)
    sizes = {point["size"]: point for point in selection.sizes}
    for columns in (["x0"], ["x0", "x1"], ["x0", "x1", "x2"], list(graded.columns[:-1])):
        point = sizes[len(columns)]
        assert point["features"] == columns
        assert point["score"] == pytest.approx(pooled_score(graded, columns), abs=1e-6)
        assert point["low"] < point["score"] < point["high"]
    assert sizes[3]["score"] == pytest.approx(selection.estimate.score)
    assert sizes[14]["score"] == pytest.approx(selection.estimate.all_features)
    assert list(sizes) == [*range(1, 9), 10, 12, 14]  # past the limit too, to show what it forgoes

    saved = json.loads((tmp_path / "s" / "selection.json").read_bytes())["sizes"]
    assert [point["score"] for point in saved] == [point["score"] for point in selection.sizes]
    assert open_selection(tmp_path / "s").sizes == selection.sizes
    low, high = sizes[1]["difference"]
    assert sizes[1]["against_kept"] == "worse" and low < sizes[1]["score"] - sizes[3]["score"] < high < 0


@pytest.mark.parametrize(
    "keys",
    [
        {"algorithm": "anova"},
        {"algorithm": "bpso", "swarm_size": 5, "iterations": 3},
        {"algorithm": "backward"},
        {"algorithm": "all_features"},
    ],
    ids=lambda keys: keys["algorithm"],
)
def test_sizes_that_a_search_never_visited_are_filled_in(select, graded, keys):
    selection = select(graded, keep=["x9"], drop=["x13"], folds=3, **keys)
    sizes = [point["size"] for point in selection.sizes]
    assert sizes == sorted(set(sizes)) and {*range(1, 9), 13} <= set(sizes) and sizes[-1] == 13
    assert selection.features in [point["features"] for point in selection.sizes]
    for point in selection.sizes:
        assert len(point["features"]) == point["size"]
        assert "x9" in point["features"] and "x13" not in point["features"]
    assert selection.sizes[0]["score"] < 0.02 and selection.sizes[1]["features"] == ["x0", "x9"]
    assert selection.sizes[1]["score"] == pytest.approx(0.64, abs=0.08)


def test_on_noise_every_size_is_at_chance_and_no_column_matters(select, normal):
    table, rng = normal(120, 400)
    selection = select(table.assign(y=rng.permutation(120) % 2), algorithm="anova", max_features=10)
    assert selection.estimate.search_score > 0.65
    assert all(point["low"] < 0.5 < point["high"] for point in selection.sizes)
    assert np.mean([point["score"] for point in selection.sizes]) == pytest.approx(0.5, abs=0.07)
    assert all(selection.importance[name]["noise"] for name in selection.features)
    assert not any(selection.stand_ins.values())


def test_a_curve_from_a_sample_is_not_shifted_to_the_estimate(select, graded):
    selection = select(graded, min_features=3, max_features=3, max_rows=10)
    assert selection.estimate.all_features > 0.8 and selection.sizes[-1]["score"] < 0.7  # 14 columns, 20 rows


def test_with_costs_the_curve_follows_them_and_keeps_bundles_whole(select, graded, tmp_path):
    keys = {"costs": {"x0": 100, "x1": 0.5}, "max_cost": 20, "bundles": {"pair": ["x2", "x3"]}}
    selection = select(graded, out=tmp_path / "s", **keys)
    costs = [point["cost"] for point in selection.sizes]
    assert costs == sorted(costs) and (costs[0], costs[-1]) == (0.5, 112.5)
    for point in selection.sizes:
        assert point["cost"] == sum(keys["costs"].get(name, 1) for name in point["features"])
        assert ("x2" in point["features"]) == ("x3" in point["features"])
        assert (point["score"] > 0.6) == ("x0" in point["features"])
    page = (tmp_path / "s" / "report.html").read_text(encoding="utf-8")
    assert "better" in [point["against_kept"] for point in selection.sizes]
    assert page.index("Score against cost") < page.index("Score against size")


def test_a_costlier_subset_that_the_search_found_worse_is_left_off_the_curve(select, graded):
    selection = select(graded, algorithm="auto", costs={"x0": 5}, max_cost=10, folds=3)
    assert all(point["score"] > 0.6 for point in selection.sizes if point["cost"] >= 8)


@pytest.mark.parametrize("classes", [False, True])
def test_a_larger_size_adds_what_is_new_before_what_repeats_a_kept_column(select, graded, classes):
    table = graded.assign(
        twin=graded["x0"] + graded["x13"] / 10, y=graded["y"] > 0 if classes else graded["y"]
    )
    selection = select(table, max_features=1, folds=3)
    assert set(selection.sizes[1]["features"]) - set(selection.features) == {"x1"}


def test_one_split_has_no_interval_and_errors_are_shown_as_such(select, graded):
    selection = select(graded, folds=None, test_size=0.3, metric="rmse")
    assert all(point["low"] is None and point["score"] < 0 for point in selection.sizes)
    assert f"RMSE on unseen rows: {-selection.estimate.score:.2f}\n" in repr(selection)
    assert not selection.importance["x0"]["noise"]
