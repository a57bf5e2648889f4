import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn.datasets import load_iris

from fsopt.data.dataset import Dataset, Feature
from fsopt.experiment.inspection.substitutes import find_substitutes


def substitutes_of(columns, y, kept, categories=()):
    features = tuple(Feature(name, "categorical" if name in categories else "numeric") for name in columns)
    data = Dataset("t", np.column_stack(list(columns.values())).astype(float), y, features)
    mask = np.isin(data.names, kept)
    return find_substitutes(data, mask, ~mask, np.random.default_rng(0))


def test_substitutes_of_every_kind_are_found_and_nothing_else():
    rng = np.random.default_rng(0)
    a, b, lone, noise = rng.normal(size=(4, 600))
    town = rng.integers(12, size=600)
    columns = {
        "a": a,
        "b": b,
        "region": town // 3,
        "lone": lone,
        "exp_a": np.exp(3 * a),
        "noisy_a": 5 - a + 0.25 * rng.normal(size=600),
        "loose_a": a + noise,
        "b_with_gaps": np.where(rng.random(600) < 0.05, np.nan, b),
        "b_band": rng.permutation(8)[np.digitize(b, np.linspace(-1.5, 1.5, 7))],
        "region_code": np.array([7, 2, 9, 4])[town // 3],
        "town": town,
        "half_region": town // 6,
        "many_levels": rng.integers(300, size=600),
        "constant": np.ones(600),
        "empty": np.full(600, np.nan),
    }
    y = a + b + lone + town // 3 % 2 + rng.normal(size=600) / 2
    categories = ["region", "b_band", "town", "half_region", "many_levels"]
    result = substitutes_of(columns, y, ["a", "b", "region", "lone"], categories)
    assert {name: set(others) for name, others in result.items()} == {
        "a": {"exp_a", "noisy_a"},
        "b": {"b_with_gaps", "b_band"},
        "region": {"region_code", "town"},
        "lone": set(),
    }
    assert list(result["a"].values()) == pytest.approx([1, -spearmanr(a, columns["noisy_a"])[0]], abs=1e-3)


def test_a_similar_column_is_no_substitute_where_a_difference_carries_the_signal():
    level, signal, other, jitter = np.random.default_rng(0).normal(size=(4, 300))
    columns = {
        "base": level,
        "peak": level + signal / 20,
        "beside_peak": level + signal / 20 + jitter / 200,
        "elsewhere": level + other / 20,
    }
    assert substitutes_of(columns, signal, ["base", "peak"]) == {
        "base": {},
        "peak": {"beside_peak": pytest.approx(1, abs=1e-3)},
    }


@pytest.mark.parametrize(
    ("n_rows", "n_features", "kind"),
    [
        (100, 20_000, "normal"),
        (15, 3000, "normal"),
        (6, 3000, "normal"),
        (100, 5000, "rare"),
        (30, 600, "categories"),
    ],
)
def test_independent_columns_have_none(n_rows, n_features, kind):
    rng, shape = np.random.default_rng(1), (n_features, n_rows)
    X = {"normal": rng.normal(size=shape), "rare": rng.random(shape) < 0.02}.get(kind)
    columns = {f"x{j}": x for j, x in enumerate(rng.integers(12, size=shape) if X is None else X)}
    result = substitutes_of(
        columns, rng.normal(size=n_rows), list(columns)[:60], columns if X is None else ()
    )
    assert len(result) == 60 and not any(result.values())


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(40, 200), st.sampled_from([np.exp, np.negative, np.cbrt]))
def test_a_monotone_transform_is_always_first(seed, n_rows, curve):
    x, other, y = np.random.default_rng(seed).normal(size=(3, n_rows))
    result = substitutes_of({"near": x + other / 10, "x": x, "twin": curve(x)}, x + y, ["x"])
    assert next(iter(result["x"].items())) == ("twin", 1)


def test_a_similar_column_that_tells_the_classes_apart_much_worse_is_no_substitute():
    iris = load_iris()
    features = tuple(map(Feature, ["sepal_length", "sepal_width", "petal_length", "petal_width"]))
    data, kept = Dataset("iris", iris.data, iris.target, features, classes=np.arange(3)), np.arange(4) == 3
    assert spearmanr(iris.data[:, 0], iris.data[:, 3])[0] > 0.8
    assert list(find_substitutes(data, kept, ~kept, np.random.default_rng(0))["petal_width"]) == [
        "petal_length"
    ]
