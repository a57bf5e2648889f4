"""What k-NN makes of the neighbours, however they were found. A tile of queries votes at once."""

from typing import Any

import numpy as np

from fsopt.learners.lanes import (
    WIDTH,
    convert,
    item,
    load,
    maximum,
    minimum,
    root,
    spread,
    store,
    where,
    zeros,
)
from fsopt.learners.structs import Doubles, Ints, Struct, inline_kernel, inner_kernel


class Ballot(Struct):
    """The rules of the vote, and room for it."""

    y: Doubles  # of the points: class codes, or values
    n_classes: int  # 0 for the mean of `y`
    weighted: int  # whether a vote counts by the inverse distance
    squared: int  # whether distances come squared
    # Where the queries are the points themselves, a query's own group may not vote.
    groups: Ints
    spare: int  # so this many more neighbours are found: the size of the largest group, or else 0
    values: Doubles  # (ranks, WIDTH): the neighbours' `y`
    weights: Doubles  # (ranks, WIDTH)
    result: Doubles  # (WIDTH,)


def new_ballot(y: np.ndarray, groups: np.ndarray, ranks: int, **rules: int) -> Ballot:
    values, weights = np.zeros((2, ranks, WIDTH))
    return Ballot(y=y, groups=groups, values=values, weights=weights, result=np.zeros(WIDTH), **rules)


@inner_kernel
def vote(ballot: Ballot, nearest: np.ndarray, first: int, output: np.ndarray) -> None:
    """Fill `output` for the queries from `first` on, given `nearest`: (ranks, distance and point, WIDTH).

    With one column it gets the winning class or the mean, and otherwise each class's share.
    """
    y, values, weights, size = ballot.y, ballot.values, ballot.weights, len(nearest) * WIDTH
    for rank in range(len(nearest)):
        for lane in range(len(output)):
            values[rank * WIDTH + lane] = y[np.int64(item(nearest, (2 * rank + 1) * WIDTH + lane))]
    total, none = _weigh(ballot, nearest, first, len(output)), zeros(np.float64, WIDTH)
    result = most = none
    if not ballot.n_classes:
        for at in range(0, size, WIDTH):
            result += load(weights, at) * load(values, at)
        result = result / total
    for label in range(ballot.n_classes):
        votes = none
        for at in range(0, size, WIDTH):
            votes += where(load(values, at) == label, load(weights, at), 0)
        result, most = where(votes > most, spread(label, votes), result), maximum(most, votes)
        if output.shape[1] > 1:
            _write(ballot, votes / total, output, label)
    if output.shape[1] == 1:
        _write(ballot, result, output, 0)


@inline_kernel
def _weigh(ballot: Ballot, nearest: np.ndarray, first: int, count: int) -> Any:
    """Fill the ballot's weights for `count` queries, and return their sum."""
    none, weights = zeros(np.float64, WIDTH), ballot.weights
    voters, total, least = none, none, none + np.inf
    for rank in range(len(nearest)):
        distance = convert(load(nearest, 2 * rank * WIDTH), np.float64)
        weight = none + 1
        if ballot.spare:
            for lane in range(count):
                point = np.int64(nearest[rank, 1, lane])
                weights[rank * WIDTH + lane] = ballot.groups[point] != ballot.groups[first + lane]
            weight = where(voters < len(nearest) - ballot.spare, load(weights, rank * WIDTH), 0)
            voters += weight
        if ballot.weighted:  # by the inverse distance; but if some points equal the query, they alone count
            least = where(weight > 0, minimum(least, distance), least)
            inverse = 1 / (root(distance) if ballot.squared else distance)
            weight = where(distance <= 0, weight, where(least <= 0, none, weight * inverse))
        store(weights, rank * WIDTH, weight)
        total += weight
    return total


@inline_kernel
def _write(ballot: Ballot, lanes: Any, output: np.ndarray, column: int) -> None:
    store(ballot.result, 0, lanes)
    for lane in range(len(output)):
        output[lane, column] = ballot.result[lane]
