"""Which subsets are allowed."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Constraints:
    """A subset holds every feature of `keep`, and has `smallest` to `largest` features in all."""

    keep: np.ndarray  # (features,) bool
    smallest: int  # at least 1, and at least the number kept
    largest: int  # at most the number of features

    def allow(self, masks: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Whether each of the masks, whose sizes are given, is allowed."""
        allowed = (sizes >= self.smallest) & (sizes <= self.largest)
        return allowed & masks[:, self.keep].all(axis=1) if self.keep.any() else allowed

    def repair(
        self, masks: np.ndarray, rng: np.random.Generator, priority: np.ndarray | None = None
    ) -> np.ndarray:
        """The nearest allowed masks. Features of higher `priority` are the first in and the last out.

        `priority` is (features,) or (candidates, features); ties, or all if it is None, fall at random.
        """
        masks = masks | self.keep
        sizes = masks.sum(axis=1)
        wrong = ((sizes < self.smallest) | (sizes > self.largest)).nonzero()[0]
        if len(wrong):
            merit = rng.random((len(wrong), masks.shape[1]))
            if priority is not None:
                ranked = np.broadcast_to(priority, masks.shape)[wrong].clip(-1e30, 1e30).astype(float)
                ranked = np.arcsinh(ranked)  # a few extreme values must not flatten the rest
                merit = 1e-9 * merit + (ranked - ranked.min()) / (np.ptp(ranked) or 1)
            merit += 2 * (masks[wrong].view(np.int8) + self.keep)  # kept, then chosen, then the others
            wanted = sizes[wrong].clip(self.smallest, self.largest)
            order = np.argpartition(-merit, np.unique(wanted) - 1, axis=1)
            masks[wrong[:, None], order] = np.arange(masks.shape[1]) < wanted[:, None]
        return masks
