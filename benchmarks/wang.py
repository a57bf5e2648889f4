"""Test hypervolumes in the protocol of configs/wang.yaml, over several splits, beside the paper's."""

import warnings
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import fsopt
from benchmarks.common import print_table, timed
from fsopt.data.dataset import Dataset
from fsopt.data.source import load
from fsopt.experiment.record import Record

# Mean test hypervolumes of 30 runs on one split, from P. Wang, B. Xue, J. Liang and M. Zhang, "Feature
# selection using diversity-based multi-objective binary differential evolution", Information Sciences 626.
PUBLISHED = pd.DataFrame(
    {
        "SPEA2": [0.913, 0.832, 0.772, 0.691, 0.883, 0.926, 0.782],
        "SparseEA": [0.910, 0.847, 0.776, 0.732, 0.900, 0.918, 0.934],
        "DMBDE": [0.917, 0.850, 0.798, 0.686, 0.900, 0.994, 0.986],
    },
    index=["wdbc", "sonar", "movement", "arrhythmia", "madelon", "srbct", "leukemia"],
)
MOST_CANDIDATES, GENERATIONS, PAPERS_RUNS = 300, 100, 30
BY_SHAPE = "forward, or mrmr if wide"  # a rule that was chosen on other splits than those of seed 0


@click.command()
@click.argument("files", nargs=-1, required=True)
@click.option("--splits", default=10, show_default=True)
@click.option("--runs", default=2, show_default=True, help="On each split.")
@click.option("--only", multiple=True, help="A label of configs/wang.yaml; by default all run.")
@click.option("--out", help="A results folder, to resume from and to see the fronts in.")
@click.option("--jobs", type=int, help="Worker processes; by default one for each core.")
def main(
    files: tuple[str, ...], splits: int, runs: int, only: tuple[str, ...], out: str | None, jobs: int | None
) -> None:
    """FILES are tables or bundled names. The paper's figures appear for those named as its sets are:
    wdbc, sonar, movement, arrhythmia, madelon, srbct and leukemia.
    """
    tables = {Path(file).name.partition(".")[0].lower(): (file, load(file)) for file in files}
    entries = [_entry(label, *table) for label, table in tables.items()]
    narrowed: dict[str, Any] = {"algorithm": list(only), "baseline": only[0]} if only else {}
    results = fsopt.run("wang", out, jobs=jobs, dataset=entries, repeats=splits, runs=runs, **narrowed)
    data = {label: table for label, (_, table) in tables.items()}
    volumes = results.folds.pivot(
        index=["dataset", "repeat", "run"], columns="algorithm", values="hypervolume"
    )
    if {"forward", "mrmr"} <= set(volumes):
        wide = [data[label].n_features > data[label].n_rows for label, _, _ in volumes.index]
        volumes[BY_SHAPE] = np.where(wide, volumes.mrmr, volumes.forward)
    _print_means(volumes, f"Means over {splits} splits, with {runs} runs on each.")
    _print_spreads(volumes)
    _print_times(results.records, data)


def _entry(label: str, file: str, data: Dataset) -> dict[str, Any]:
    size = min(data.n_features, MOST_CANDIDATES)
    source = {"path": file} if Path(file).is_file() else {"name": file}
    return source | {"label": label, "swarm_size": size, "max_evaluations": GENERATIONS * size}


def _print_means(volumes: pd.DataFrame, note: str) -> None:
    means = volumes.groupby("dataset").mean().join(PUBLISHED.add_prefix("Paper's "))
    summary = {"Mean": means.mean(skipna=False)}
    if "madelon" in means.index and len(means) > 1:
        summary["Mean without madelon"] = means.drop("madelon").mean(skipna=False)
    _print("Test hypervolume", pd.concat([means, pd.DataFrame(summary).T]), note)


def _print_spreads(volumes: pd.DataFrame) -> None:
    by_split = volumes.groupby(["dataset", "repeat"]).mean()
    between_runs = volumes.groupby(["dataset", "repeat"]).var().groupby("dataset").mean()
    runs = len(volumes) / len(by_split)
    spreads = (by_split.groupby("dataset").var() - between_runs.fillna(0) / runs).clip(lower=0) ** 0.5
    spreads.loc["Mean of the sets"] = (spreads**2).sum() ** 0.5 / len(spreads)
    note = (
        "The standard deviation between splits, less the part that comes from the runs if there are several."
    )
    _print("What the split alone moves", spreads, note)


def _print_times(records: list[Record], data: dict[str, Dataset]) -> None:
    rows = []
    for label in dict.fromkeys(record.algorithm for record in records):
        own = [[r for r in records if (r.algorithm, r.dataset) == (label, name)] for name in data]
        ours = sum(np.mean([record.seconds for record in found]) for found in own)
        loop = sum(found[0].evaluations * _loop_seconds(found[0], data[found[0].dataset]) for found in own)
        minutes = {"fsopt": PAPERS_RUNS * ours / 60, "scikit-learn loop": PAPERS_RUNS * loop / 60}
        rows.append({"Method": label, **minutes})
    note = "The loop is one `cross_val_score` for each candidate, timed on the small subsets of the front."
    print_table(f"CPU minutes for one split of all sets, with {PAPERS_RUNS} runs", rows, note)


def _loop_seconds(record: Record, data: Dataset) -> float:
    rows = np.random.default_rng(0).permutation(data.n_rows)[: record.n_train]
    X, y = np.nan_to_num(data.X[rows]), data.y[rows]
    subsets = [X[:, np.isin(data.names, point.features)] for point in record.front]
    with warnings.catch_warnings(action="ignore"):  # of classes with fewer rows than there are folds
        _, seconds = timed(lambda: [cross_val_score(KNeighborsClassifier(), part, y) for part in subsets])
    return seconds / len(subsets)


def _print(heading: str, frame: pd.DataFrame, note: str) -> None:
    cells = frame.map(lambda value: "" if np.isnan(value) else f"{value:.3f}")
    print_table(heading, cells.rename_axis("Set").reset_index().to_dict("records"), note)


if __name__ == "__main__":
    main()
