"""Constraints on feature subsets (size, cost, required features, bundles), and a repair operator."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import inf
from typing import NamedTuple, Self

import numpy as np

from fsopt.scoring.packing import pack_greedily

_COST_TOLERANCE = 1 + 1e-12  # relative, so that 0.1 + 0.2 fits a limit of 0.3
_COST_DECIMALS = 9  # costs are rounded so that the order of summation cannot break a tie


class NestedSubsets(NamedTuple):
    """Nested allowed subsets: the first `size` features of `order`, for each of `sizes`."""

    order: np.ndarray
    sizes: np.ndarray  # increasing

    def masks(self, sizes: np.ndarray, n_features: int) -> np.ndarray:
        rank = np.full(n_features, n_features)
        rank[self.order] = np.arange(len(self.order))
        return rank < np.asarray(sizes)[:, None]


@dataclass(frozen=True, eq=False)
class Constraints:
    """The limits on a subset: it contains `keep`, meets the size and cost limits, and splits no bundle.

    A bundle is a group of features that are selected or dropped together. Its head is its first feature. A
    feature in no bundle counts as a bundle of one.
    """

    keep: np.ndarray  # (features,) bool; never splits a bundle
    smallest: int  # at least 1, and at least the number kept
    largest: int  # at most the number of features
    costs: np.ndarray | None = None  # (features,); None if every feature costs 1
    max_cost: float = inf  # finite only if `costs` is set
    heads: np.ndarray | None = None  # (features,): each feature's head; None without bundles

    def cost(self, masks: np.ndarray) -> np.ndarray:
        """The total cost of each mask. Without `costs`, this is its number of features."""
        return subset_sizes(masks) if self.costs is None else (masks @ self.costs).round(_COST_DECIMALS)

    def allows(self, masks: np.ndarray) -> np.ndarray:
        """Whether each mask meets all of the constraints."""
        allowed = self._allowed_sizes[subset_sizes(masks)]
        if len(self._kept):
            allowed &= masks[:, self._kept].all(axis=1)
        if self.max_cost < inf:
            allowed &= masks @ self.costs <= self.cost_limit
        if self.heads is not None:
            allowed &= (masks == self.follow_heads(masks)).all(axis=1)
        return allowed

    def exceeds_limits(self, masks: np.ndarray) -> np.ndarray:
        """Whether each mask has too many features or costs too much."""
        large = subset_sizes(masks) > self.largest
        return large if self.max_cost == inf else large | (masks @ self.costs > self.cost_limit)

    def additions(self, mask: np.ndarray) -> np.ndarray:
        """The mask of the unselected features whose bundle can be added within the size and cost limits."""
        fits = ~mask & (self.bundle_sizes <= self.largest - np.count_nonzero(mask))
        return (
            fits
            if self.max_cost == inf
            else fits & (mask @ self.costs + self.bundle_costs <= self.cost_limit)
        )

    def complete_bundles(self, masks: np.ndarray) -> np.ndarray:
        """Extend one or more masks so that each partly selected bundle is selected in full."""
        if self.heads is None:
            return masks
        *rows, features = masks.nonzero()
        touched = np.zeros_like(masks)
        touched[*rows, self.heads[features]] = True
        return self.follow_heads(touched)

    def follow_heads(self, masks: np.ndarray) -> np.ndarray:
        """Select or drop each bundle of one or more masks according to the bit of its head.

        One bit then controls a whole bundle, so a search flips a bundle as easily as a single feature.
        """
        return masks if self.heads is None else masks.take(self.heads, axis=-1)

    def repair(
        self, masks: np.ndarray, rng: np.random.Generator, priority: np.ndarray | None = None
    ) -> np.ndarray:
        """Change masks a little so that they meet the constraints.

        Features of higher `priority`, of shape (features,) or (candidates, features), are added first and
        removed last. Equal priorities are ordered at random, and so are all features if it is None. A bundle
        follows its head; apply `complete_bundles` first to select it when any member is selected.
        """
        masks = self.follow_heads(masks) | self.keep
        invalid = (~self.allows(masks)).nonzero()[0]
        if not len(invalid):
            return masks
        rank_key = rng.random((len(invalid), masks.shape[1]))
        if priority is not None:
            rank_key *= 1e-9
            rank_key += _rescale(np.broadcast_to(priority, masks.shape)[invalid])
        rank_key += 2 * (masks[invalid].view(np.int8) + self.keep)  # required, then selected, then the rest
        if self.by_size_alone:
            target_sizes = subset_sizes(masks[invalid]).clip(self.smallest, self.largest)
            order = np.argpartition(-rank_key, np.unique(target_sizes) - 1, axis=1)
            masks[invalid[:, None], order] = np.arange(masks.shape[1]) < target_sizes[:, None]
        else:
            for row, order in zip(invalid, np.argsort(-rank_key, axis=1), strict=True):
                masks[row] = self._mask_with(self._pack(order, masks[row]))
        return masks

    def nested_subsets(self, order: np.ndarray) -> NestedSubsets:
        """The allowed subsets that result from adding features to `keep` in this order, best first.

        A bundle is added at the position of its earliest member, and is skipped if it does not fit. Features
        that are not in `order` are added only if no subset would be allowed without them.
        """
        listed = np.zeros_like(self.keep)
        listed[order] = True
        order = np.concatenate([order, (~listed).nonzero()[0]]).astype(np.intp)
        if self.by_size_alone:
            count = np.clip(np.count_nonzero(listed | self.keep), self.smallest, self.largest)
            added = order[~self.keep[order]][: count - len(self._kept)]
        else:
            added = self._pack(order, self.complete_bundles(listed))
        step = np.where(self.keep, -1, len(order))
        step[added] = np.arange(len(added))
        sizes = len(self._kept) + np.concatenate([[0], self.bundle_sizes[added].cumsum()])
        return NestedSubsets(
            self.follow_heads(step).argsort(kind="stable")[: sizes[-1]], sizes[sizes >= self.smallest]
        )

    def minimal_subset(self, preferred: np.ndarray) -> np.ndarray | None:
        """A small allowed mask that uses `preferred` features where possible, or None if there is none."""
        mask = self._mask_with(self._pack(np.argsort(~preferred, kind="stable"), self.keep))
        return mask if self.allows(mask[None])[0] else None

    def restrict_to(self, features: np.ndarray) -> Self:
        """The constraints on the features of a mask, which must contain `keep` and split no bundle."""
        available = int(features.sum())
        smallest = min(max(self.smallest, len(self._kept), 1), available)
        return replace(
            self,
            keep=self.keep[features],
            smallest=smallest,
            largest=min(max(self.largest, smallest), available),
            costs=None if self.costs is None else self.costs[features],
            heads=None if self.heads is None else (features.cumsum() - 1)[self.heads[features]],
        )

    @property
    def by_size_alone(self) -> bool:
        """Whether only `keep` and the size limits apply: there are no bundles and no cost limit."""
        return self.heads is None and self.max_cost == inf

    @property
    def cost_limit(self) -> float:
        """`max_cost` plus a tolerance for floating-point error in a sum."""
        return self.max_cost * _COST_TOLERANCE

    @cached_property
    def largest_share(self) -> float:
        """Roughly the largest fraction of the features that a random subset can hold within the limits."""
        return min(self.largest / len(self.keep), self.max_cost / self.total_cost if self.total_cost else 1)

    @cached_property
    def total_cost(self) -> float:
        return float(len(self.keep) if self.costs is None else self.costs.sum())

    @cached_property
    def is_head(self) -> np.ndarray:
        """The mask of the features that are the head of their bundle."""
        positions = np.arange(len(self.keep))
        return self.follow_heads(positions) == positions

    @cached_property
    def bundle_sizes(self) -> np.ndarray:
        """For each feature, the size of its bundle."""
        return self.follow_heads(np.bincount(self.follow_heads(np.arange(len(self.keep)))))

    @cached_property
    def bundle_costs(self) -> np.ndarray:
        """For each feature, the cost of its bundle."""
        return self.follow_heads(
            np.bincount(self.follow_heads(np.arange(len(self.keep))), self.costs)
        ).astype(float)

    @cached_property
    def _allowed_sizes(self) -> np.ndarray:
        sizes = np.arange(len(self.keep) + 1)
        return (sizes >= self.smallest) & (sizes <= self.largest)

    @cached_property
    def _kept(self) -> np.ndarray:
        return self.keep.nonzero()[0]

    def _pack(self, order: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """The heads of the bundles that greedy packing adds to `keep`, in the order of addition."""
        heads = order[~self.keep[order]]
        if self.heads is not None:
            heads = self.heads[heads]
            heads = heads[np.sort(np.unique(heads, return_index=True)[1])]
        min_size, max_size = max(0, self.smallest - len(self._kept)), self.largest - len(self._kept)
        max_cost = self.cost_limit - self.bundle_costs @ (self.keep & self.is_head)
        sizes, costs = self.bundle_sizes[heads], self.bundle_costs[heads]
        return heads[pack_greedily(sizes, costs, wanted[heads], min_size, max_size, max_cost)]

    def _mask_with(self, heads: np.ndarray) -> np.ndarray:
        mask = self.keep.copy()
        mask[heads] = True
        return self.follow_heads(mask)


def subset_sizes(masks: np.ndarray) -> np.ndarray:
    """`masks.sum(axis=1)`, but several times faster. Searches call it repeatedly for each candidate."""
    if len(masks) == 1:
        return np.array([np.count_nonzero(masks)])
    return masks.astype(np.float32).dot(_ones(masks.shape[1])).astype(np.intp)


@lru_cache(4)
def _ones(count: int) -> np.ndarray:
    return np.ones(count, np.float32)


def _rescale(priority: np.ndarray) -> np.ndarray:
    """Rescale priorities to [0, 1], preserving their order."""
    if priority.dtype == bool:
        return priority
    squashed = np.arcsinh(priority.astype(float).clip(-1e30, 1e30))  # limits the effect of outliers
    return (squashed - squashed.min()) / (np.ptp(squashed) or 1)
