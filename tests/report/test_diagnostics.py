import json
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fsopt.algorithms.driver import Outcome
from fsopt.data.arrays import from_arrays
from fsopt.data.splits import cross_validation
from fsopt.experiment.inspection.diagnostics import diagnose
from fsopt.report.figures import canvas, plots
from fsopt.report.table import Chart
from fsopt.scoring.history import History
from fsopt.scoring.settings import Settings

OUTCOME = Outcome(np.ones(1, bool), {}, 0.0, 0.0, [], 200, 200, 0, 0.0, History(), {}, ())


def run(data, chosen, params=None, **settings):
    outcome = replace(OUTCOME, mask=np.isin(np.arange(data.n_features), chosen), params=params or {})
    splits = cross_validation(data, 3, 0)
    found = diagnose(Settings(**settings), data, splits, outcome, np.random.default_rng(0))
    return json.loads(json.dumps(found, allow_nan=False)), splits


def planted(rows=120, columns=6):
    """Columns 0 and 1 decide the class; column 3 is nearly a copy of column 2."""
    X = np.random.default_rng(0).normal(size=(rows, columns))
    X[:, 3] = -X[:, 2] + 0.2 * X[:, 3]
    return X, (X[:, 0] + X[:, 1] > 0).astype(int)


def test_checks_agree_with_scikit_learn_and_scipy():
    X, y = planted()
    found, splits = run(from_arrays(X, y), [0, 1, 2, 3], {"C": 0.05}, learner="logistic", drop=["x5"])
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.05))

    def change(columns):
        return np.subtract(
            *(cross_val_score(model, X[:, c], y, cv=splits).mean() for c in (columns, range(4)))
        )

    drops = {f"x{i}": change([j for j in range(4) if j != i]) for i in range(4)}
    assert found["drop_one"] == pytest.approx(drops, abs=1e-4)
    assert found["add_one"] == pytest.approx({"x4": change(range(5))}, abs=1e-4)
    assert found["redundancy"]["x2"] == ["x3", pytest.approx(-spearmanr(X[:, 2], X[:, 3])[0], abs=1e-4)]
    boundary = found["boundary"]
    assert boundary["features"] == ["x0", "x1"]
    left, right, bottom, top = boundary["extent"]
    grid = [(a, b) for b in np.linspace(bottom, top, 40) for a in np.linspace(left, right, 40)]
    assert np.ravel(boundary["grid"]).tolist() == model.fit(X[:, :2], y).predict(grid).tolist()


@pytest.mark.parametrize("quantity", [False, True])
def test_the_boundary_reveals_no_row_and_no_extreme(quantity):
    X, y = planted(300)
    y, kind = (3 * X[:, 0] + X[:, 1], "Regressor") if quantity else (y, "Classifier")
    found = run(from_arrays(X, y), [0, 1], learner={"class": f"sklearn.tree.DecisionTree{kind}"})[0][
        "boundary"
    ]
    counts, (left, right, bottom, top) = np.array(found["density"]), found["extent"]
    assert counts[counts > 0].min() >= 5 and counts.sum() > 150
    cell = (X[:, 0] - left) // ((right - left) / 8) == 4, (X[:, 1] - bottom) // ((top - bottom) / 8) == 5
    assert counts[-1, 5, 4] == np.sum(cell[0] & cell[1] & (quantity or y == 1)) > 0
    assert len(np.unique(found["grid"])) <= 12
    X[X[:, 0].argmax(), 0] = 1234.5
    moved = run(from_arrays(X, y), [0, 1], learner={"class": f"sklearn.tree.DecisionTree{kind}"})[0][
        "boundary"
    ]
    assert (moved["extent"], moved["density"]) == (found["extent"], found["density"])


def test_a_long_wide_table_gives_a_small_record():
    X, y = planted(3000, 400)
    found, _ = run(from_arrays(X, y), range(1, 60), learner="linear")
    assert found["rows"] <= 1000
    assert max(found["add_one"], key=found["add_one"].get) == "x0"
    assert len(json.dumps(found)) < 25_000


def test_regression_with_categories_missing_values_and_a_constant():
    X, _ = planted()
    frame = pd.DataFrame(X[:, :2], columns=["a", "b"]).assign(
        sign=np.where(X[:, 0] > 0, "up", "down"), one=1.0
    )
    frame.loc[::7, "b"] = np.nan
    found, _ = run(from_arrays(frame, 3 * X[:, 0] + X[:, 1]), range(4), learner="linear")
    assert found["redundancy"]["sign"] == ["a", pytest.approx(spearmanr(X[:, 0], X[:, 0] > 0)[0], abs=1e-4)]
    assert found["drop_one"]["one"] == pytest.approx(0, abs=1e-9)
    assert found["boundary"]["features"] == ["a", "b"]
    assert b"price" in canvas.svg(
        Chart("c", "Title", "", partial(plots.boundary, found["boundary"], "price"))
    )


def test_one_feature_has_nothing_to_drop_or_plot():
    found, _ = run(from_arrays(*planted()), [0], learner="linear")
    assert (found["drop_one"], found["redundancy"]) == ({}, {})
    assert "boundary" not in found
    assert found["add_one"]["x1"] > 0.15


def test_a_learner_that_needs_more_columns_costs_only_the_plot():
    needs_three = {
        "class": "sklearn.pipeline.Pipeline",
        "params": {
            "steps": [
                ["pca", {"class": "sklearn.decomposition.PCA", "params": {"n_components": 3}}],
                ["model", {"class": "sklearn.naive_bayes.GaussianNB"}],
            ]
        },
    }
    found, _ = run(from_arrays(*planted()), [0, 1, 2], learner=needs_three)
    assert "boundary" not in found
    assert found["drop_one"] == {}
    assert len(found["add_one"]) == 3
