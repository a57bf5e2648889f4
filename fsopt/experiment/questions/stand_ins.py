"""For each kept column, the dropped ones that could take its place.

A stand-in is much like the kept column, beyond what chance gives among so many pairs; and beside the other
kept columns it does most of what that one did for the target. Neighbouring channels of a spectrum are all
alike, so there the second test decides.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve
from scipy.special import betaincc, betaln, gammaln
from scipy.stats import rankdata

from fsopt.data.dataset import Dataset
from fsopt.data.splits import sample_rows
from fsopt.experiment.questions.values import standard

LEAST_LIKENESS = 0.8
_CHANCE = 0.001  # that any of all the pairs passes by luck
_MAX_STAND_INS = 8
_ROWS, _CELLS = (300, 2000), 3_000_000
_KEPT_AT_ONCE = 200
_LEVELS = 50  # of a column's categories or values; more are merged, or cut into _BINS
_BINS = 20
_MAX_DESIGN = 300  # numbers and indicators that a swap is tested among
_RECOVERED = 0.8  # of what least squares loses without the kept column
_NEGLIGIBLE = 0.005  # of the target's variance
_RIDGE = 1e-10  # lets a singular matrix be factorised


def stand_ins(
    data: Dataset, kept: np.ndarray, candidates: np.ndarray, rng: np.random.Generator
) -> dict[str, dict[str, float]]:
    """By the name of each column of the mask `kept`: its stand-ins among `candidates`, and their likeness."""
    found: dict[str, dict[str, float]] = {name: {} for name in data.columns(kept).names}
    if not candidates.any():
        return found
    data = data.rows(sample_rows(data, int(np.clip(_CELLS // data.n_features, *_ROWS)), rng))
    own, others = data.columns(kept), data.columns(candidates)
    swaps = _Swaps(own)
    for j, likeness in enumerate(_likeness(own, others)):
        alike = (likeness >= LEAST_LIKENESS).nonzero()[0]
        for i in alike[np.argsort(-likeness[alike], kind="stable")][:_MAX_STAND_INS]:
            if likeness[i] == 1 or swaps.holds(j, others.X[:, i], others.categorical[i]):
                found[own.names[j]][others.names[i]] = round(float(likeness[i]), 3)
    return found


def _likeness(kept: Dataset, others: Dataset) -> Iterator[np.ndarray]:
    """For each kept column, the root of the share of its variance that each other column explains.

    For two numeric columns that is the size of Spearman's correlation. Where either has categories, the other
    column's levels do the explaining, and their number is allowed for. It is 0 where chance could give it.
    """
    n_rows, bar = kept.n_rows, _CHANCE / (kept.n_features * others.n_features)
    ranks = _unit_ranks(others.X)
    by_level = np.full(others.n_features, True) if kept.categorical.any() else others.categorical
    levels = _Levels(others.columns(by_level))
    for start in range(0, kept.n_features, _KEPT_AT_ONCE):
        own = _unit_ranks(kept.X[:, start : start + _KEPT_AT_ONCE])
        for j, explained in enumerate(np.square(own.T @ ranks, dtype=float), start):
            column, fitted = kept.X[:, j], np.ones(others.n_features)
            if levels.counts.size:
                block = _indicators(column) if kept.categorical[j] else own[:, [j - start]]
                wanted = others.categorical | kept.categorical[j]
                explained[wanted] = levels.explained(block)[wanted[by_level]]
                fitted[wanted] = (levels.counts[wanted[by_level]] - 1).clip(1)
            free = (n_rows - 1 - fitted).clip(1)
            likeness = np.sqrt((1 - (1 - explained) * (n_rows - 1) / free).clip(0, 1)).round(5)
            alike = (likeness >= LEAST_LIKENESS).nonzero()[0]
            luck = betaincc(fitted[alike] / 2, free[alike] / 2, explained[alike].clip(0, 1))
            likeness[alike[np.maximum(luck, _coincidence(column, explained[alike])) > bar]] = 0
            yield likeness


def _coincidence(column: np.ndarray, explained: np.ndarray) -> np.ndarray:
    """The chance that another column is unusual in the same rows, as rare words are, or in one order."""
    unusual = len(column) - np.unique(column, return_counts=True)[1].max()
    if 2 * unusual > len(column):
        return np.full(len(explained), 2 * np.exp(-gammaln(len(column) + 1)))
    shared = np.ceil(unusual * explained.clip(0, 1).round(5))

    def log_ways(total: int) -> np.ndarray:
        return np.asarray(-np.log(total + 1) - betaln(total - shared + 1, shared + 1))

    return np.asarray(np.exp(2 * log_ways(unusual) - log_ways(len(column))))


class _Levels:
    """The rows at each level of some columns."""

    def __init__(self, data: Dataset) -> None:
        codes = [
            _codes(column, is_category)
            for column, is_category in zip(data.X.T, data.categorical, strict=True)
        ]
        self.counts = np.array([column.max() + 1 for column in codes], dtype=int)
        self._starts = self.counts.cumsum() - self.counts
        if codes:
            levels = (np.array(codes) + self._starts[:, None]).ravel()
            rows = np.tile(np.arange(data.n_rows), len(codes))
            self._members = sparse.csr_array((np.bincount(levels)[levels] ** -0.5, (levels, rows)))

    def explained(self, block: np.ndarray) -> np.ndarray:
        """For each column, the share of the block's variance that lies between its levels."""
        block = block - block.mean(axis=0, dtype=float)
        between = np.add.reduceat(np.square(self._members @ block).sum(axis=1), self._starts)
        return np.asarray(between / (np.square(block).sum() or 1))


