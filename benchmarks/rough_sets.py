"""The ant colony against the same search on NumPy relation matrices, and the time of an exact reduct."""

import time
from functools import partial
from typing import Any

import click
import numpy as np
from scipy.stats import gmean

from benchmarks.common import print_table, tables_argument, timed, title
from fsopt.algorithms.rough_sets.reducts import (
    GAIN_FLOOR,
    MAX_ANTS,
    AntSettings,
    ExactSettings,
    nrs_aco,
    nrs_exact,
)
from fsopt.data.dataset import Dataset
from fsopt.data.source import load
from fsopt.scoring.problem import Problem, Selection

PAPER_N = {"ionosphere": 2.8, "sonar": 2.2, "soybean": 2.0, "wine": 2.0}


class RelationMatrices:
    """The search as the paper states it: a rows x rows matrix per feature, and every ant walks every step."""

    def __init__(self, data: Dataset, settings: AntSettings) -> None:
        start = time.process_time()
        order = data.y.argsort(kind="stable")
        columns, y = np.nan_to_num(data.X[order], nan=1e300).T, data.y[order]
        radii = settings.radii(data) * (1 + 1e-9)
        self.near = np.array([abs(x[:, None] - x) <= r for x, r in zip(columns, radii, strict=True)])
        self.foes = y[:, None] != y
        self.foes[(self.near.all(axis=0) & self.foes).any(axis=1)] = False  # rows that no subset can help
        self.settings, self.seen = settings, set()
        self.distinct_seconds = time.process_time() - start  # as if no subset were surveyed twice

    def search(self, rng: np.random.Generator) -> list[int]:
        settings, n_features = self.settings, len(self.near)
        starts = (~self.near.all(axis=(1, 2))).nonzero()[0]
        pheromone, best = np.full((n_features, n_features), 0.5), None
        for _ in range(settings.iterations):
            before = best
            for start in starts[rng.integers(len(starts), size=min(n_features, MAX_ANTS))]:
                best = self.walk(start, pheromone, len(best) - 1 if best else n_features) or best
            pheromone *= 1 - settings.rho
            if best is not before:
                pheromone[best[:-1] + best[1:], best[1:] + best[:-1]] += settings.q / len(best)
        return sorted(best)

    def walk(self, start: int, pheromone: np.ndarray, largest: int) -> list[int] | None:
        path, confusion = [start], self.foes & self.near[start]
        while confusion.any() and len(path) < largest:
            gains = np.maximum(self.gains(path, confusion), GAIN_FLOOR)
            attraction = pheromone[path[-1]] ** self.settings.alpha * gains**self.settings.beta
            attraction[path] = -1
            path.append(attraction.argmax())
            confusion = confusion & self.near[path[-1]]
        return None if confusion.any() or len(path) > largest else path

    def gains(self, path: list[int], confusion: np.ndarray) -> np.ndarray:
        start, confused = time.process_time(), confusion.any(axis=1)
        gains = confused.sum() - np.array([(confusion & near).any(axis=1).sum() for near in self.near])
        if not gains.any():
            closest = np.where(confusion, self.near.sum(axis=0), -1).argmax(axis=1)
            gains = (~self.near[:, confused.nonzero()[0], closest[confused]]).sum(axis=1)
        if frozenset(path) not in self.seen:
            self.seen.add(frozenset(path))
            self.distinct_seconds += time.process_time() - start
        return gains


def reduct(algorithm: Any, settings: Any, data: Dataset) -> Selection:
    problem = Problem(data, settings.constraints(data)[1], validate=None, objective=None)
    return algorithm(problem, settings, np.random.default_rng(0))


def compare(source: str) -> dict[str, Any]:
    data, n = load(source), PAPER_N.get(source, 2.0)
    ants, exact = AntSettings(n=n), ExactSettings(n=n)
    (found, seconds), (smallest, exact_seconds) = (
        min((timed(partial(reduct, *search, data)) for _ in range(3)), key=lambda run: run[1])
        for search in ((nrs_aco, ants), (nrs_exact, exact))
    )
    matrices, setup_seconds = timed(partial(RelationMatrices, data, ants))
    expected, numpy_seconds = timed(partial(matrices.search, np.random.default_rng(0)))
    return {
        "Table": title(data),
        "nrs_aco, ms": 1000 * seconds,
        "NumPy, ms": 1000 * (setup_seconds + numpy_seconds),
        "Ratio": (setup_seconds + numpy_seconds) / seconds,
        "Per distinct subset": matrices.distinct_seconds / seconds,
        "Same reduct": "yes" if found.mask.nonzero()[0].tolist() == expected else "no",
        "nrs_exact, ms": 1000 * exact_seconds,
        "Smallest": f"{smallest.mask.sum()}{'' if smallest.details['proven'] else ' (unproven)'}",
    }


@click.command(help=__doc__)
@tables_argument
def main(tables: tuple[str, ...]) -> None:
    rows = [compare(source) for source in tables or PAPER_N]
    note = (
        f"CPU time of the whole search; the geometric mean ratio is {gmean([r['Ratio'] for r in rows]):.0f}. "
        "The ratio per distinct subset charges NumPy for each subset only once."
    )
    print_table("Rough-set reducts", rows, note)


if __name__ == "__main__":
    main()
