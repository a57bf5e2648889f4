"""Filters that add features one by one, by what each tells of the target beside those before it."""

from collections.abc import Callable, Iterator

import numpy as np
from pydantic import Field
from scipy.special import entr

from fsopt.algorithms.filters.ranked import FilterSettings, keep_first
from fsopt.algorithms.filters.rankings import discretised
from fsopt.scoring.problem import Problem, Selection

_STEPS = 100  # without a `size`; each reads the whole table. The other features follow by their last merit
_MAX_LEVELS = 64  # of a feature; its rarer categories count as one
_CELLS_AT_ONCE = 2**22
_STALE_STEPS = 5  # without a better subset end CFS, as in Hall's thesis


class InformationSettings(FilterSettings):
    bins: int | None = Field(None, ge=2, le=_MAX_LEVELS - 1)
    """Equally full bins that numbers are cut into. Unset: the cube root of the row count, from 2 to 32."""


class _Table:
    """The features and the target as codes, and their entropies in nats."""

    def __init__(self, problem: Problem, bins: int | None) -> None:
        columns, self.target = discretised(problem.data, bins)
        self.codes = np.array([np.minimum(codes, _MAX_LEVELS - 1).astype(np.uint8) for codes in columns])
        self.entropies = self._entropies_with(np.zeros_like(self.target))
        self.varying = self.entropies > 0
        self.relevance = self.shared_with(self.target)

    def shared_with(self, other: np.ndarray) -> np.ndarray:
        """The mutual information of each feature with a column of codes."""
        return self.entropies + entropy(other) - self._entropies_with(other)

    def _entropies_with(self, other: np.ndarray) -> np.ndarray:
        """The entropy of each feature paired with a column of codes."""
        levels, other = np.unique(other, return_inverse=True)
        width, found = len(levels) * (int(self.codes.max()) + 1), []
        step = max(1, _CELLS_AT_ONCE // max(width, len(other)))
        for start in range(0, len(self.codes), step):
            block = self.codes[start : start + step].astype(np.intp)
            cells = block * len(levels) + other + width * np.arange(len(block))[:, None]
            counts = np.bincount(cells.ravel(), minlength=width * len(block)).reshape(-1, width)
            found.append(entr(counts / len(other)).sum(axis=1))
        return np.concatenate(found)


def entropy(codes: np.ndarray) -> float:
    return float(entr(np.bincount(codes) / len(codes)).sum())


def mrmr(problem: Problem, settings: InformationSettings, rng: np.random.Generator) -> Selection:
    """Adds the feature of most relevance less mean redundancy (Peng, Long and Ding 2005)."""
    table = _Table(problem, settings.bins)

    def merits(order: list[int]) -> Iterator[np.ndarray]:
        redundancy = np.zeros(problem.n_features)
        while True:
            yield table.relevance - redundancy / max(len(order), 1)
            redundancy += table.shared_with(table.codes[order[-1]])

    return keep_first(problem, settings, _greedy(problem, table, merits, settings.size or _STEPS))


def jmi(problem: Problem, settings: InformationSettings, rng: np.random.Generator) -> Selection:
    """Adds the feature that tells most when paired with each one before it (Yang and Moody 1999)."""
    table = _Table(problem, settings.bins)

    def merits(order: list[int]) -> Iterator[np.ndarray]:
        yield table.relevance
        total = np.zeros(problem.n_features)
        while True:  # I(x, s; y) is I(x; s, y) - I(x; s), and a term that is the same for all x
            last = table.codes[order[-1]]
            total += table.shared_with(table.target * _MAX_LEVELS + last) - table.shared_with(last)
            yield total

    return keep_first(problem, settings, _greedy(problem, table, merits, settings.size or _STEPS))


def cfs(problem: Problem, settings: InformationSettings, rng: np.random.Generator) -> Selection:
    """Keeps a subset that goes with the target and little with itself; it sets its own size (Hall 1999)."""
    table, path = _Table(problem, settings.bins), list[float]()

    def uncertainty(codes: np.ndarray) -> np.ndarray:
        """The symmetrical uncertainty of each feature with a column."""
        both = table.entropies + entropy(codes)
        return 2 * table.shared_with(codes) / np.where(both > 0, both, 1)

    def merits(order: list[int]) -> Iterator[np.ndarray]:
        with_target, with_chosen, among_chosen = uncertainty(table.target), np.zeros(problem.n_features), 0.0
        while settings.size or not path or len(path) - 1 - np.argmax(path) < _STALE_STEPS:
            redundancy = len(order) + 1 + 2 * (among_chosen + with_chosen)
            yield (merit := (with_target[order].sum() + with_target) / np.sqrt(redundancy))
            path.append(merit[order[-1]].round(12) if len(order) >= problem.constraints.keep.sum() else 0)
            among_chosen += with_chosen[order[-1]]
            with_chosen += uncertainty(table.codes[order[-1]])

    order = _greedy(problem, table, merits, settings.size or problem.n_features)
    if settings.size:
        return keep_first(problem, settings, order)
    best = np.isin(np.arange(problem.n_features), order[: np.argmax(path or [0]) + 1])
    size = int(problem.constraints.whole(best).sum())
    return keep_first(problem, settings.model_copy(update={"size": size}), order)


def _greedy(
    problem: Problem, table: _Table, merits: Callable[[list[int]], Iterator[np.ndarray]], steps: int
) -> np.ndarray:
    """The varying features in the order chosen, after the kept ones.

    `merits` gets the order as it grows, and yields each feature's merit as its next member.
    """
    kept, order = problem.constraints.keep.nonzero()[0], list[int]()
    left = table.varying | problem.constraints.keep
    for merit in merits(order):
        merit = np.where(left, merit.round(12), -np.inf)  # so that rounding cannot break a tie
        if not left.any() or len(order) >= max(steps, len(kept)):
            break
        order.append(int(kept[len(order)] if len(order) < len(kept) else merit.argmax()))
        left[order[-1]] = False
    rest = np.argsort(-merit, kind="stable")
    return np.concatenate([np.array(order, np.intp), rest[left[rest]]])
