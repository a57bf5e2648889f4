"""What the algorithms that state an error rate share: the permutation of rows, and the form of the result."""

from collections.abc import Iterator

import numpy as np

from fsopt.data.dataset import Dataset
from fsopt.errors import InputError
from fsopt.scoring.problem import Problem, Selection
from fsopt.scoring.settings import Settings


class DiscoverySettings(Settings):
    def check(self, data: Dataset) -> None:
        super().check(data)
        if data.times is not None:
            raise InputError(
                f"The rows of {data.name} are ordered in time, where no error rate holds: any two columns "
                "that drift look related. Use `auto`, or set `time: none` if the rows are independent."
            )


def row_permutations(data: Dataset, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Endless random permutations of the rows or, if there are groups, of whole groups.

    A group takes the other's rows in their order, from a random start and wrapping around. So the rows of a
    group stay as alike as they were, whatever the groups' sizes.
    """
    while data.groups is None:
        yield rng.permutation(data.n_rows)
    _, groups, sizes = np.unique(data.groups, return_inverse=True, return_counts=True)
    order, starts = np.argsort(groups, kind="stable"), sizes.cumsum() - sizes
    positions = order.argsort()
    while True:
        donors, offsets = rng.permutation(len(sizes))[groups], rng.integers(2**31, size=len(sizes))[groups]
        yield order[starts[donors] + (positions + offsets) % sizes[donors]]


def select_discoveries(
    problem: Problem, q: np.ndarray, strength: np.ndarray, rate: float, error: str, rng: np.random.Generator
) -> Selection:
    """Keep the features whose q-value is at most `rate`. `strength` orders those with equal q-values."""
    order, found, names = np.lexsort((-strength, q)), q <= rate, problem.data.names
    (mask,) = problem.repair(problem.constraints.complete_bundles(found[None]), rng, -order.argsort())
    if not found.any():
        stated = f"a {error} of {rate:g}"
        problem.notes.append(f"No feature was discovered at {stated}, so those kept may be noise.")
    elif (found & ~mask).any():
        problem.notes.append("More features were discovered than the constraints allow to be kept.")
    discoveries, q_values = [names[j] for j in order[found[order]]], {names[j]: float(q[j]) for j in order}
    details = {"discoveries": discoveries, "q_values": q_values, "rate": rate, "error": error}
    return Selection(mask, details=details, order=order)
