"""The compiled k-NN against scikit-learn's."""

import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from fsopt.learners import knn
from fsopt.learners.fold import Fold
from fsopt.learners.support import Unsupported
from fsopt.scoring.metrics import model_outputs


def random_fold(rng, n_train=70, n_test=37, n_columns=6, n_classes=3, transform=lambda X: X):
    X = rng.normal(size=(n_train + n_test, n_columns))
    y = rng.integers(n_classes, size=n_train) if n_classes else rng.normal(size=n_train)
    X = transform(X)
    return Fold(X[:n_train], y, X[n_train:], np.arange(n_classes) if n_classes else None)


def random_masks(rng, fold, count=4):
    masks = rng.random((count, fold.X_train.shape[1])) < 0.5
    masks[np.arange(count), rng.integers(masks.shape[1], size=count)] = True
    return masks


def assert_agrees(estimator, fold, masks, response="prediction", ks=None):
    params = {} if ks is None else {"n_neighbors": ks}
    outputs = knn.predictor(estimator, fold, response, params.keys())(masks, params)
    for i, mask in enumerate(masks):
        # The tree subtracts before it squares, so unlike the brute-force search it is exact on any scale.
        model = clone(estimator).set_params(algorithm="kd_tree", **{key: v[i] for key, v in params.items()})
        model.fit(fold.X_train[:, mask], fold.y_train)
        X = fold.X_test[:, mask]
        expected = model_outputs(model, X, response, fold.classes)
        np.testing.assert_allclose(outputs[i], expected, atol=2e-3 if model.weights == "distance" else 1e-12)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 999),
    n_train=st.integers(1, 150),
    n_test=st.integers(1, 40),
    n_classes=st.sampled_from([0, 2, 5]),
    k=st.integers(1, 12),
    weights=st.sampled_from(["uniform", "distance"]),
    p=st.sampled_from([1, 2]),
)
def test_predictions_equal_scikit_learns(seed, n_train, n_test, n_classes, k, weights, p):
    rng = np.random.default_rng(seed)
    fold = random_fold(rng, n_train, n_test, n_classes=n_classes)
    kind = KNeighborsClassifier if n_classes else KNeighborsRegressor
    assert_agrees(kind(min(k, n_train), weights=weights, p=p), fold, random_masks(rng, fold))


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize(("n_classes", "response"), [(2, "rank"), (2, "probability"), (30, "probability")])
def test_ranks_and_probabilities(weights, n_classes, response):
    rng = np.random.default_rng(0)
    fold = random_fold(rng, n_classes=n_classes)
    assert_agrees(KNeighborsClassifier(weights=weights), fold, random_masks(rng, fold), response)


def test_k_can_differ_by_candidate():
    rng = np.random.default_rng(0)
    fold = random_fold(rng)
    assert_agrees(KNeighborsClassifier(), fold, random_masks(rng, fold), ks=np.array([70, 1, 4, 25]))


@pytest.mark.parametrize(("count", "flipped"), [(2, 0), (7, 0.5), (37, 0.02), (131, 0.1)])
def test_a_mask_predicts_the_same_alone_and_among_similar_ones(count, flipped):
    rng = np.random.default_rng(0)
    fold = random_fold(rng, n_columns=90, n_classes=0)
    masks = random_masks(rng, fold, 1) ^ (rng.random((count, 90)) < flipped)
    predict = knn.predictor(KNeighborsRegressor(), fold, "prediction", ())
    np.testing.assert_allclose(predict(masks, {}), [predict(mask[None], {})[0] for mask in masks], atol=1e-12)


def test_a_tuned_k_defaults_to_the_estimators_and_stops_at_the_number_of_rows():
    fold, masks = random_fold(np.random.default_rng(0), n_classes=0), np.ones((1, 6), bool)
    predict = knn.predictor(KNeighborsRegressor(3), fold, "prediction", ["n_neighbors"])
    assert (predict(masks, {}) == predict(masks, {"n_neighbors": np.array([3])})).all()
    np.testing.assert_allclose(predict(masks, {"n_neighbors": np.array([500])}), fold.y_train.mean())


@pytest.mark.parametrize(
    "transform",
    [
        lambda X: X + 1e9,
        lambda X: X * 1e30,
        lambda X: X * 1e-30,
        lambda X: X * [1e-25, 1e-6, 1, 1, 1e6, 1e25],
        lambda X: X + 1e9 * (X > 0),
        lambda X: np.c_[X[:, :5], 1e4 * (np.arange(len(X)) >= 70)],
        lambda X: np.c_[X[:, :5], 0 * X[:, 5]],
    ],
    ids=["offset", "huge", "tiny", "mixed scales", "far clusters", "constant in training", "constant"],
)
def test_unscaled_data(transform):
    fold = random_fold(np.random.default_rng(0), transform=transform)
    masks = np.array([[1, 0, 0, 0, 0, 0], [0, 1, 1, 0, 0, 0], [0, 0, 1, 1, 1, 1]], dtype=bool)
    assert_agrees(KNeighborsClassifier(), fold, masks)


