"""True and false discoveries of `stability_selection` and `boruta`, on tables with planted effects.

TABLES, such as gene expression matrices, lend their columns to further simulations; their targets go unused.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import click
import numpy as np
from scipy.signal import lfilter
from scipy.special import expit
from scipy.stats import sem, zscore

from benchmarks.common import print_table, tables_argument, timed
from fsopt.algorithms.boruta import BorutaSettings, relevant_features
from fsopt.algorithms.stability_selection import q_values
from fsopt.data.arrays import from_arrays
from fsopt.data.dataset import Dataset
from fsopt.data.source import load

RATE = 0.1
Draw = Callable[[int], tuple[Dataset, np.ndarray]]  # from a seed to a table and the mask of its real columns
Method = Callable[[Dataset, np.random.Generator], np.ndarray]  # gives a q-value for each column


def chain(rng: np.random.Generator, n_rows: int, n_columns: int, correlation: float) -> np.ndarray:
    """Standard normal columns, each with this correlation with the next."""
    noise = rng.normal(size=(n_rows, n_columns))
    noise[:, 1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], noise)


def plant(
    X: np.ndarray, n_real: int, seed: int, groups: np.ndarray | None = None
) -> tuple[Dataset, np.ndarray]:
    """Draw a target from `n_real` columns. Seeds take turns: regression or classes, straight or curved."""
    rng = np.random.default_rng([seed, 1])
    real = rng.permutation(X.shape[1]) < n_real
    effects = zscore(X[:, real]) if n_real else X[:, real]
    if seed % 4 > 1:
        effects[:, 1::2] = 3 * np.exp(-(effects[:, 1::2] ** 2))
    signal = effects @ (rng.uniform(0.5, 1, n_real) * rng.choice([-1, 1], n_real))
    signal = zscore(signal) if n_real else signal
    if groups is not None:
        signal += rng.normal(0, 0.7, groups.max() + 1)[groups]
    y = rng.random(len(X)) < expit(3 * signal) if seed % 2 else signal + rng.normal(0, 0.6, len(X))
    return replace(from_arrays(X, y), groups=groups), real


def independent(n_rows: int, n_columns: int, n_real: int, correlation: float, seed: int):
    return plant(chain(np.random.default_rng(seed), n_rows, n_columns, correlation), n_real, seed)


def grouped(n_groups: int, n_columns: int, n_real: int, correlation: float, seed: int):
    """Subjects with 1 to 15 rows. The target, and all or half of most columns, vary by subject."""
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(n_groups), rng.integers(1, 16, n_groups))
    between, within = (chain(rng, n, n_columns, correlation) for n in (n_groups, len(groups)))
    share = rng.choice([0, 0.5, 1], n_columns)
    return plant(np.sqrt(share) * between[groups] + np.sqrt(1 - share) * within, n_real, seed, groups)


def stability_selection(data: Dataset, rng: np.random.Generator) -> np.ndarray:
    return q_values(data, rng)[0]


def boruta(data: Dataset, rng: np.random.Generator) -> np.ndarray:
    return relevant_features(data, BorutaSettings(alpha=RATE), rng)[0]


def ipss(data: Dataset, rng: np.random.Generator) -> np.ndarray:
    import ipss as package

    q = package.ipss(data.X, data.y, selector="l1", n_jobs=1)["q_values"]
    return np.array([q[j] for j in range(data.n_features)])


def measure(method: Method, draw: Draw, seeds: range) -> dict[str, float]:
    rows = []
    for seed in seeds:
        data, real = draw(seed)
        q, seconds = timed(partial(method, data, np.random.default_rng([seed, 2])))
        true, false = (q[real] <= RATE).sum(), (q[~real] <= RATE).sum()
        rows.append(
            [100 * true / max(1, real.sum()), 100 * false / max(1, true + false), 100 * (false > 0), seconds]
        )
    found, false_share, any_false, seconds = np.mean(rows, axis=0)
    return {
        "Found %": found,
        "False share %": false_share,
        "Its standard error": sem(rows)[1],
        "Any false %": any_false,
        "CPU s": seconds,
    }


DRAWS: dict[str, Draw] = {
    "300 x 1,000, 15 real": partial(independent, 300, 1000, 15, 0.5),
    "300 x 50, 8 real": partial(independent, 300, 50, 8, 0.5),
    "300 x 10, 4 real": partial(independent, 300, 10, 4, 0.5),
    "300 x 1,000, none real": partial(independent, 300, 1000, 0, 0.5),
    "300 x 50, none real": partial(independent, 300, 50, 0, 0.5),
    "300 x 10, none real": partial(independent, 300, 10, 0, 0.5),
    "300 x 50, 4 real, correlation 0.98": partial(independent, 300, 50, 4, 0.98),
    "4,000 x 50, 8 real, correlation 0.9": partial(independent, 4000, 50, 8, 0.9),
    "60 subjects x 100, 6 real": partial(grouped, 60, 100, 6, 0.5),
    "20 subjects x 50, none real": partial(grouped, 20, 50, 0, 0.5),
}
# boruta looks for any relation to the target, so its noise must be independent of the real columns.
BORUTA_DRAWS: dict[str, Draw] = {
    "60 subjects x 20, 3 real": partial(grouped, 60, 20, 3, 0),
    "20 subjects x 20, none real": partial(grouped, 20, 20, 0, 0),
}


@click.command(help=__doc__)
@tables_argument
@click.option("--seed", default=0, show_default=True, help="The first seed.")
@click.option("--count", default=200, show_default=True, help="The number of tables of each kind.")
@click.option("--peer", is_flag=True, help="Also run the ipss package, on 16 tables of the first kind.")
def main(tables: tuple[str, ...], seed: int, count: int, peer: bool) -> None:
    seeds, draws = range(seed, seed + count), dict(DRAWS)
    for data in map(load, tables):
        draws[f"{data.name}, 3 real"] = partial(plant, data.X, 3)
    runs = [(stability_selection, draws, seeds), (boruta, BORUTA_DRAWS, seeds)]
    for method, kinds, some_seeds in runs + [(ipss, dict([*DRAWS.items()][:1]), seeds[:16])] * peer:
        rows = [{"Table": name, **measure(method, draw, some_seeds)} for name, draw in kinds.items()]
        print_table(f"{method.__name__} at a rate of {RATE}", rows, f"Means over {len(some_seeds)} tables.")


if __name__ == "__main__":
    main()
