from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fsopt.report import statistics


def test_the_interval_without_correction_is_the_paired_tests():
    a, b = np.random.default_rng(0).random((2, 10))
    ours, paired = statistics.corrected_t_test(a - b, 0), stats.ttest_rel(a, b)
    assert ours[1:4] == pytest.approx((*paired.confidence_interval(), paired.pvalue))


@given(st.lists(st.integers(-5, 9), min_size=2, max_size=10), st.sampled_from([0, 0.01, 0.05]))
def test_the_p_value_is_below_alpha_when_the_interval_excludes_zero(rows, min_std):
    test = statistics.corrected_t_test(np.array(rows) / 64, 1 / 9, min_std)
    assert (test.p < 0.05) == (test.low > 0 or test.high < 0) == bool(test.direction)


def test_the_corrected_interval_on_a_worked_example():
    # Mean 0.03, variance 0.00025, t = 2.776 with 4 degrees: 2.776 * sqrt((1/5 + 1/4) * 0.00025) = 0.02945.
    _, low, high, *_ = statistics.corrected_t_test(np.array([0.01, 0.02, 0.03, 0.04, 0.05]), 1 / 4)
    assert (low, high) == pytest.approx((0.00055, 0.05945), abs=1e-5)


@pytest.mark.parametrize("runs", [10, 30])
def test_the_rank_sum_test_and_its_interval_agree_with_scipy(runs):
    rng, significant = np.random.default_rng(0), 0
    for _ in range(30):
        a, b = rng.normal([[2.5 / np.sqrt(runs)], [0]], size=(2, runs))
        shift = statistics.rank_sum(a, b)
        assert shift.p == stats.mannwhitneyu(a, b).pvalue
        assert (
            shift.direction
            == (stats.mannwhitneyu(a, b).pvalue < 0.05)
            == -statistics.rank_sum(b, a).direction
        )
        for end, outward in ((shift.low, -1e-9), (shift.high, 1e-9)):  # the shifts that the test accepts
            inside, outside = (stats.mannwhitneyu(a - end - step, b).pvalue for step in (-outward, outward))
            assert inside >= 0.05 > outside
        significant += shift.direction
    assert 5 < significant < 25


def test_friedman_and_ranks_on_a_worked_example():
    # The same order on all four sets: chi-squared is N(k - 1) = 8, and with 2 degrees p = exp(-8 / 2).
    scores = np.tile([0.7, 0.9, 0.8], (4, 1))
    assert statistics.mean_ranks(pd.DataFrame(scores)).tolist() == [3, 1, 2]
    assert statistics.friedman(scores) == pytest.approx(np.exp(-4))
    assert statistics.friedman(np.ones((5, 3))) == 1
    assert statistics.mean_ranks(pd.DataFrame([[0.1 + 0.2, 0.3, 0.1]])).tolist() == [1.5, 1.5, 3]


def test_post_hoc_tests_on_demsars_example():
    # Demšar (2006), section 3.2.2: four variants of C4.5 on 14 data sets.
    p = statistics.rank_tests(np.array([3.143, 2.000, 2.893, 1.964]) - 3.143, 4, 14)
    assert p[1:] == pytest.approx([0.019, 0.607, 0.016], abs=0.002)
    assert (statistics.holm(p[1:]) < 0.05).tolist() == [True, False, True]
    assert statistics.critical_difference(4, 14) == pytest.approx(1.25, abs=0.005)


def test_holm_on_a_worked_example():
    assert statistics.holm(np.array([0.04, 0.01, 0.03, 0.6])) == pytest.approx([0.09, 0.04, 0.09, 0.6])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("sets", [6, 20])
def test_wilcoxon_agrees_with_scipy_with_ties_and_zeros(sets, seed):
    differences = np.random.default_rng(seed).integers(-2, 5, sets) / 4
    expected = stats.wilcoxon(differences, zero_method="zsplit").pvalue
    assert statistics.wilcoxon(differences) == pytest.approx(expected)


def test_wilcoxon_of_six_wins():
    assert statistics.wilcoxon(np.arange(1.0, 7)) == 2 / 64


@given(st.lists(st.sets(st.sampled_from("abcdefg"), min_size=2, max_size=2), min_size=2, max_size=8))
def test_stability_of_equal_sizes_is_kunchevas_index(subsets):
    index = np.mean([(len(a & b) * 7 - 4) / (2 * (7 - 2)) for a, b in combinations(subsets, 2)])
    assert statistics.stability(subsets, 7) == pytest.approx(index)


def test_stability_is_undefined_for_one_subset_or_all_features():
    assert np.isnan(statistics.stability([["a"]], 3))
    assert np.isnan(statistics.stability([["a", "b"]] * 3, 2))
