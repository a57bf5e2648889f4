"""What the parts share: tables to measure on, the stopwatch, the scikit-learn loop and the output."""

import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import click
import numpy as np
from sklearn.datasets import make_classification
from sklearn.model_selection import cross_val_score
from threadpoolctl import threadpool_limits

from fsopt.data.arrays import from_arrays
from fsopt.data.dataset import Dataset
from fsopt.jit import cpu_seconds
from fsopt.report.table import Column, Table
from fsopt.report.tables.formats import as_markdown
from fsopt.scoring.cache import ScoreCache
from fsopt.scoring.validation import Params, Validation

tables_argument = click.argument("tables", nargs=-1)  # bundled names or paths
effort_option = click.option(
    "--effort", default=1.0, show_default=True, help="Multiplies every budget; 0.1 is a quick trial."
)


def generated(n_rows: int, n_features: int) -> Dataset:
    """Two classes, with a quarter of the features informative and another quarter mixed from those."""
    quarter = n_features // 4
    X, y = make_classification(
        n_rows, n_features, n_informative=quarter, n_redundant=quarter, flip_y=0.05, random_state=0
    )
    return from_arrays(X, y, name="generated")


def counts(n_rows: int, n_features: int) -> Dataset:
    """Mostly zeros, as counts of words are, so that many rows are equal in any few columns."""
    data = generated(n_rows, n_features)
    standard = (data.X - data.X.mean(axis=0)) / data.X.std(axis=0)
    return from_arrays(np.ceil(4 * (standard - 1)).clip(0), data.y, name="counts")


def title(data: Dataset) -> str:
    return f"{data.name} ({data.n_rows:,} x {data.n_features:,})"


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """The result of `work`, and its CPU seconds on one thread, compiling apart."""
    with threadpool_limits(1), cpu_seconds() as seconds:
        result = work()
    return result, seconds[0]


def print_table(heading: str, rows: Iterable[Mapping[str, Any]], note: str = "") -> None:
    """Print rows as a Markdown table, with floats to three significant digits."""
    cells = [{key: _shown(value) for key, value in row.items()} for row in rows]
    labels = list(dict.fromkeys(label for row in cells for label in row))
    body = [[row.get(label, "") for label in labels] for row in cells]
    table = Table("", heading, [Column(label) for label in labels], body, [note] if note else [])
    print(f"\n{as_markdown(table)}", flush=True)


def _shown(value: Any) -> Any:
    if isinstance(value, float) and abs(value) < 100:
        return f"{value:.3g}"
    return f"{value:,.0f}" if isinstance(value, int | float) else value


@dataclass(frozen=True)
class Race:
    """Some work of fsopt's, beside the scikit-learn loop on the same candidates."""

    seconds: float
    candidates: int  # repeats included
    distinct: int
    loop_each: float  # the loop's CPU seconds for one candidate
    scoring_seconds: float  # the part of `seconds` that went to preparing the folds and scoring on them

    @property
    def ratio(self) -> float:
        return self.loop_each * self.candidates / self.seconds

    @property
    def distinct_ratio(self) -> float:
        """The ratio if the loop, too, scored each candidate only once."""
        return self.loop_each * self.distinct / self.seconds

    @property
    def scoring_ratio(self) -> float:
        """The ratio per distinct candidate, without the algorithm's own time and the last check."""
        return self.loop_each * self.distinct / self.scoring_seconds


def race(work: Callable[[], Any], samples: int) -> Race:
    """Time `work`, then time `cross_val_score` on an even sample of the candidates that it scored."""
    batches: list[tuple[Validation, np.ndarray, Params]] = []
    proposed: list[int] = []
    scoring: list[float] = []
    validate, remember = Validation.__call__, ScoreCache.__call__

    def recording(validation: Validation, masks: np.ndarray, params: Params) -> np.ndarray:
        batches.append((validation, masks, params))
        start = time.thread_time()
        scores = validate(validation, masks, params)
        scoring.append(time.thread_time() - start)
        return scores

    def counting(archive: ScoreCache, masks: np.ndarray, params: Params) -> np.ndarray:
        proposed.append(len(masks))
        return remember(archive, masks, params)

    with (
        patch.object(Validation, "__call__", recording),
        patch.object(ScoreCache, "__call__", counting),
        threadpool_limits(1),
        cpu_seconds() as seconds,
    ):
        start = time.thread_time()
        work()
        running = time.thread_time() - start
    compiling = max(running - seconds[0], 0)
    scored = [
        (validation, mask, {name: values[i].item() for name, values in params.items()})
        for validation, masks, params in batches
        for i, mask in enumerate(masks)
    ]
    each = [_loop_seconds(*candidate) for candidate in _evenly(scored, samples)]
    return Race(seconds[0], sum(proposed), len(scored), float(np.mean(each or [0])), sum(scoring) - compiling)


def _evenly(items: Sequence[Any], count: int) -> list[Any]:
    count = min(count, len(items))
    return [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]


def _loop_seconds(validation: Validation, mask: np.ndarray, params: dict[str, Any]) -> float:
    """One `cross_val_score` of the bare estimator. Preparing the columns is not charged to it."""
    data, recipe = validation.data.columns(mask), validation.recipe
    rows = np.arange(data.n_rows)
    X, estimator = recipe.prepare(data, rows, rows[:1])[0], recipe.learner(data, params)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        start = time.process_time()
        cross_val_score(estimator, X, data.y, cv=validation.splits)
        return time.process_time() - start
