"""k-NN's prediction from the neighbours: a majority vote or a mean, for one SIMD tile of queries at once."""

from typing import Any

import numpy as np

from fsopt.learners.simd import (
    WIDTH,
    broadcast,
    convert,
    item,
    load,
    maximum,
    minimum,
    sqrt,
    store,
    where,
    zeros,
)
from fsopt.learners.structs import Doubles, Ints, Struct, inline_kernel, inner_kernel


class Votes(Struct):
    """The options and scratch arrays of the vote."""

    y: Doubles  # of the training points: class codes, or regression targets
    n_classes: int  # 0 for regression
    weighted: int  # whether votes are weighted by inverse distance
    squared: int  # whether the given distances are squared
    # In leave-one-out the queries are the training points, and neighbours in the query's group may not vote.
    groups: Ints
    n_extra: int  # extra neighbours to find in their place: the size of the largest group, or else 0
    values: Doubles  # (ranks, WIDTH): the neighbours' `y`
    weights: Doubles  # (ranks, WIDTH)
    result: Doubles  # (WIDTH,)


def new_votes(y: np.ndarray, groups: np.ndarray, ranks: int, **rules: int) -> Votes:
    values, weights = np.zeros((2, ranks, WIDTH))
    return Votes(y=y, groups=groups, values=values, weights=weights, result=np.zeros(WIDTH), **rules)


@inner_kernel
def vote(votes: Votes, nearest: np.ndarray, first: int, output: np.ndarray) -> None:
    """Fill `output` for the queries from `first` on, given `nearest`: (ranks, distance and point, WIDTH).

    An `output` of one column gets the predicted class or mean, and a wider one the class probabilities.
    """
    y, values, weights, size = votes.y, votes.values, votes.weights, len(nearest) * WIDTH
    for rank in range(len(nearest)):
        for lane in range(len(output)):
            values[rank * WIDTH + lane] = y[np.int64(item(nearest, (2 * rank + 1) * WIDTH + lane))]
    total, zero = _set_weights(votes, nearest, first, len(output)), zeros(np.float64, WIDTH)
    result = max_tally = zero
    if not votes.n_classes:
        for at in range(0, size, WIDTH):
            result += load(weights, at) * load(values, at)
        result = result / total
    for label in range(votes.n_classes):
        tally = zero
        for at in range(0, size, WIDTH):
            tally += where(load(values, at) == label, load(weights, at), 0)
        result, max_tally = (
            where(tally > max_tally, broadcast(label, tally), result),
            maximum(max_tally, tally),
        )
        if output.shape[1] > 1:
            _write(votes, tally / total, output, label)
    if output.shape[1] == 1:
        _write(votes, result, output, 0)


@inline_kernel
def _set_weights(votes: Votes, nearest: np.ndarray, first: int, count: int) -> Any:
    """Fill `votes.weights` for `count` queries, and return each query's total weight."""
    zero, weights = zeros(np.float64, WIDTH), votes.weights
    n_voters, total, smallest = zero, zero, zero + np.inf
    for rank in range(len(nearest)):
        distance = convert(load(nearest, 2 * rank * WIDTH), np.float64)
        weight = zero + 1
        if votes.n_extra:
            for lane in range(count):
                point = np.int64(nearest[rank, 1, lane])
                weights[rank * WIDTH + lane] = votes.groups[point] != votes.groups[first + lane]
            weight = where(n_voters < len(nearest) - votes.n_extra, load(weights, rank * WIDTH), 0)
            n_voters += weight
        if votes.weighted:  # as in scikit-learn, if any points are at distance 0, only they vote
            smallest = where(weight > 0, minimum(smallest, distance), smallest)
            inverse = 1 / (sqrt(distance) if votes.squared else distance)
            weight = where(distance <= 0, weight, where(smallest <= 0, zero, weight * inverse))
        store(weights, rank * WIDTH, weight)
        total += weight
    return total


@inline_kernel
def _write(votes: Votes, lanes: Any, output: np.ndarray, column: int) -> None:
    store(votes.result, 0, lanes)
    for lane in range(len(output)):
        output[lane, column] = votes.result[lane]
