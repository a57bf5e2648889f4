"""Branch and bound for a least hitting set: the cheapest features that meet each of many sets."""

import numpy as np

from fsopt.algorithms.rough_sets.bits import NONE, ONE, count, lowest, pack
from fsopt.jit import kernel

_MAX_WORDS = 2**21  # of the sets that are remembered
_WORK = 2**23  # words read in one kernel call: some milliseconds


class HittingSets:
    """A depth-first search that can be paused, and given more sets or less money as it goes.

    Neither change revives a branch that was cut, so the search never starts again.
    """

    def __init__(
        self, sets: np.ndarray, allowed: np.ndarray, size: int, sizes: np.ndarray, prices: np.ndarray
    ) -> None:
        """Look among `allowed` for features whose `sizes` sum to at most `size`. Give one set or more."""
        self.nodes, self._most = 0, size  # the most features in a find
        self._loads, self._limits = np.column_stack([sizes, prices]), np.array([size, np.inf])
        self._cheapest = prices.min(initial=np.inf, where=allowed)
        self._sets, self._depth = sets.copy(), 0
        # By depth: the feature taken, those not yet ruled out, and those still to try.
        self._path = np.zeros(size + 1, np.int64)
        self._allowed = np.tile(pack(allowed), (size + 1, 1))
        self._untried = np.zeros_like(self._allowed)
        self._untried[0] = sets[np.bitwise_count(sets).sum(axis=1).argmin()] & self._allowed[0]

    @property
    def finished(self) -> bool:
        return self._depth < 0

    def spend_at_most(self, money: float) -> None:
        """From now on, find only features whose prices sum to no more than this."""
        self._limits[1] = money
        if self._cheapest > 0 and money < np.inf:
            self._most = min(self._most, int(money / self._cheapest))

    def add(self, sets: np.ndarray) -> None:
        """More sets to meet. Old ones may be forgotten: the caller sends back any that a find misses."""
        self._sets = np.concatenate([sets, self._sets[: _MAX_WORDS // sets.shape[1]]])

    def advance(self, max_nodes: float) -> np.ndarray | None:
        """Search for a moment. After a find, which meets all sets, add one or lower the money."""
        ends = np.full(len(self._path) + 1, len(self._sets))
        self._depth, nodes, found = _search(
            self._sets, self._path, self._allowed, self._untried, ends, self._depth, self._most,
            self._loads, self._limits, int(min(max_nodes, _WORK)),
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
    """Go on from `depth`, mutating every array; return the depth, the nodes, and if the last is a find.

    `sets[:ends[k]]` are those that the first k features of the path miss.
    """
    for k in range(depth):
        ends[k + 1] = _missed_first(sets, ends[k], path[k])
    nodes = work = 0
    while depth >= 0 and nodes < max_nodes and work < _WORK:
        w = 0
        while w < sets.shape[1] and not untried[depth, w]:
            w += 1
        if w == sets.shape[1] or depth >= size:
            depth -= 1
            continue
        position = lowest(untried[depth, w])
        path[depth] = 64 * w + position
        ends[depth + 1] = _missed_first(sets, ends[depth], path[depth])
        nodes, work = nodes + 1, work + (ends[depth] + 1) * sets.shape[1]
        fits = _fits(path[: depth + 1], loads, limits)
        if fits and ends[depth + 1] == 0:
            return depth, nodes, True  # still untried, in case more sets come
        untried[depth, w] ^= ONE << np.uint64(position)
        allowed[depth, w] ^= ONE << np.uint64(position)  # later branches leave it out: no subset comes twice
        if not fits:
            continue
        depth += 1
        for w in range(sets.shape[1]):
            allowed[depth, w] = allowed[depth - 1, w]
        _branches(sets, ends[depth], allowed[depth], size - depth, untried[depth])
    return depth, nodes, False


@kernel
def _fits(features: np.ndarray, loads: np.ndarray, limits: np.ndarray) -> bool:
    """Whether the features' sizes and prices, the two columns of `loads`, sum to within the limits."""
    size = cost = 0.0
    for feature in features:
        size, cost = size + loads[feature, 0], cost + loads[feature, 1]
    return size <= limits[0] and cost <= limits[1]


@kernel
def _missed_first(sets: np.ndarray, end: int, feature: int) -> int:
    """Move those of `sets[:end]` that lack `feature` to the front, and count them."""
    word, bit, missed = feature // 64, ONE << np.uint64(feature % 64), 0
    for s in range(end):
        if not sets[s, word] & bit:
            for w in range(sets.shape[1]):
                sets[missed, w], sets[s, w] = sets[s, w], sets[missed, w]
            missed += 1
    return missed


@kernel
def _branches(sets: np.ndarray, end: int, allowed: np.ndarray, room: int, out: np.ndarray) -> None:
    """Write to `out` features of which one is needed to meet `sets[:end]` with `room` more, if any can."""
    if room <= 1:  # the last feature must be in every set
        for w in range(len(out)):
            common, s = allowed[w] if room else NONE, 0
            while common and s < end:
                common, s = common & sets[s, w], s + 1
            out[w] = common
        return
    # Sets that share no feature need one each, which bounds the size. `out` holds their union meanwhile.
    for w in range(len(out)):
        out[w] = NONE
    disjoint, smallest, fewest = 0, 0, 64 * len(out) + 1
    for s in range(end):
        members, shared = 0, NONE
        for w in range(len(out)):
            members += count(sets[s, w] & allowed[w])
            shared |= sets[s, w] & out[w]
        if members < fewest:
            smallest, fewest = s, members
        if not shared:
            disjoint += 1
            for w in range(len(out)):
                out[w] |= sets[s, w] & allowed[w]
    for w in range(len(out)):
        out[w] = sets[smallest, w] & allowed[w] if disjoint <= room else NONE
