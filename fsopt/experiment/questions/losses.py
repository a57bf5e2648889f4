"""Permutation importance: what a fold's own model loses on its test rows when a column is shuffled."""

import numpy as np

from fsopt.data.dataset import Dataset
from fsopt.data.splits import sample_rows
from fsopt.experiment.questions.probes import MAX_COLUMNS, Change, Probe, ranks_rows
from fsopt.experiment.questions.record import Loss
from fsopt.experiment.questions.ties import Ties
from fsopt.scoring.formulas import Truth
from fsopt.scoring.metrics import METRICS, Metric

_ROWS = (200, 4000)  # tested for each column: fewer columns are measured before there are fewer rows
_SHUFFLED_ROWS, _MAX_SHUFFLES = 900, 5  # a small fold is shuffled several times, to average that luck out
_BLOCKS = 12  # left out in turn for the standard error


def loss_metric(own: Metric, data: Dataset, probe: Probe) -> Metric:
    """The search's metric. For two classes it is AUC, which sees a change that flips no label."""
    if data.n_classes == 2 and ranks_rows(probe.model):
        return METRICS["roc_auc"]
    return own if own.name in METRICS else METRICS["accuracy" if data.n_classes else "r2"]


def losses(
    probe: Probe, train: Dataset, test: Dataset, order: np.ndarray, metric: Metric, rng: np.random.Generator
) -> dict[str, Loss]:
    """For the first columns of `order`. Both tables hold the model's columns."""
    budget = probe.budget(test)
    columns = order[: np.clip(budget // min(test.n_rows, _ROWS[0]), 1, MAX_COLUMNS)].tolist()
    sample = test.rows(_sample(test, int(np.clip(budget // len(columns), *_ROWS)), metric, rng))
    shuffles = np.clip(min(_SHUFFLED_ROWS, budget // len(columns)) // sample.n_rows, 1, _MAX_SHUFFLES)
    donors = [rng.choice(test.n_rows, sample.n_rows, replace=False) for _ in range(shuffles)]
    changes: list[Change] = [(0, sample.X[:, 0])]
    ties = Ties(train, columns)
    for j in columns:
        parts = ties.own_part(test.X, j)
        changes += [(j, ties.with_part(sample.X, j, parts[rows])) for rows in donors]
    outputs = probe.altered(sample, changes, metric.response)

    def lost(rows: np.ndarray) -> np.ndarray:
        scores = metric(Truth.of(sample, rows), outputs[:, rows])
        return np.asarray(scores[0] - scores[1:].reshape(len(columns), -1).mean(axis=1))

    # The jackknife, which suits any metric.
    blocks = _blocks(sample, rng)
    without = np.array([lost((blocks != block).nonzero()[0]) for block in np.unique(blocks)])
    values, errors = lost(np.arange(sample.n_rows)), np.sqrt((len(without) - 1) * without.var(axis=0))
    telling = len(without)
    if metric.weighs_classes:  # the blocks without the rarest class say little
        telling = min(len(np.unique(blocks[sample.y == k])) for k in np.unique(sample.y))
    return {
        test.names[j]: Loss(
            value=value, error=error if telling > 1 and error >= 0 else None, blocks=telling, tied=j in ties
        )
        for j, value, error in zip(columns, values, errors, strict=True)
        if np.isfinite(value)
    }


def _sample(test: Dataset, size: int, metric: Metric, rng: np.random.Generator) -> np.ndarray:
    """About `size` rows. Where the classes' shares do not bear on the metric, a rare one gets as many."""
    if test.n_rows <= size or metric.name not in ("roc_auc", "balanced_accuracy"):
        return sample_rows(test, size, rng)
    by_class = (rng.permutation((test.y == k).nonzero()[0]) for k in range(test.n_classes))
    return np.sort(np.concatenate([rows[: -(-size // test.n_classes)] for rows in by_class]))


def _blocks(data: Dataset, rng: np.random.Generator) -> np.ndarray:
    """Each row's block. Rows that share their luck, in one group or close in time, share a block."""
    if data.groups is not None and len(np.unique(data.groups)) > 1:
        return np.asarray(np.unique(data.groups, return_inverse=True)[1] % _BLOCKS)
    if data.times is not None:
        return np.asarray(data.times.argsort(kind="stable").argsort() * _BLOCKS // data.n_rows)
    shuffled = rng.permutation(data.n_rows)
    return np.asarray((np.lexsort((shuffled, data.y)).argsort() if data.n_classes else shuffled) % _BLOCKS)