@pytest.mark.parametrize("shape", [(30, 20, 20_000), (3000, 50, 8)], ids=["wide", "long"])
def test_large_tables(shape):
    rng = np.random.default_rng(0)
    fold = random_fold(rng, *shape)
    assert_agrees(KNeighborsClassifier(), fold, random_masks(rng, fold, 2))


SHAPES = {
    "normal": lambda X: X,
    "heavy tails": lambda X: X**3,
    "near duplicates": lambda X: X[np.arange(len(X)) % 7] + 1e-4 * X,
    "duplicates": lambda X: X[np.arange(len(X)) % 7],
    "mostly zeros": lambda X: X * (X > 1.7),
    "whole numbers": np.round,
    "one huge column": lambda X: X * np.r_[1e9, np.ones(X.shape[1] - 1)],
}


@pytest.mark.parametrize("shape", [(90, 21, 300), (1100, 40, 40)], ids=["wide", "long"])
@pytest.mark.parametrize("name", SHAPES)
def test_a_search_on_a_large_table_finds_the_exact_neighbours(shape, name):
    """The masks move gradually, so that the reference changes, and some need many rows re-ranked."""
    rng = np.random.default_rng(0)
    fold = random_fold(rng, *shape, n_classes=0, transform=SHAPES[name])
    predict = knn.predictor(KNeighborsRegressor(algorithm="brute"), fold, "prediction", ["n_neighbors"])
    squares, centre = (fold.X_test[:, None] - fold.X_train) ** 2, rng.random(shape[2]) < 0.6
    for count, flipped in [(20, 0.2), (1, 0.1), (20, 0.02), (1, 0.0), (20, 0.3)]:
        centre ^= rng.random(shape[2]) < 0.1
        masks, ks = centre ^ (rng.random((count, shape[2])) < flipped), rng.integers(1, 9, count)
        masks[:, 0], masks[-1, 0] = count > 1, False
        output = predict(masks, {"n_neighbors": ks})[-1]
        distances = squares[:, :, masks[-1]].sum(axis=2)
        nearest = distances.argsort(stable=True)[:, : ks[-1]]
        np.testing.assert_allclose(output, fold.y_train[nearest].mean(axis=1), atol=1e-12)


def test_rows_equal_to_the_query_outvote_all_others():
    X = np.array([[0.1], [0.1], [0.1], [0.11], [0.12]])
    fold = Fold(X, np.array([1.0, 2, 6, 50, 50]), X[:1], None)
    predict = knn.predictor(KNeighborsRegressor(weights="distance"), fold, "prediction", ())
    assert predict(np.ones((1, 1), bool), {}) == 3


@pytest.mark.parametrize("k", [1, 3, 20])
def test_of_equally_near_rows_the_earlier_are_taken(k):
    rng = np.random.default_rng(0)
    fold = random_fold(rng, 200, n_classes=0, transform=np.round)
    masks = random_masks(rng, fold)
    outputs = knn.predictor(KNeighborsRegressor(k, algorithm="brute"), fold, "prediction", ())(masks, {})
    for mask, output in zip(masks, outputs, strict=True):
        distances = ((fold.X_test[:, None, mask] - fold.X_train[:, mask]) ** 2).sum(axis=2)
        np.testing.assert_allclose(output, fold.y_train[distances.argsort(stable=True)[:, :k]].mean(axis=1))


on_linux = pytest.mark.skipif(sys.platform != "linux", reason="other builds order a leaf's rows otherwise")


@on_linux
@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 999), n_train=st.integers(60, 900), leaf_size=st.integers(1, 50), k=st.integers(1, 6)
)
def test_ties_are_broken_as_in_scikit_learns_kd_tree(seed, n_train, leaf_size, k):
    rng = np.random.default_rng(seed)
    fold = random_fold(rng, n_train, n_columns=11, n_classes=0, transform=lambda X: X.round(1) * (X > 1.5))
    assert_agrees(KNeighborsRegressor(k, leaf_size=leaf_size), fold, random_masks(rng, fold))


@on_linux
@pytest.mark.parametrize(("n_classes", "response"), [(0, "prediction"), (3, "prediction"), (2, "rank")])
@pytest.mark.parametrize(("weights", "p"), [("uniform", 2), ("distance", 1)])
def test_where_ties_pick_the_neighbours_they_are_scikit_learns(n_classes, response, weights, p):
    rng = np.random.default_rng(0)
    fold = random_fold(rng, 300, n_columns=4, n_classes=n_classes, transform=np.sign)
    kind = KNeighborsClassifier if n_classes else KNeighborsRegressor
    masks = random_masks(rng, fold)
    assert_agrees(kind(weights=weights, p=p), fold, masks, response)
    assert_agrees(kind(weights=weights, p=p), fold, masks, response, ks=np.array([1, 2, 9, 15]))


@pytest.mark.parametrize(
    ("name", "value"),
    [("metric", "cosine"), ("p", 3), ("weights", np.exp), ("metric_params", {"w": 1}), ("n_neighbors", 71)],
)
def test_other_models_are_declined(name, value):
    fold = random_fold(np.random.default_rng(0))
    with pytest.raises(Unsupported, match=f"`{name}`"):
        knn.predictor(KNeighborsClassifier(**{name: value}), fold, "prediction", ())
