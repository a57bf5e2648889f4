"""Whose columns are best? Each method picks the same number, and three other models judge them.

The number is 15% of the columns, from 4 to 15. LightGBM, a linear model and extra trees are fitted to the
picked columns and scored on unseen rows; the best of the three counts. TABLES are as for `benchmarks.field`.
"""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.impute import SimpleImputer

from benchmarks.common import print_table, tables_argument, timed
from benchmarks.field import TABLES, Rows, fit_lightgbm, lightgbm, linear, read
from fsopt import FeatureSelector

MAX_ROWS = 4000
MAX_CATBOOST_COLUMNS = 300  # a wider table is first cut to LightGBM's best, or CatBoost would take minutes


def top_by_gain(train: Rows, size: int) -> list[str]:
    gains = pd.Series(fit_lightgbm(train).feature_importances_, train.X.columns)
    return list(gains.nlargest(size).index)


def catboost(train: Rows, size: int) -> list[str]:
    """CatBoost's `select_features`, with small trees and few steps."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    if train.X.shape[1] > MAX_CATBOOST_COLUMNS:
        train = train.keeping(top_by_gain(train, MAX_CATBOOST_COLUMNS))
    model = (CatBoostClassifier if train.n_classes else CatBoostRegressor)(
        iterations=120,
        learning_rate=0.12,
        depth=5,
        border_count=32,
        one_hot_max_size=30,
        cat_features=list(train.X.select_dtypes("category")),
        thread_count=1,
        allow_writing_files=False,
    )
    options = {"steps": 4, "train_final_model": False, "logging_level": "Silent"}
    summary = model.select_features(
        _coded(train), train.y, features_for_select=list(train.X), num_features_to_select=size, **options
    )
    return summary["selected_features_names"]


def fsopt_method(algorithm: str, train: Rows, size: int) -> list[str]:
    task = "classification" if train.n_classes else "regression"
    settings = {"task": task, "min_features": size, "max_features": size, "include": list(train.X)}
    selector = FeatureSelector(algorithm, settings=settings | {"time": "none", "duplicates": "split"})
    return list(selector.fit(train.X, train.y).get_feature_names_out())


Method = Callable[[Rows, int], list[str]]
METHODS: dict[str, Method] = {
    "lightgbm": top_by_gain,
    "catboost": catboost,
    "auto": partial(fsopt_method, "auto"),
    "mrmr": partial(fsopt_method, "mrmr"),
}


def _coded(rows: Rows) -> pd.DataFrame:
    return rows.X.apply(lambda column: column.cat.codes if column.dtype == "category" else column)


def extra_trees(train: Rows, test: Rows) -> tuple[float, int]:
    imputer = SimpleImputer(strategy="median", keep_empty_features=True)
    kind = ExtraTreesClassifier if train.n_classes else ExtraTreesRegressor
    model = kind(min_samples_leaf=2, max_features=0.5, random_state=0)
    model.fit(imputer.fit_transform(_coded(train)), train.y)
    return test.score(model, imputer.transform(_coded(test))), train.X.shape[1]


def measure(method: Method, rows: Rows, seed: int) -> dict[str, float]:
    """The best judge's mean score over one draw of the folds, and the mean CPU time of picking."""
    size, scores, seconds = int(np.clip(round(0.15 * rows.X.shape[1]), 4, 15)), [], []
    for train, test in rows.folds(5 if len(rows.y) < 1000 else 3, seed):
        with warnings.catch_warnings(action="ignore"):
            columns, spent = timed(partial(method, train, size))
            sides = train.keeping(sorted(columns)), test.keeping(sorted(columns))
            scores.append([judge(*sides)[0] for judge in (lightgbm, linear, extra_trees)])
        seconds.append(spent)
    return {"score": np.mean(scores, axis=0).max(), "seconds": np.mean(seconds)}


@click.command(help=__doc__)
@tables_argument
@click.option("--also", multiple=True, help="A file to add to the default tables; may be repeated.")
@click.option("--seed", "seeds", multiple=True, default=[0, 1, 2], help="Draws the folds; may be repeated.")
@click.option("--method", "methods", multiple=True, type=click.Choice(list(METHODS)), help="By default all.")
def main(
    tables: tuple[str, ...], also: tuple[str, ...], seeds: tuple[int, ...], methods: tuple[str, ...]
) -> None:
    found = {}
    for table in (*(tables or TABLES), *also):
        rows = read(table)
        rows = rows.take(np.random.default_rng(0).permutation(len(rows.y))[:MAX_ROWS])
        for name in dict.fromkeys(["lightgbm", *(methods or METHODS)]):
            for seed in seeds:
                found[Path(table).stem, seed, name] = measure(METHODS[name], rows, seed)
    scores, seconds = (pd.DataFrame(found).T[key].unstack(sort=False) for key in ("score", "seconds"))
    gaps = scores.sub(scores.lightgbm, axis=0)
    by_table, by_seed = gaps.groupby(level=0).mean(), gaps.groupby(level=1).mean()
    note = "Points of AUC, accuracy or R2 above the top columns of one LightGBM fit by gain."
    print_table("Each table", by_table.round(1).rename_axis("Table").reset_index().to_dict("records"), note)
    summary = [
        {
            "Method": name,
            "Mean": round(gaps[name].mean(), 2),
            "Each draw": ", ".join(f"{gap:.2f}" for gap in by_seed[name]),
            "Worst table": round(by_table[name].min(), 1),
            "CPU s": np.exp(np.log(seconds[name]).mean()),
        }
        for name in scores
    ]
    print_table("All tables", summary, "CPU is the geometric mean of the time for one pick.")


if __name__ == "__main__":
    main()
