"""Growing and pruning. Every walk keeps its own stack, as a tree may be deeper than Python's."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import nan, sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fsopt.learners.c45.split import SLACK, best_test, branch_rows, restricted

_PRUNING_SLACK = 0.1  # a simpler tree wins unless it is expected to make this many more errors


class Sample(NamedTuple):
    """The rows at a node."""

    rows: np.ndarray
    weights: np.ndarray
    counts: np.ndarray  # the weight of each class


@dataclass(slots=True, eq=False)
class Node:
    counts: np.ndarray
    feature: int = 0
    threshold: float = nan  # the largest value of the first branch; NaN for a categorical test
    children: list["Node"] = field(default_factory=list)
    errors: float = 0.0  # of the subtree: on the training rows while growing, expected while pruning


@dataclass(frozen=True, eq=False)
class Training:
    """The table that a tree learns from; see `split` for `columns` and `arity`."""

    columns: np.ndarray
    arity: np.ndarray
    y: np.ndarray
    root: Sample

    def branches(self, node: Node, sample: Sample) -> Iterator[tuple[Node, Sample]]:
        """Each child of `node`, with its part of `sample`."""
        values, (rows, weights, counts) = self.columns[node.feature], sample
        for i, child in enumerate(node.children):
            yield child, Sample(*branch_rows(values, node.threshold, i, self.y, rows, weights, len(counts)))


def grow(table: Training, least: float) -> Node:
    """Split until no test gains, then undo the splits that do not lower the training error."""
    columns, arity = table.columns, table.arity
    # A feature with nearly a category per row gains much and means little, so it stays out of the mean gain.
    averaged = arity < 0.3 * table.root.counts.sum()
    averaged |= not averaged.any()
    ascending, row_weights = np.sort(columns, axis=1), np.zeros(len(table.y))
    root, grown = Node(table.root.counts), []
    waiting = [(root, table.root, columns.argsort(axis=1).astype(np.int32))]
    while waiting:
        node, sample, order = waiting.pop()
        node.counts = sample.counts
        weight, node.errors = _weight_and_errors(sample.counts)
        if weight < 2 * least - SLACK or node.errors < SLACK:
            continue
        row_weights[sample.rows] = sample.weights
        order = restricted(order, row_weights, len(sample.rows))
        feature, midpoint = best_test(
            columns, arity, averaged, table.y, row_weights, order, len(node.counts), least
        )
        row_weights[sample.rows] = 0
        if feature < 0:
            continue
        if not arity[feature]:  # a threshold is a value that occurs in the training table
            node.threshold = ascending[feature, ascending[feature].searchsorted(midpoint, side="right") - 1]
        node.feature, node.children = feature, [Node(node.counts) for _ in range(arity[feature] or 2)]
        waiting.extend((child, part, order) for child, part in table.branches(node, sample))
        grown.append(node)
    for node in reversed(grown):
        as_leaf, node.errors = node.errors, sum(child.errors for child in node.children)
        if node.errors >= as_leaf - 1e-3:
            node.children = []
    return root


def prune(root: Node, table: Training, confidence: float) -> None:
    """From the leaves up, replace a subtree by a leaf or its largest branch if that should do as well."""
    z = -NormalDist().inv_cdf(confidence)

    def as_leaf(counts: np.ndarray) -> float:
        return _expected_errors(*_weight_and_errors(counts), confidence, z)

    def as_raised(branch: Node, sample: Sample, limit: float) -> float:
        """The errors expected of `branch` if it had all of `sample`. Counting stops above `limit`."""
        errors, waiting = 0.0, [(branch, sample)]
        while waiting and errors <= limit:
            node, sample = waiting.pop()
            if node.children and len(sample.rows):
                waiting.extend(table.branches(node, sample))
            else:
                errors += as_leaf(sample.counts)
        return errors

    waiting = [(root, table.root, False)]
    while waiting:
        node, sample, children_pruned = waiting.pop()
        node.counts = sample.counts
        if node.children and not children_pruned:
            waiting.append((node, sample, True))
            waiting.extend((child, part, False) for child, part in table.branches(node, sample))
            continue
        node.errors = as_leaf(sample.counts)
        if not node.children:
            continue
        errors = sum(child.errors for child in node.children)
        largest = max(reversed(node.children), key=lambda child: round(child.counts.sum(), 6))
        limit = errors + _PRUNING_SLACK + SLACK
        raised = as_raised(largest, sample, limit) if largest.children else node.errors
        if node.errors <= min(limit, raised + _PRUNING_SLACK + SLACK):
            node.children = []
        elif raised <= limit:
            node.feature, node.threshold, node.children = largest.feature, largest.threshold, largest.children
            waiting.append((node, sample, False))
        else:
            node.errors = errors


def _weight_and_errors(counts: np.ndarray) -> tuple[float, float]:
    """Of a leaf. On so few numbers Python is quicker than NumPy."""
    weights = counts.tolist()
    return sum(weights), sum(weights) - max(weights)


def _expected_errors(weight: float, errors: float, confidence: float, z: float) -> float:
    """The upper confidence limit on a leaf's errors: exact at none, Wilson's (corrected) from one on."""
    if weight < SLACK:
        return 0.0
    if errors < 1:
        none = weight * (1 - confidence ** (1 / weight))
        return none + errors * (max(_expected_errors(weight, 1, confidence, z), 1) - none)
    if errors + 0.5 >= weight:
        return weight
    errors += 0.5
    return (
        weight
        * (errors + z * z / 2 + z * sqrt(errors * (1 - errors / weight) + z * z / 4))
        / (weight + z * z)
    )
