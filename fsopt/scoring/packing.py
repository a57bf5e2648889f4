"""Greedy packing under limits on size and cost, which never paints itself into a corner."""

import numpy as np

from fsopt.jit import kernel


@kernel
def packed(
    sizes: np.ndarray, prices: np.ndarray, wanted: np.ndarray, need: int, room: int, money: float
) -> np.ndarray:
    """Which items to take, going through them in order, for a total size of `need` to `room` within `money`.

    An item is taken if it is `wanted` or the size is still short, unless no allowed total could follow.
    """
    # to_finish[i, s]: the least cost of getting from a size of s to an allowed one, with items from i on.
    to_finish = np.full((len(sizes) + 1, need + 1), np.inf)
    to_finish[:, need] = 0
    for i in range(len(sizes) - 1, -1, -1):
        for size in range(need):
            to_finish[i, size] = to_finish[i + 1, size]
            if size + sizes[i] <= room:
                with_item = prices[i] + to_finish[i + 1, min(size + sizes[i], need)]
                to_finish[i, size] = min(to_finish[i, size], with_item)
    taken, size = np.zeros(len(sizes), np.bool_), 0
    for i in range(len(sizes)):
        if (wanted[i] or size < need) and size + sizes[i] <= room:
            rest = to_finish[i + 1, min(size + sizes[i], need)]
            if rest < np.inf and prices[i] + rest <= money:
                taken[i], size, money = True, size + sizes[i], money - prices[i]
    return taken
