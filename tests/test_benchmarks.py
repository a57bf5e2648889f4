"""The benchmarks watch fsopt from inside, so a change there must not blind them."""

from benchmarks import learners, paths
from fsopt.data.source import load


def test_both_paths_have_their_candidates_counted():
    [row] = paths.measure(load("iris"), effort=0.02, only=("bayes",))
    assert (row["Selector candidates"], row["CLI candidates"]) == (60, 120)


def test_repeats_count_towards_the_ratio_but_not_the_distinct_one():
    row = learners.search_row(load("iris"), learners.Trial("bayes", budget=300, samples=1), effort=1)
    assert row["Candidates"] == 300
    assert 0 < row["Per distinct"] <= row["Ratio"] * 15.001 / 300  # four features have 15 subsets
