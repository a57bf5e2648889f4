"""Branch and bound for a minimum-cost hitting set: the cheapest features that intersect every given set."""

import numpy as np

from fsopt.algorithms.rough_sets.bitsets import NONE, ONE, pack
from fsopt.jit import kernel
from fsopt.learners.simd import lowest_bit, popcount

_MAX_WORDS = 2**21  # the memory limit for the stored sets
_WORDS_PER_CALL = 2**23  # words read in one kernel call, which takes some milliseconds


class HittingSetSearch:
    """A depth-first search that can be paused, and then given more sets or a lower cost limit.

    Neither change makes a pruned branch feasible again, so the search never has to restart.
    """

    def __init__(
        self, sets: np.ndarray, allowed: np.ndarray, size: int, sizes: np.ndarray, costs: np.ndarray
    ) -> None:
        """Search `allowed` for features whose `sizes` sum to at most `size`. `sets` must not be empty."""
        self.nodes, self._max_features = 0, size
        self._loads, self._limits = np.column_stack([sizes, costs]), np.array([size, np.inf])
        self._cheapest = costs.min(initial=np.inf, where=allowed)
        self._sets, self._depth = sets.copy(), 0
        # For each depth: the feature chosen, the features not yet ruled out, and the branches still to try.
        self._path = np.zeros(size + 1, np.int64)
        self._allowed = np.tile(pack(allowed), (size + 1, 1))
        self._untried = np.zeros_like(self._allowed)
        self._untried[0] = sets[np.bitwise_count(sets).sum(axis=1).argmin()] & self._allowed[0]

    @property
    def finished(self) -> bool:
        return self._depth < 0

    def limit_cost(self, max_cost: float) -> None:
        """From now on, accept only solutions that cost at most `max_cost`."""
        self._limits[1] = max_cost
        if self._cheapest > 0 and max_cost < np.inf:
            self._max_features = min(self._max_features, int(max_cost / self._cheapest))

    def add(self, sets: np.ndarray) -> None:
        """Add sets to hit. Old ones may be dropped, so the caller adds again any that a solution misses."""
        self._sets = np.concatenate([sets, self._sets[: _MAX_WORDS // sets.shape[1]]])

    def advance(self, max_nodes: float) -> np.ndarray | None:
        """Search briefly, and return a hitting set or None. After one, add a set or lower the limit."""
        ends = np.full(len(self._path) + 1, len(self._sets))
        self._depth, nodes, found = _search(
            self._sets, self._path, self._allowed, self._untried, ends, self._depth, self._max_features,
            self._loads, self._limits, int(min(max_nodes, _WORDS_PER_CALL)),
        )  # fmt: skip
        self.nodes += nodes
        return self._path[: self._depth + 1].copy() if found else None


@kernel
def _search(
    sets: np.ndarray,
    path: np.ndarray,
    allowed: np.ndarray,
    untried: np.ndarray,
    ends: np.ndarray,
    depth: int,
    size: int,
    loads: np.ndarray,
    limits: np.ndarray,
    max_nodes: int,
) -> tuple[int, int, bool]:
    """Resume at `depth`, mutating the arrays. Returns the depth, the nodes and whether it has a solution.

    `sets[:ends[k]]` are the sets that the first k features of the path do not hit.
    """
    for k in range(depth):
        ends[k + 1] = _partition_missed(sets, ends[k], path[k])
    nodes = work = 0
    while depth >= 0 and nodes < max_nodes and work < _WORDS_PER_CALL:
        w = 0
        while w < sets.shape[1] and not untried[depth, w]:
            w += 1
        if w == sets.shape[1] or depth >= size:
            depth -= 1
            continue
        position = lowest_bit(untried[depth, w])
        path[depth] = 64 * w + position
        ends[depth + 1] = _partition_missed(sets, ends[depth], path[depth])
        nodes, work = nodes + 1, work + (ends[depth] + 1) * sets.shape[1]
        fits = _fits(path[: depth + 1], loads, limits)
        if fits and ends[depth + 1] == 0:
            return depth, nodes, True  # the branch stays open, in case more sets are added
        untried[depth, w] ^= ONE << np.uint64(position)
        allowed[depth, w] ^= ONE << np.uint64(position)  # so no subset is visited twice
        if not fits:
            continue
        depth += 1
        for w in range(sets.shape[1]):
            allowed[depth, w] = allowed[depth - 1, w]
        _choose_branches(sets, ends[depth], allowed[depth], size - depth, untried[depth])
    return depth, nodes, False


@kernel
def _fits(features: np.ndarray, loads: np.ndarray, limits: np.ndarray) -> bool:
    """Whether the features' sizes and costs, the two columns of `loads`, sum to within the limits."""
    size = cost = 0.0
    for feature in features:
        size, cost = size + loads[feature, 0], cost + loads[feature, 1]
    return size <= limits[0] and cost <= limits[1]


@kernel
def _partition_missed(sets: np.ndarray, end: int, feature: int) -> int:
    """Move the sets in `sets[:end]` that lack `feature` to the front, and return their number."""
    word, bit, missed = feature // 64, ONE << np.uint64(feature % 64), 0
    for s in range(end):
        if not sets[s, word] & bit:
            for w in range(sets.shape[1]):
                sets[missed, w], sets[s, w] = sets[s, w], sets[missed, w]
            missed += 1
    return missed


@kernel
def _choose_branches(sets: np.ndarray, end: int, allowed: np.ndarray, room: int, out: np.ndarray) -> None:
    """Write to `out` the features to branch on; none if `room` more features cannot hit `sets[:end]`."""
    if room <= 1:  # the last feature must be in every set
        for w in range(len(out)):
            common, s = allowed[w] if room else NONE, 0
            while common and s < end:
                common, s = common & sets[s, w], s + 1
            out[w] = common
        return
    # Disjoint sets need one feature each, which is a lower bound. `out` holds their union in this loop.
    for w in range(len(out)):
        out[w] = NONE
    disjoint, smallest, fewest = 0, 0, 64 * len(out) + 1
    for s in range(end):
        members, shared = 0, NONE
        for w in range(len(out)):
            members += popcount(sets[s, w] & allowed[w])
            shared |= sets[s, w] & out[w]
        if members < fewest:
            smallest, fewest = s, members
        if not shared:
            disjoint += 1
            for w in range(len(out)):
                out[w] |= sets[s, w] & allowed[w]
    for w in range(len(out)):
        out[w] = sets[smallest, w] & allowed[w] if disjoint <= room else NONE
