"""How much a test hypervolume gains by luck when a whole last population is scored, not just the front."""

from pathlib import Path
from unittest.mock import patch

import click
import numpy as np
from sklearn.model_selection import train_test_split

from benchmarks.common import print_table
from benchmarks.wang import GENERATIONS, MOST_CANDIDATES
from fsopt.algorithms.driver import search
from fsopt.algorithms.evolution.operators import ParetoPopulation
from fsopt.algorithms.registry import ALGORITHMS
from fsopt.data.dataset import Dataset
from fsopt.data.source import load
from fsopt.data.splits import cross_validation
from fsopt.scoring.pareto import hypervolume
from fsopt.scoring.validation import Validation


@click.command()
@click.argument("files", nargs=-1, required=True)
@click.option("--splits", default=10, show_default=True)
def main(files: tuple[str, ...], splits: int) -> None:
    """FILES are tables or bundled names. `sparse_ea` runs once on each split."""
    means = {}
    for file in files:
        data = load(file)
        means[Path(file).name] = np.mean([volumes(data, seed) for seed in range(splits)], axis=0)
    means["Mean"] = np.mean(list(means.values()), axis=0)
    rows = [{"Set": name, "Front": front, "Last population": last} for name, (front, last) in means.items()]
    print_table("Test hypervolume", rows)


def volumes(data: Dataset, seed: int) -> list[float]:
    """Those of one search's front and of its last population."""
    algorithm, size = ALGORITHMS["sparse_ea"], min(data.n_features, MOST_CANDIDATES)
    settings = algorithm.settings(learner="knn", swarm_size=size, max_evaluations=GENERATIONS * size)
    train, test = train_test_split(np.arange(data.n_rows), test_size=0.3, stratify=data.y, random_state=seed)
    seen = data.rows(train)
    with patch.object(
        ParetoPopulation, "binary_tournament", autospec=True, side_effect=ParetoPopulation.binary_tournament
    ) as parents:
        outcome = search(
            algorithm, settings, seen, cross_validation(seen, 5, seed), np.random.default_rng(seed)
        )
    front, last = np.array([point.mask for point in outcome.front]), parents.call_args.args[0].x
    on_test_rows = Validation(data, [(train, test)], settings.recipe(data), settings.find_metric(data))
    return [hypervolume(on_test_rows(masks, {})[:, 0], masks.mean(axis=1)) for masks in (front, last)]


if __name__ == "__main__":
    main()
