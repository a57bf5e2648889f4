"""The data frames that are saved as folds.csv and summary.csv."""

import json
from functools import partial

import pandas as pd

from fsopt.report.study import Scorecard, Study

_KEYS = ["dataset", "algorithm", "protocol", "learner"]
_SCORES = ["accuracy", "balanced_accuracy", "positive_hit_rate", "negative_hit_rate"]
_COSTS = ["evaluations", "distinct_evaluations", "seconds"]


def folds_frame(study: Study) -> pd.DataFrame:
    """A row per finished job and evaluating learner."""
    measures, rows = _measures(study)[1:], []
    as_json = partial(json.dumps, ensure_ascii=False, sort_keys=True)
    for card in sorted(study.cards, key=_keys):
        for record in card.records:
            subset = len(record.features), as_json(record.features), as_json(record.params)
            values = [card.value_of(record, measure) for measure in measures]
            rows.append([*_keys(card), record.repeat, record.fold, *subset, *values, record.run])
    columns = [*_KEYS, "repeat", "fold", "n_features", "features", "params", *measures, "run"]
    return pd.DataFrame(rows, columns=columns)


def summary_frame(study: Study) -> pd.DataFrame:
    """Means and sample standard deviations. `jobs` and `finished_jobs` differ where a row is partial."""
    measures, rows = _measures(study), []
    for card in sorted(study.cards, key=_keys):
        values = [round(value, 12) for name in measures for value in (card.mean(name), card.sd(name))]
        rows.append([*_keys(card), *values, len(card.entry.jobs), len(card.records)])
    names = [name for measure in measures for name in (measure, f"{measure}_sd")]
    return pd.DataFrame(rows, columns=[*_KEYS, *names, "jobs", "finished_jobs"])


def _keys(card: Scorecard) -> tuple[str, ...]:
    return card.entry.dataset, card.entry.algorithm, card.entry.protocol, card.learner


def _measures(study: Study) -> list[str]:
    names = {name for card in study.cards for record in card.records for name in record.scores[card.learner]}
    others = sorted(names.difference(_SCORES))
    return ["n_features", "fitness", *_SCORES, *_COSTS, "search_score", *others, "hypervolume"]
