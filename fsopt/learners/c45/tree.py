"""Growing a C4.5 tree, and error-based pruning. Explicit stacks avoid Python's recursion limit."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import nan, sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fsopt.learners.c45.split import EPSILON, best_test, branch_rows

_PRUNING_MARGIN = 0.1  # pruning is accepted unless it adds more than this many estimated errors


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
    errors: float = 0.0  # of the subtree: training errors while growing, estimated errors while pruning


@dataclass(frozen=True, eq=False)
class TrainingSet:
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


def grow(table: TrainingSet, min_leaf: float) -> Node:
    """Split until no test has a positive gain, then collapse splits that do not lower the training error."""
    columns, arity = table.columns, table.arity
    # A feature with very many categories has an inflated gain, so it is left out of the average gain.
    averaged = arity < 0.3 * table.root.counts.sum()
    averaged |= not averaged.any()
    ascending, row_weights = np.sort(columns, axis=1), np.zeros(len(table.y))
    root, grown = Node(table.root.counts), []
    stack = [(root, table.root, columns.argsort(axis=1).astype(np.int32))]
    while stack:
        node, sample, order = stack.pop()
        node.counts = sample.counts
        weight, node.errors = _weight_and_errors(sample.counts)
        if weight < 2 * min_leaf - EPSILON or node.errors < EPSILON:
            continue
        row_weights[sample.rows] = sample.weights
        order = order[row_weights[order] > 0].reshape(len(order), -1)  # this node's rows, still sorted
        feature, midpoint = best_test(
            columns, arity, averaged, table.y, row_weights, order, len(node.counts), min_leaf
        )
        row_weights[sample.rows] = 0
        if feature < 0:
            continue
        if not arity[feature]:  # a threshold is a value that occurs in the training table
            node.threshold = ascending[feature, ascending[feature].searchsorted(midpoint, side="right") - 1]
        node.feature, node.children = feature, [Node(node.counts) for _ in range(arity[feature] or 2)]
        stack.extend((child, part, order) for child, part in table.branches(node, sample))
        grown.append(node)
    for node in reversed(grown):
        leaf_errors, node.errors = node.errors, sum(child.errors for child in node.children)
        if node.errors >= leaf_errors - 1e-3:
            node.children = []
    return root


def prune(root: Node, table: TrainingSet, confidence: float) -> None:
    """Prune bottom-up, by subtree replacement (with a leaf) or subtree raising (of the largest branch)."""
    z = -NormalDist().inv_cdf(confidence)

    def leaf_errors(counts: np.ndarray) -> float:
        return _estimated_errors(*_weight_and_errors(counts), confidence, z)

    def raised_errors(branch: Node, sample: Sample, limit: float) -> float:
        """The estimated errors of `branch` if it received all of `sample`. Stops early above `limit`."""
        errors, stack = 0.0, [(branch, sample)]
        while stack and errors <= limit:
            node, sample = stack.pop()
            if node.children and len(sample.rows):
                stack.extend(table.branches(node, sample))
            else:
                errors += leaf_errors(sample.counts)
        return errors

    stack = [(root, table.root, False)]
    while stack:
        node, sample, children_pruned = stack.pop()
        node.counts = sample.counts
        if node.children and not children_pruned:
            stack.append((node, sample, True))
            stack.extend((child, part, False) for child, part in table.branches(node, sample))
            continue
        node.errors = leaf_errors(sample.counts)
        if not node.children:
            continue
        errors = sum(child.errors for child in node.children)
        largest = max(reversed(node.children), key=lambda child: round(child.counts.sum(), 6))
        limit = errors + _PRUNING_MARGIN + EPSILON
        raised = raised_errors(largest, sample, limit) if largest.children else node.errors
        if node.errors <= min(limit, raised + _PRUNING_MARGIN + EPSILON):
            node.children = []
        elif raised <= limit:
            node.feature, node.threshold, node.children = largest.feature, largest.threshold, largest.children
            stack.append((node, sample, False))
        else:
            node.errors = errors


def _weight_and_errors(counts: np.ndarray) -> tuple[float, float]:
    """A leaf's total weight and misclassified weight. On so few numbers, Python is faster than NumPy."""
    weights = counts.tolist()
    return sum(weights), sum(weights) - max(weights)


def _estimated_errors(weight: float, errors: float, confidence: float, z: float) -> float:
    """The upper confidence limit on a leaf's errors.

    It is the exact binomial limit for no errors, and Wilson's with continuity correction for one or more.
    """
    if weight < EPSILON:
        return 0.0
    if errors < 1:
        at_zero = weight * (1 - confidence ** (1 / weight))
        return at_zero + errors * (max(_estimated_errors(weight, 1, confidence, z), 1) - at_zero)
    if errors + 0.5 >= weight:
        return weight
    errors += 0.5
    spread = z * sqrt(errors * (1 - errors / weight) + z * z / 4)
    return weight * (errors + z * z / 2 + spread) / (weight + z * z)