class _Swaps:
    """Least squares of the target on the kept columns, with one of them replaced."""

    def __init__(self, kept: Dataset) -> None:
        self._kept = kept
        self._targets = standard(_indicators(kept.y) if kept.n_classes else kept.y[:, None])

    @cached_property
    def _design(self) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """Its columns, the kept column behind each, and their products. None if it is too wide to tell."""
        kept, limit = self._kept, min(_MAX_DESIGN, self._kept.n_rows // 2)
        if kept.n_features > limit:
            return None
        blocks = [_block(column, kind) for column, kind in zip(kept.X.T, kept.categorical, strict=True)]
        if (design := np.hstack(blocks)).shape[1] > limit:
            return None
        return design, np.arange(len(blocks)).repeat([block.shape[1] for block in blocks]), design.T @ design

    def holds(self, j: int, other: np.ndarray, is_category: bool) -> bool:
        """Whether the other column makes up for most of the kept column `j`."""
        if self._design is None:
            return True
        design, owners, products = self._design
        own, theirs = design[:, owners == j], _block(other, is_category)
        if not is_category:  # it may bear on the kept column by any curve
            codes = _codes(other, is_category=False)
            means = np.array([np.bincount(codes, column) for column in own.T]) / np.bincount(codes)
            theirs = np.hstack([theirs, standard(means[:, codes].T)])
        # Squares let either side bear on the target by a curve, as it must to find the middle class of three.
        bent = own[:, :0] if self._kept.categorical[j] else standard(own**2)
        theirs = theirs if is_category or not bent.size else np.hstack([theirs, standard(theirs**2)])
        new = np.hstack([bent, theirs])
        across = design.T @ new
        products = np.block([[products, across], [across.T, new.T @ new]])
        sides = np.vstack([design.T @ self._targets, new.T @ self._targets])
        owners = np.concatenate([owners, np.full(bent.shape[1], j), np.full(theirs.shape[1], -1)])

        def explained(used: np.ndarray) -> float:
            if not used.any():
                return 0
            factor = cho_factor(products[np.ix_(used, used)] + _RIDGE * np.eye(used.sum()))
            return float((sides[used] * cho_solve(factor, sides[used])).sum() / sides.shape[1])

        before, without, after = map(explained, (owners >= 0, (owners >= 0) & (owners != j), owners != j))
        return before - after <= max(_NEGLIGIBLE, (1 - _RECOVERED) * (before - without))


def _unit_ranks(X: np.ndarray) -> np.ndarray:
    """Centred ranks of length 1, or 0 for a constant column. A gap has the middle rank."""
    gaps = np.isnan(X)
    ranks = rankdata(np.where(gaps, np.inf, X), axis=0) - ((~gaps).sum(axis=0) + 1) / 2
    ranks[gaps] = 0
    return np.asarray(ranks / np.linalg.norm(ranks, axis=0).clip(1e-9), dtype=np.float32)


def _codes(column: np.ndarray, is_category: bool) -> np.ndarray:
    """Each row's level, from 0. Gaps are one level."""
    _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
    if len(counts) <= _LEVELS:
        return codes
    if is_category:  # the rarest share the last level, unless all are common enough to tell by
        most = len(counts) if len(counts) <= len(column) // 4 else _LEVELS
        return np.asarray(np.argsort(-counts, kind="stable").argsort().clip(max=most - 1)[codes])
    bins = np.where(np.isnan(column), _BINS, ((counts.cumsum() - counts) * _BINS // len(column))[codes])
    return np.unique(bins, return_inverse=True)[1]


def _indicators(column: np.ndarray) -> np.ndarray:
    """Of the commonest categories."""
    _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
    return (codes[:, None] == np.argsort(-counts, kind="stable")[:_LEVELS]).astype(float)


def _block(column: np.ndarray, is_category: bool) -> np.ndarray:
    return standard(_indicators(column) if is_category else column[:, None])
