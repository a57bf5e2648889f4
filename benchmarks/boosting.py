"""Compiled boosting against LightGBM and scikit-learn, and `boruta` against the Boruta package."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import click
import numpy as np
import pandas as pd
from scipy.stats import binomtest
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer

from benchmarks.common import effort_option, generated, print_table, tables_argument, timed, title
from fsopt.algorithms.boruta import BorutaSettings, relevant_features
from fsopt.data.arrays import from_arrays
from fsopt.data.dataset import Dataset
from fsopt.data.source import load
from fsopt.learners.boosting import Booster
from fsopt.learners.fold import Fold
from fsopt.scoring.settings import Settings

CELLS_TIMED = 400_000  # a table gets as many candidates as add up to this, from 1 to MOST_CANDIDATES
MOST_CANDIDATES = 4
NOISE_TABLES, NOISE_TABLES_FOR_PEER = 400, 5
NOISE_ROWS, NOISE_COLUMNS = 200, 20


def mostly_zero(n_rows: int, n_features: int) -> Dataset:
    """Word counts: a few words are common, and the first hundred tell the class."""
    rng = np.random.default_rng(0)
    y, rates = rng.integers(2, size=n_rows), rng.permutation(8 / (np.arange(n_features) + 10))
    X = rng.poisson(rates * np.where(np.arange(n_features) < 100, 1 + 2 * y[:, None], 1))
    return from_arrays(X, y, name="word counts")


def mixed(n_rows: int, n_features: int) -> Dataset:
    """A quantity, from columns of which a third are categories, with a tenth of all cells missing."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n_rows, n_features))).add_prefix("x")
    y = np.sin(2 * frame.iloc[:, :10]).sum(axis=1) + rng.normal(size=n_rows)
    for k, name in enumerate(frame.columns[::3]):
        frame[name] = pd.qcut(frame[name], 3 + 2 * k, labels=False).map("level {}".format)
    return from_arrays(frame.mask(rng.random(frame.shape) < 0.1), y, name="categories and gaps")


def like_madelon(n_rows: int, n_features: int) -> Dataset:
    """Guyon's design: five causes on the corners of a cube, fifteen mixtures of them, and then noise."""
    shape = {"n_informative": 5, "n_redundant": 15, "n_clusters_per_class": 16, "class_sep": 2}
    X, y = make_classification(n_rows, n_features, **shape, shuffle=False, random_state=0)
    return from_arrays(X, y, name="20 relevant")


