"""Every algorithm and every learner, through `FeatureSelector`, `fsopt.run` and the command."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import click
import yaml
from click.testing import CliRunner

from benchmarks.common import effort_option, generated, print_table, race, tables_argument, title
from fsopt import FeatureSelector, InputError, cli, run
from fsopt.algorithms.registry import ALGORITHMS
from fsopt.algorithms.resolve import resolve
from fsopt.data.dataset import Dataset
from fsopt.data.source import load
from fsopt.experiment import runner, workers
from fsopt.learners.registry import LEARNERS

# Candidates per search on a table of 200 rows. Larger tables get fewer, in proportion.
BUDGETS = {"knn": 3000, "bayes": 3000, "linear": 3000, "logistic": 1000, "svm": 300, "boosting": 100}
BUDGETS |= {"tree": 3000, "forest": 100}
OTHER_BUDGET = 30
# Settings that keep the work which no budget covers to a second or so.
BRIEF = {
    "exhaustive": {"max_features": 2},
    "nrs_exact": {"time_limit": 1},
    "forest": {"trees": 20},
    "vote": {"voters": ["sticky_pso", "anova", "l1"]},
}


def cases(data: Dataset, effort: float) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each algorithm with k-NN, or with the SVM that it is named for, and each other learner with `bpso`."""
    pairs = [(name, "svm" if name.endswith("_svm") else "knn") for name in ALGORITHMS]
    for algorithm, learner in pairs + [
        ("bpso", name) for name, kind in LEARNERS.items() if name != "knn" and not kind.package
    ]:
        budget = BUDGETS.get(learner, OTHER_BUDGET) * min(1, 200 / data.n_rows)
        settings: dict[str, Any] = {"learner": learner, "max_evaluations": ceil(effort * max(20, budget))}
        settings |= BRIEF.get(algorithm, {})
        with suppress(InputError):  # as `backward` refuses a wide table
            resolve(ALGORITHMS[algorithm], ALGORITHMS[algorithm].settings(**settings), data, seed=0)
            yield algorithm, learner, settings


def through_selector(data: Dataset, algorithm: str, settings: dict[str, Any]) -> None:
    FeatureSelector(algorithm=algorithm, settings=settings, random_state=0).fit(data.frame(), data.labels)


def in_this_process(tasks: Any, datasets: Any, _: int) -> Iterator[workers.Event]:
    """Takes the place of the one worker, so that its candidates can be recorded."""
    return ((task, workers.run_assignment(task, datasets[task.method.dataset])) for task in tasks)


def config_of(table: Path, algorithm: str, settings: dict[str, Any]) -> dict[str, Any]:
    return {"algorithm": algorithm, "dataset": {"path": str(table), "target": "class"}, "folds": 2} | settings


def through_run(table: Path, algorithm: str, settings: dict[str, Any]) -> None:
    with patch.object(runner, "run_locally", in_this_process):
        run(config_of(table, algorithm, settings), jobs=1)


def through_cli(table: Path, algorithm: str, settings: dict[str, Any]) -> None:
    with TemporaryDirectory() as folder, patch.object(runner, "run_locally", in_this_process):
        config = Path(folder, "path.yaml")
        config.write_text(yaml.safe_dump(config_of(table, algorithm, settings)), encoding="utf-8")
        result = CliRunner().invoke(cli.main, ["run", str(config), "--jobs", "1", "--out", f"{folder}/out"])
    if result.exit_code:
        raise click.ClickException(f"{algorithm}: {result.output}") from result.exception


def measure(data: Dataset, effort: float, only: tuple[str, ...]) -> list[dict[str, Any]]:
    rows = []
    with TemporaryDirectory() as folder:
        table = Path(folder, "table.csv")
        data.frame().assign(**{"class": data.labels}).to_csv(table, index=False)
        paths = {
            "Selector": partial(through_selector, data),
            "run": partial(through_run, table),
            "CLI": partial(through_cli, table),
        }
        for path in paths.values():
            path("all_features", {"learner": "bayes"})  # imports
        for algorithm, learner, settings in cases(data, effort):
            if only and not {algorithm, learner} & set(only):
                continue
            row: dict[str, Any] = {"Algorithm": algorithm, "Learner": learner}
            for name, path in paths.items():
                result = race(partial(path, algorithm, settings), samples=10 if data.n_rows < 1000 else 2)
                row[f"{name} candidates"], row[f"{name}, s"] = result.candidates, result.seconds
                row[f"{name} ratio"] = result.ratio or ""
            rows.append(row)
    return sorted(rows, key=lambda row: min(row[f"{name} ratio"] or float("inf") for name in paths))


@click.command()
@tables_argument
@effort_option
@click.option("--only", multiple=True, help="An algorithm or a learner; may be repeated.")
def main(tables: tuple[str, ...], effort: float, only: tuple[str, ...]) -> None:
    """Time every path on TABLES (bundled names or paths; by default a small and a large one)."""
    note = (
        "CPU time of the whole call, without starting processes or compiling. The CLI reads the file, runs "
        "two outer folds and writes its results. A ratio is the time that `cross_val_score` would take for "
        "the same candidates over that whole time, so a filter's ranking, the final refit and all fixed "
        "costs count against fsopt. Methods that fit no candidates have no ratio."
    )
    for data in [load(table) for table in tables] or [load("sonar"), generated(4000, 20)]:
        print_table(f"Every path on {title(data)}, worst ratio first", measure(data, effort, only), note)


if __name__ == "__main__":
    main()
