"""Boruta on planted features, and on noise."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from fsopt.algorithms.boruta import BorutaSettings, relevant_features
from fsopt.algorithms.driver import search
from fsopt.algorithms.registry import ALGORITHMS
from fsopt.data.arrays import from_arrays
from fsopt.data.dataset import Dataset, Feature
from fsopt.data.splits import cross_validation


def run(data, **given):
    splits = cross_validation(data, 2, 0)
    return search(ALGORITHMS["boruta"], BorutaSettings(**given), data, splits, np.random.default_rng(0))


def planted(task="regression"):
    """Twelve near copies of one cause, a category, a column with missing values, and noise of each kind."""
    rng, n = np.random.default_rng(0), 400
    cause, gaps = rng.normal(size=(2, n))
    frame = pd.DataFrame({"wide_noise": rng.integers(60, size=n), "colour": rng.integers(4, size=n)})
    y = 1.5 * cause + 2 * (frame["colour"] % 2) + gaps + rng.normal(size=n) / 2
    frame = frame.map("c{}".format).assign(
        **{f"twin{k}": cause + rng.normal(size=n) / 10 for k in range(12)},
        **{f"{k}_noise": rng.normal(size=n) for k in range(10)},
        gaps=np.where(rng.random(n) < 0.2, np.nan, gaps),
    )
    return from_arrays(frame, y if task == "regression" else np.digitize(y, [0, 2]), task=task)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_it_keeps_every_relevant_feature_and_no_other(task):
    data = planted(task)
    outcome = run(data)
    relevant = [name for name in data.names if not name.endswith("noise")]
    assert outcome.details["confirmed"] == np.array(data.names)[outcome.mask].tolist() == relevant
    assert not outcome.notes


def test_it_says_when_the_answer_is_not_the_confirmed_features():
    capped = run(planted(), max_features=3)
    assert (capped.mask.sum(), len(capped.details["confirmed"])) == (3, 14)
    assert "than the constraints allow" in capped.notes[0]
    rows = np.arange(80)
    nothing = run(from_arrays(np.column_stack([rows // 2, rows // 4]), rows % 2))
    assert (nothing.mask.sum(), nothing.details["confirmed"]) == (1, [])
    assert "No feature was discovered" in nothing.notes[0]


@pytest.mark.parametrize("grouped", [False, True])
def test_noise_is_confirmed_no_more_often_than_alpha(grouped):
    rng, settings, n_tables = np.random.default_rng(0), BorutaSettings(trees=10), 60
    wrong = 0
    for _ in range(n_tables):
        subject = rng.integers(20, size=100) if grouped else np.arange(100)
        X = rng.normal(size=(100, 8))[subject] + rng.normal(size=(100, 1)) * (np.arange(8) < 4)
        data = Dataset("noise", X, rng.normal(size=100)[subject], tuple(map(Feature, "abcdefgh")))
        p_values, _ = relevant_features(replace(data, groups=subject if grouped else None), settings, rng)
        wrong += p_values.min() <= settings.alpha
    assert wrong <= binom.ppf(0.99, n_tables, settings.alpha)