def kernel_row(data: Dataset) -> dict[str, Any]:
    """Random halves of the columns, fitted on four fifths of the rows and scored on the others."""
    from lightgbm import LGBMClassifier, LGBMRegressor

    rng = np.random.default_rng(0)
    test, train = np.split(rng.permutation(data.n_rows), [data.n_rows // 5])
    recipe = Settings(learner={"name": "boosting", "early_stopping": False}).recipe(data)
    X_train, X_test, owners = recipe.prepare(data, train, test)
    y, categorical = data.y[train], data.categorical[owners]
    count = int(np.clip(CELLS_TIMED // data.X.size, 1, MOST_CANDIDATES))
    subsets = [np.sort(rng.permutation(len(owners))[: -(-len(owners) // 2)]) for _ in range(count)]

    def outputs(model: Any, columns: np.ndarray, **fitting: Any) -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):
            model.fit(X_train[:, columns], y, **fitting)
            return np.asarray((model.predict_proba if data.n_classes else model.predict)(X_test[:, columns]))

    def by_sklearn(columns: np.ndarray) -> np.ndarray:
        return outputs(clone(recipe.estimator).set_params(categorical_features=categorical[columns]), columns)

    def by_lightgbm(columns: np.ndarray) -> np.ndarray:
        model = (LGBMClassifier if data.n_classes else LGBMRegressor)(n_jobs=1, verbose=-1)
        return outputs(model, columns, categorical_feature=categorical[columns].nonzero()[0].tolist())

    def by_kernel(columns: np.ndarray) -> np.ndarray:
        found = booster.fit(np.isin(np.arange(len(owners)), columns)).outputs("probability")
        return found[:, np.unique(y)] if data.n_classes else found

    def each(fit: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, float]:
        found, seconds = timed(lambda: [fit(columns) for columns in subsets])
        return np.array(found) / (1 if data.n_classes else y.std()), seconds / count

    booster = Booster(recipe.estimator, Fold(X_train, y, X_test, data.classes, None, categorical))
    _, binning = timed(lambda: booster.bins.sparse_entries)
    (ours, seconds), (expected, sklearn_seconds) = each(by_kernel), each(by_sklearn)
    reordered, _ = each(lambda columns: by_sklearn(columns[::-1]))
    return {
        "Table": title(data),
        "Binning, ms": 1000 * binning,
        "Fit, ms": 1000 * seconds,
        "LightGBM": each(by_lightgbm)[1] / seconds,
        "scikit-learn": sklearn_seconds / seconds,
        "Difference": f"{abs(ours - expected).mean():.0e}",
        "Reordered": f"{abs(reordered - expected).mean():.0e}",
    }


def by_fsopt(data: Dataset, seed: int = 0) -> np.ndarray:
    settings = BorutaSettings()
    return relevant_features(data, settings, np.random.default_rng(seed))[0] <= settings.alpha


def by_package(data: Dataset, seed: int = 0) -> np.ndarray:
    """As its README advises: a forest of depth 5, with the number of trees left to the package."""
    from boruta import BorutaPy

    forest = (RandomForestClassifier if data.n_classes else RandomForestRegressor)(max_depth=5)
    X = SimpleImputer(keep_empty_features=True).fit_transform(data.X)
    return np.asarray(BorutaPy(forest, n_estimators="auto", random_state=seed).fit(X, data.y).support_)


def boruta_row(data: Dataset) -> dict[str, Any]:
    (ours, seconds), (theirs, their_seconds) = (timed(partial(run, data)) for run in (by_fsopt, by_package))
    return {
        "Table": title(data),
        "Confirmed": int(ours.sum()),
        "By the package": int(theirs.sum()),
        "By both": int((ours & theirs).sum()),
        "fsopt, s": seconds,
        "Package, s": their_seconds,
        "Ratio": their_seconds / seconds,
    }


def noise(kind: str, seed: int) -> Dataset:
    """A table whose columns tell nothing, but for those named `cause`."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(NOISE_ROWS, NOISE_COLUMNS))).add_prefix("x")
    y = rng.normal(size=NOISE_ROWS)
    if kind == "correlated":
        frame.iloc[:, ::2] += 3 * rng.normal(size=(NOISE_ROWS, 1))
    elif kind == "categories of 2 to 64 levels":
        for power in range(1, 7):
            frame[f"x{power}"] = [f"level {code}" for code in rng.integers(2**power, size=NOISE_ROWS)]
    elif kind == "beside three causes":
        for k in range(3):
            frame[f"cause{k}"] = rng.normal(size=NOISE_ROWS)
            y += frame[f"cause{k}"].to_numpy()
    return from_arrays(frame, y if seed % 2 else y > 0)


def noise_row(kind: str, effort: float) -> dict[str, Any]:
    def errs(method: Callable[[Dataset, int], np.ndarray], seed: int) -> bool:
        data = noise(kind, seed)
        return any(not name.startswith("cause") for name in np.array(data.names)[method(data, seed)])

    count, peer_count = (max(1, round(effort * n)) for n in (NOISE_TABLES, NOISE_TABLES_FOR_PEER))
    wrong = sum(errs(by_fsopt, seed) for seed in range(count))
    interval = binomtest(wrong, count).proportion_ci()
    return {
        "Noise": kind,
        "fsopt": f"{wrong} of {count}",
        "95% interval": f"{interval.low:.1%} to {interval.high:.1%}",
        "Package": f"{sum(errs(by_package, seed) for seed in range(peer_count))} of {peer_count}",
    }


@click.command()
@tables_argument
@effort_option
@click.option("--only", type=click.Choice(["kernel", "boruta", "noise"]), help="Print this table alone.")
def main(tables: tuple[str, ...], effort: float, only: str | None) -> None:
    """Measure on generated and bundled tables or, given TABLES (bundled names or paths), on those."""
    given = [load(table) for table in tables]
    if only in (None, "kernel"):
        long = [generated(round(effort * n_rows), 58) for n_rows in (() if given else (50_000, 500_000))]
        usual = given or [load("sonar"), load("vehicle"), generated(2000, 60), mixed(5000, 30)]
        print_table(
            "Boosting: 100 trees of 31 leaves on half of the columns",
            map(kernel_row, given or [*usual, mostly_zero(2000, 5000), *long]),
            "Ratios of CPU time per candidate. Binning is done once for all candidates. Difference is the "
            "mean distance from scikit-learn's probabilities, or its predictions in standard deviations of "
            "the target. Reordered is scikit-learn's own, with its columns reversed.",
        )
    if only in (None, "boruta"):
        print_table("Boruta", map(boruta_row, given or [load("sonar"), like_madelon(2000, 500)]))
    if only == "noise" or not (only or given):
        kinds = ("independent", "correlated", "categories of 2 to 64 levels", "beside three causes")
        print_table(
            "Tables in which Boruta confirms noise, at alpha 0.05", (noise_row(k, effort) for k in kinds)
        )


if __name__ == "__main__":
    main()
