"""Which subsets are allowed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Constraints:
    """A subset holds every feature of `keep`, and has `smallest` to `largest` features in all."""

    keep: np.ndarray  # (features,) bool
    smallest: int  # at least 1, and at least the number kept
    largest: int  # at most the number of features

    def allow(self, masks: np.ndarray) -> np.ndarray:
        """Whether each of the masks is allowed."""
        allowed = self._allowed_sizes[sizes_of(masks)]
        return allowed & masks[:, self._kept].all(axis=1) if len(self._kept) else allowed

    @cached_property
    def _allowed_sizes(self) -> np.ndarray:
        sizes = np.arange(len(self.keep) + 1)
        return (sizes >= self.smallest) & (sizes <= self.largest)

    @cached_property
    def _kept(self) -> np.ndarray:
        return self.keep.nonzero()[0]

    def repair(
        self, masks: np.ndarray, rng: np.random.Generator, priority: np.ndarray | None = None
    ) -> np.ndarray:
        """The nearest allowed masks. Features of higher `priority` are the first in and the last out.

        `priority` is (features,) or (candidates, features); ties, or all if it is None, fall at random.
        """
        masks = masks | self.keep
        sizes = sizes_of(masks)
        wrong = (~self._allowed_sizes[sizes]).nonzero()[0]
        if len(wrong):
            merit = rng.random((len(wrong), masks.shape[1]))
            if priority is not None:
                merit *= 1e-9
                merit += _within_one(np.broadcast_to(priority, masks.shape)[wrong])
            merit += 2 * (masks[wrong].view(np.int8) + self.keep)  # kept, then chosen, then the others
            wanted = sizes[wrong].clip(self.smallest, self.largest)
            order = np.argpartition(-merit, np.unique(wanted) - 1, axis=1)
            masks[wrong[:, None], order] = np.arange(masks.shape[1]) < wanted[:, None]
        return masks


def sizes_of(masks: np.ndarray) -> np.ndarray:
    """`masks.sum(axis=1)`, several times as fast: a search's loop counts each candidate more than once."""
    if len(masks) == 1:
        return np.array([np.count_nonzero(masks)])
    return (masks.astype(np.float32) @ np.ones(masks.shape[1], np.float32)).astype(np.intp)


def _within_one(priority: np.ndarray) -> np.ndarray:
    """Numbers in [0, 1], in the same order."""
    if priority.dtype == bool:
        return priority
    spread = np.arcsinh(priority.astype(float).clip(-1e30, 1e30))  # extremes must not flatten the rest
    return (spread - spread.min()) / (np.ptp(spread) or 1)
