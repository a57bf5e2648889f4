import numpy as np
import pandas as pd
import pytest

import fsopt


@pytest.fixture(scope="session")
def select():
    """A short selection from a frame whose target is `y`, with a linear model unless another is named."""

    def select(table, **keys):
        usual = {"algorithm": "forward", "learner": "linear", "folds": 5, "repeats": 1, "inner_folds": 3}
        given = {key: value for key, value in (usual | keys).items() if value is not None}
        return fsopt.select(table, target="y", jobs=1, **given)

    return select


@pytest.fixture(scope="session")
def normal():
    def normal(n_rows, n_features, seed=0):
        rng = np.random.default_rng(seed)
        return pd.DataFrame(rng.normal(size=(n_rows, n_features))).add_prefix("x"), rng

    return normal
