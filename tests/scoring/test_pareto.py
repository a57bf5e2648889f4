"""Fronts and their area against brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsopt.scoring.pareto import ParetoFront, hypervolume

points = st.lists(st.tuples(st.integers(1, 8), st.integers(0, 8)), min_size=1, max_size=20)


@given(points, st.integers(1, 5))
def test_the_front_holds_the_first_of_each_point_that_none_dominates(found, batch):
    sizes, scores = np.array(found).T
    masks, front = np.eye(len(found), dtype=bool), ParetoFront()
    for start in range(0, len(found), batch):
        rows = slice(start, start + batch)
        front.update(masks[rows], None, sizes[rows], scores[rows].astype(float))
    best = {p for p in found if not any(q != p and q[0] <= p[0] and q[1] >= p[1] for q in found)}
    assert [candidate.mask.argmax() for candidate in front.candidates] == [*map(found.index, sorted(best))]


@given(points)
def test_hypervolume_counts_the_dominated_cells(found):
    sizes, scores = np.array(found).T
    cells = sum(((sizes <= x) & (scores > y)).any() for x in range(8) for y in range(8))
    assert hypervolume(scores / 8, sizes / 8) == pytest.approx(cells / 64)
