"""Greedy knapsack packing under size and cost limits, with a feasibility check by dynamic programming."""

import numpy as np

from fsopt.jit import kernel


@kernel
def pack_greedily(
    sizes: np.ndarray, costs: np.ndarray, wanted: np.ndarray, min_size: int, max_size: int, max_cost: float
) -> np.ndarray:
    """Return the mask of the items to take, for a total size from `min_size` to `max_size` within `max_cost`.

    Items are visited in order. One is taken if it is `wanted` or the total size is still too small, provided
    that the remaining items can still complete a feasible total.
    """
    # to_finish[i, s] is the lowest cost of growing from size s to `min_size`, using items from i onwards.
    to_finish = np.full((len(sizes) + 1, min_size + 1), np.inf)
    to_finish[:, min_size] = 0
    for i in range(len(sizes) - 1, -1, -1):
        for size in range(min_size):
            to_finish[i, size] = to_finish[i + 1, size]
            if size + sizes[i] <= max_size:
                with_item = costs[i] + to_finish[i + 1, min(size + sizes[i], min_size)]
                to_finish[i, size] = min(to_finish[i, size], with_item)
    taken, size = np.zeros(len(sizes), np.bool_), 0
    for i in range(len(sizes)):
        if (wanted[i] or size < min_size) and size + sizes[i] <= max_size:
            rest = to_finish[i + 1, min(size + sizes[i], min_size)]
            if rest < np.inf and costs[i] + rest <= max_cost:
                taken[i], size, max_cost = True, size + sizes[i], max_cost - costs[i]
    return taken
