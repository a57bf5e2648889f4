import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.preprocessing import StandardScaler

from fsopt.learners.encoding import fit_encoder


def fitted(X, categorical=(), y=None, groups=None):
    """The encoder, and a function that puts its columns back in the features' order."""
    mask = np.isin(np.arange(X.shape[1]), categorical)
    y = np.zeros(len(X)) if y is None else y
    encoder, encoded = fit_encoder(X, mask, y[:, None], np.ones(len(X)), groups)
    return encoder, encoded.take(np.argsort(encoder.order))


def test_ordinary_numbers_are_standardised():
    X = np.random.default_rng(0).uniform(size=(200, 3)) * [1, 1e9, 1e-9]
    X[::7, 1] = np.nan
    expected = np.nan_to_num(StandardScaler().fit_transform(X))
    np.testing.assert_allclose(fitted(X)[1].standardised, expected, atol=1e-5)


@given(st.integers(0, 999), st.integers(60, 500), st.sampled_from([-1e12, -9999, 9999, 1e30]))
@settings(max_examples=25, deadline=None, derandomize=True)
def test_a_wild_cell_barely_moves_the_other_rows(seed, n_rows, wild):
    X = np.random.default_rng(seed).normal(50, 10, (n_rows, 1))
    clean, spoilt = fitted(X)[1], fitted(np.r_[X, [[wild]]])[1]
    assert np.abs(spoilt.standardised[-1, 0]) < 6
    assert np.abs(spoilt.standardised[:-1] - clean.standardised).mean() < 0.2


@given(st.integers(0, 999))
@settings(max_examples=15, deadline=None, derandomize=True)
def test_every_form_keeps_the_order_of_the_values(seed):
    rng = np.random.default_rng(seed)
    encoder, _ = fitted(rng.lognormal(0, 2, (150, 1)) * (rng.random((150, 1)) < rng.uniform(0.1, 1)))
    for form in encoder.transform(np.sort(rng.normal(0, 10, (300, 1)) ** 3, axis=0)):
        assert (np.diff(form[:, 0].astype(float)) >= 0).all()
        assert np.ptp(form) > 0


def test_a_rare_flag_in_a_long_table_survives():
    X = (np.arange(20_000) < 10)[:, None] * 1.0
    assert len(np.unique(fitted(X)[1].binned)) == 2


def test_categories_with_few_rows_count_as_missing():
    X = pd.DataFrame({"town": ["Oslo"] * 20 + ["Rome"] * 5 + ["Bern"] * 4})
    encoder, _ = fitted(X, [0])
    assert encoder.categories[0].tolist() == ["Oslo", "Rome"]
    encoded = encoder.transform(pd.DataFrame({"town": ["Bern", "Lima", None, "Rome"]})).standardised
    assert (encoded[0] == encoded[1:3]).all()
    assert (encoded[0] != encoded[3]).any()


@pytest.mark.parametrize("effect", [0, 1])
def test_target_encoding_finds_an_effect_and_does_not_leak_the_target(effect):
    rng = np.random.default_rng(0)
    shop, means = rng.integers(400, size=4000), rng.normal(size=400)
    y = effect * means[shop] + rng.normal(size=4000)
    encoder, encoded = fitted(1.0 * shop[:, None], [0], y)
    # With ten rows a shop and as much noise as effect, the other rows' mean has this correlation.
    expected = effect * np.sqrt(0.5 * 0.9)
    assert np.corrcoef(encoded.standardised[:, 0], y)[0, 1] == pytest.approx(expected, abs=0.06)
    assert encoder.feature_of.tolist() == [0]


def test_target_encoding_does_not_learn_a_groups_target_from_the_group():
    site = np.arange(600) % 60
    y = np.random.default_rng(0).normal(size=60)[site]
    assert not fitted(1.0 * site[:, None], [0], y, groups=site)[1].standardised.any()


def test_a_column_of_a_few_values_is_forgotten():
    encoder, encoded = fitted(np.r_[41007.13, 83211.57, np.full(98, np.nan)][:, None])
    assert (encoder.scaling.mean[0], encoder.scaling.scale[0], encoded.standardised.any()) == (
        0,
        np.inf,
        False,
    )
