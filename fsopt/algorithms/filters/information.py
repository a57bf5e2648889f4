"""Greedy filters based on mutual information: mRMR, JMI and correlation-based feature selection (CFS)."""

from collections.abc import Callable, Iterator

import numpy as np
from pydantic import Field
from scipy.special import entr

from fsopt.algorithms.filters.ranked import FilterSettings, keep_first
from fsopt.algorithms.filters.rankings import discretise
from fsopt.scoring.problem import Problem, Selection

# Greedy steps if `size` is unset; each reads the whole table. The rest are ranked by their last merit.
_MAX_STEPS = 100
_MAX_LEVELS = 64  # per feature; any rarer categories are merged into one
_BATCH_CELLS = 2**22
_CFS_PATIENCE = 5  # CFS stops after this many steps without improvement, as in Hall's thesis


class InformationSettings(FilterSettings):
    bins: int | None = Field(None, ge=2, le=_MAX_LEVELS - 1)
    """Quantile bins for each numeric column. Unset: the cube root of the row count, from 2 to 32."""


class _DiscreteTable:
    """The discretised features and target, with the features' entropies and relevance in nats."""

    def __init__(self, problem: Problem, bins: int | None) -> None:
        columns, self.target = discretise(problem.data, bins)
        self.codes = np.array([np.minimum(codes, _MAX_LEVELS - 1).astype(np.uint8) for codes in columns])
        self.entropies = self._joint_entropies(np.zeros_like(self.target))
        self.varying = self.entropies > 0
        self.relevance = self.mutual_info(self.target)

    def mutual_info(self, other: np.ndarray) -> np.ndarray:
        """The mutual information of each feature with a column of codes."""
        return self.entropies + entropy(other) - self._joint_entropies(other)

    def _joint_entropies(self, other: np.ndarray) -> np.ndarray:
        """The joint entropy of each feature and a column of codes."""
        levels, other = np.unique(other, return_inverse=True)
        width, entropies = len(levels) * (int(self.codes.max()) + 1), []
        step = max(1, _BATCH_CELLS // max(width, len(other)))
        for start in range(0, len(self.codes), step):
            block = self.codes[start : start + step].astype(np.intp)
            cells = block * len(levels) + other + width * np.arange(len(block))[:, None]
            counts = np.bincount(cells.ravel(), minlength=width * len(block)).reshape(-1, width)
            entropies.append(entr(counts / len(other)).sum(axis=1))
        return np.concatenate(entropies)


def entropy(codes: np.ndarray) -> float:
    return float(entr(np.bincount(codes) / len(codes)).sum())


def mrmr(problem: Problem, settings: InformationSettings, rng: np.random.Generator) -> Selection:
    """Minimum redundancy, maximum relevance, by mutual information (Peng, Long and Ding 2005)."""
    table = _DiscreteTable(problem, settings.bins)

    def merits(order: list[int]) -> Iterator[np.ndarray]:
        redundancy = np.zeros(problem.n_features)
        while True:
            yield table.relevance - redundancy / max(len(order), 1)
            redundancy += table.mutual_info(table.codes[order[-1]])

    return keep_first(problem, settings, _greedy_order(problem, table, merits, settings.size or _MAX_STEPS))


def jmi(problem: Problem, settings: InformationSettings, rng: np.random.Generator) -> Selection:
    """Joint mutual information: adds the feature most informative in pairs (Yang and Moody 1999)."""
    table = _DiscreteTable(problem, settings.bins)

    def merits(order: list[int]) -> Iterator[np.ndarray]:
        yield table.relevance
        total = np.zeros(problem.n_features)
        while True:  # I(x, s; y) = I(x; s, y) - I(x; s) + a term that is the same for all x
            last = table.codes[order[-1]]
            total += table.mutual_info(table.target * _MAX_LEVELS + last) - table.mutual_info(last)
            yield total

    return keep_first(problem, settings, _greedy_order(problem, table, merits, settings.size or _MAX_STEPS))


def cfs(problem: Problem, settings: InformationSettings, rng: np.random.Generator) -> Selection:
    """Correlation-based selection: relevant, non-redundant features; it chooses the size (Hall 1999)."""
    table, history = _DiscreteTable(problem, settings.bins), list[float]()

    def uncertainty(codes: np.ndarray) -> np.ndarray:
        """The symmetrical uncertainty of each feature with a column."""
        both = table.entropies + entropy(codes)
        return 2 * table.mutual_info(codes) / np.where(both > 0, both, 1)

    def merits(order: list[int]) -> Iterator[np.ndarray]:
        with_target, with_chosen, among_chosen = uncertainty(table.target), np.zeros(problem.n_features), 0.0
        while settings.size or not history or len(history) - 1 - np.argmax(history) < _CFS_PATIENCE:
            redundancy = len(order) + 1 + 2 * (among_chosen + with_chosen)
            yield (merit := (with_target[order].sum() + with_target) / np.sqrt(redundancy))
            history.append(merit[order[-1]].round(12) if len(order) >= problem.constraints.keep.sum() else 0)
            among_chosen += with_chosen[order[-1]]
            with_chosen += uncertainty(table.codes[order[-1]])

    order = _greedy_order(problem, table, merits, settings.size or problem.n_features)
    if settings.size:
        return keep_first(problem, settings, order)
    best = np.isin(np.arange(problem.n_features), order[: np.argmax(history or [0]) + 1])
    size = int(problem.constraints.complete_bundles(best).sum())
    return keep_first(problem, settings.model_copy(update={"size": size}), order)


def _greedy_order(
    problem: Problem, table: _DiscreteTable, merits: Callable[[list[int]], Iterator[np.ndarray]], steps: int
) -> np.ndarray:
    """Greedy forward selection: the features of `keep`, then the non-constant ones in the order chosen.

    `merits` is given the growing list of chosen features, and yields each feature's merit as the next one.
    """
    kept, order = problem.constraints.keep.nonzero()[0], list[int]()
    available = table.varying | problem.constraints.keep
    for merit in merits(order):
        merit = np.where(available, merit.round(12), -np.inf)  # so float error cannot break a tie
        if not available.any() or len(order) >= max(steps, len(kept)):
            break
        order.append(int(kept[len(order)] if len(order) < len(kept) else merit.argmax()))
        available[order[-1]] = False
    rest = np.argsort(-merit, kind="stable")
    return np.concatenate([np.array(order, np.intp), rest[available[rest]]])
