"""Which subsets are allowed, and what they cost."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import inf
from typing import NamedTuple, Self

import numpy as np

from fsopt.scoring.packing import packed

_SLACK = 1 + 1e-12  # 0.1 + 0.2 must fit in 0.3
_COST_DECIMALS = 9  # so that the order of a sum cannot break a tie


class Ladder(NamedTuple):
    """Nested allowed subsets: the first `size` features of `order`, for each of `sizes`."""

    order: np.ndarray
    sizes: np.ndarray  # rising

    def masks(self, sizes: np.ndarray, n_features: int) -> np.ndarray:
        rank = np.full(n_features, n_features)
        rank[self.order] = np.arange(len(self.order))
        return rank < np.asarray(sizes)[:, None]


@dataclass(frozen=True, eq=False)
class Constraints:
    """A subset holds every feature of `keep`, has `smallest` to `largest` features, costs at most `max_cost`
    and splits no bundle. A feature in no bundle counts as a bundle of one.
    """

    keep: np.ndarray  # (features,) bool; whole bundles
    smallest: int  # at least 1, and at least the number kept
    largest: int  # at most the number of features
    prices: np.ndarray | None = None  # (features,); None if each costs 1
    max_cost: float = inf  # only with prices
    leaders: np.ndarray | None = None  # (features,): the first feature of each one's bundle; None if none

    def cost(self, masks: np.ndarray) -> np.ndarray:
        """What each of the masks costs: without prices, its size."""
        return sizes_of(masks) if self.prices is None else (masks @ self.prices).round(_COST_DECIMALS)

    def allow(self, masks: np.ndarray) -> np.ndarray:
        """Whether each of the masks is allowed."""
        allowed = self._allowed_sizes[sizes_of(masks)]
        if len(self._kept):
            allowed &= masks[:, self._kept].all(axis=1)
        if self.max_cost < inf:
            allowed &= masks @ self.prices <= self.purse
        if self.leaders is not None:
            allowed &= (masks == self.led(masks)).all(axis=1)
        return allowed

    def exceed(self, masks: np.ndarray) -> np.ndarray:
        """Whether each of the masks is too large or too dear."""
        large = sizes_of(masks) > self.largest
        return large if self.max_cost == inf else large | (masks @ self.prices > self.purse)

    def additions(self, mask: np.ndarray) -> np.ndarray:
        """The mask of the other features whose bundle there is still room and money for."""
        fits = ~mask & (self.bundle_sizes <= self.largest - np.count_nonzero(mask))
        return (
            fits if self.max_cost == inf else fits & (mask @ self.prices + self.bundle_prices <= self.purse)
        )

    def whole(self, masks: np.ndarray) -> np.ndarray:
        """The masks, or one mask, with all of each bundle that it holds a part of."""
        if self.leaders is None:
            return masks
        *rows, features = masks.nonzero()
        touched = np.zeros_like(masks)
        touched[*rows, self.leaders[features]] = True
        return self.led(touched)

    def led(self, masks: np.ndarray) -> np.ndarray:
        """The masks, or one mask, with each bundle in or out as its first feature is.

        One bit then stands for a bundle, so a search changes it as readily as a single feature.
        """
        return masks if self.leaders is None else masks.take(self.leaders, axis=-1)

    def repair(
        self, masks: np.ndarray, rng: np.random.Generator, priority: np.ndarray | None = None
    ) -> np.ndarray:
        """Allowed masks near these. Features of higher `priority` are the first in and the last out.

        `priority` is (features,) or (candidates, features); ties, or all if it is None, fall at random.
        A bundle follows its first feature; pass `whole(masks)` to have it follow any.
        """
        masks = self.led(masks) | self.keep
        wrong = (~self.allow(masks)).nonzero()[0]
        if not len(wrong):
            return masks
        merit = rng.random((len(wrong), masks.shape[1]))
        if priority is not None:
            merit *= 1e-9
            merit += _within_one(np.broadcast_to(priority, masks.shape)[wrong])
        merit += 2 * (masks[wrong].view(np.int8) + self.keep)  # kept, then chosen, then the others
        if self.by_size_alone:
            wanted = sizes_of(masks[wrong]).clip(self.smallest, self.largest)
            order = np.argpartition(-merit, np.unique(wanted) - 1, axis=1)
            masks[wrong[:, None], order] = np.arange(masks.shape[1]) < wanted[:, None]
        else:
            for row, order in zip(wrong, np.argsort(-merit, axis=1), strict=True):
                masks[row] = self._with(self._packed(order, masks[row]))
        return masks

    def along(self, order: np.ndarray) -> Ladder:
        """The allowed subsets met by adding features in this order, the best first, to the kept ones.

        A bundle comes in where its first-met feature stands, and one that does not fit is passed over.
        Features that `order` lacks come in only if no allowed subset does without them.
        """
        listed = np.zeros_like(self.keep)
        listed[order] = True
        order = np.concatenate([order, (~listed).nonzero()[0]]).astype(np.intp)
        if self.by_size_alone:
            count = np.clip(np.count_nonzero(listed | self.keep), self.smallest, self.largest)
            added = order[~self.keep[order]][: count - len(self._kept)]
        else:
            added = self._packed(order, self.whole(listed))
        turn = np.where(self.keep, -1, len(order))
        turn[added] = np.arange(len(added))
        sizes = len(self._kept) + np.concatenate([[0], self.bundle_sizes[added].cumsum()])
        return Ladder(self.led(turn).argsort(kind="stable")[: sizes[-1]], sizes[sizes >= self.smallest])

    def least(self, preferred: np.ndarray) -> np.ndarray | None:
        """A small allowed mask, of `preferred` features where it can be; None if none is allowed."""
        mask = self._with(self._packed(np.argsort(~preferred, kind="stable"), self.keep))
        return mask if self.allow(mask[None])[0] else None

    def within(self, features: np.ndarray) -> Self:
        """The constraints on the features of a mask, which holds the kept ones and whole bundles."""
        available = int(features.sum())
        smallest = min(max(self.smallest, len(self._kept), 1), available)
        return replace(
            self,
            keep=self.keep[features],
            smallest=smallest,
            largest=min(max(self.largest, smallest), available),
            prices=None if self.prices is None else self.prices[features],
            leaders=None if self.leaders is None else (features.cumsum() - 1)[self.leaders[features]],
        )

    @property
    def by_size_alone(self) -> bool:
        """Whether any features that join the kept ones are allowed, if their number is."""
        return self.leaders is None and self.max_cost == inf

    @property
    def purse(self) -> float:
        """`max_cost`, with room for the rounding of a sum."""
        return self.max_cost * _SLACK

    @cached_property
    def largest_share(self) -> float:
        """About the largest share of the features that a random subset may hold."""
        return min(self.largest / len(self.keep), self.max_cost / self.total_cost if self.total_cost else 1)

    @cached_property
    def total_cost(self) -> float:
        return float(len(self.keep) if self.prices is None else self.prices.sum())

    @cached_property
    def leads(self) -> np.ndarray:
        """The mask of the first feature of each bundle."""
        positions = np.arange(len(self.keep))
        return self.led(positions) == positions

    @cached_property
    def bundle_sizes(self) -> np.ndarray:
        """For each feature, the size of its bundle."""
        return self.led(np.bincount(self.led(np.arange(len(self.keep)))))

    @cached_property
    def bundle_prices(self) -> np.ndarray:
        """For each feature, the cost of its bundle."""
        return self.led(np.bincount(self.led(np.arange(len(self.keep))), self.prices)).astype(float)

    @cached_property
    def _allowed_sizes(self) -> np.ndarray:
        sizes = np.arange(len(self.keep) + 1)
        return (sizes >= self.smallest) & (sizes <= self.largest)

    @cached_property
    def _kept(self) -> np.ndarray:
        return self.keep.nonzero()[0]

    def _packed(self, order: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """The first features of the bundles that join the kept ones, in the order in which they do."""
        firsts = order[~self.keep[order]]
        if self.leaders is not None:
            firsts = self.leaders[firsts]
            firsts = firsts[np.sort(np.unique(firsts, return_index=True)[1])]
        need, room = max(0, self.smallest - len(self._kept)), self.largest - len(self._kept)
        money = self.purse - self.bundle_prices @ (self.keep & self.leads)
        sizes, prices = self.bundle_sizes[firsts], self.bundle_prices[firsts]
        return firsts[packed(sizes, prices, wanted[firsts], need, room, money)]

    def _with(self, firsts: np.ndarray) -> np.ndarray:
        mask = self.keep.copy()
        mask[firsts] = True
        return self.led(mask)


def sizes_of(masks: np.ndarray) -> np.ndarray:
    """`masks.sum(axis=1)`, several times as fast: a search's loop counts each candidate more than once."""
    if len(masks) == 1:
        return np.array([np.count_nonzero(masks)])
    return masks.astype(np.float32).dot(_ones(masks.shape[1])).astype(np.intp)


@lru_cache(4)
def _ones(count: int) -> np.ndarray:
    return np.ones(count, np.float32)


def _within_one(priority: np.ndarray) -> np.ndarray:
    """Numbers in [0, 1], in the same order."""
    if priority.dtype == bool:
        return priority
    spread = np.arcsinh(priority.astype(float).clip(-1e30, 1e30))  # extremes must not flatten the rest
    return (spread - spread.min()) / (np.ptp(spread) or 1)
