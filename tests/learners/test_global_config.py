"""scikit-learn's global settings change no result, through any entry point."""

import numpy as np
import sklearn
from sklearn.datasets import load_iris

import fsopt

CHANGED = {"enable_metadata_routing": True, "transform_output": "pandas", "assume_finite": True}


def results():
    table = load_iris(as_frame=True).frame[::2]
    table.iloc[::7, 2] = np.nan
    X, y = table.drop(columns="target"), table.target
    keys = {"learner": "tree", "inner_folds": 2}
    study = fsopt.run({"algorithm": "anova", "dataset": "iris"}, folds=2, jobs=1, **keys)
    selection = fsopt.select(table, "target", algorithm="anova", folds=2, jobs=1, **keys)
    selector = fsopt.FeatureSelector("anova", settings=keys).fit(X, y)
    return [
        study.folds.accuracy.to_numpy(),
        selection.estimate.score,
        selection.predict_proba(X),
        selection.refit(table).predict_proba(X),
        selector.estimator_.predict_proba(selector.transform(X)),
        fsopt.problem(X, y, **keys).evaluate(np.eye(4, dtype=bool)),
    ]


def test_global_settings_change_no_result():
    expected = results()
    with sklearn.config_context(**CHANGED):
        np.testing.assert_equal(results(), expected)
        assert CHANGED.items() <= sklearn.get_config().items()
