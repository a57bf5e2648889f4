"""The data frames that are saved as folds.csv and summary.csv."""

import json

import pandas as pd

from fsopt.report.study import Scorecard, Study

_KEYS = ["dataset", "algorithm", "protocol", "learner"]
_SCORES = ["accuracy", "balanced_accuracy", "positive_hit_rate", "negative_hit_rate"]
_COSTS = ["evaluations", "distinct_evaluations", "seconds"]


def folds_frame(study: Study) -> pd.DataFrame:
    """A row per finished job and evaluating learner."""
    measures = _measures(study)[1:]
    rows = [
        [
            *_keys(card),
            record.repeat,
            record.fold,
            len(record.features),
            json.dumps(record.features, ensure_ascii=False),
            json.dumps(record.params, ensure_ascii=False, sort_keys=True),
            *(card.value_of(record, measure) for measure in measures),
            record.run,
        ]
        for card in sorted(study.cards, key=_keys)
        for record in card.records
    ]
    return pd.DataFrame(
        rows, columns=[*_KEYS, "repeat", "fold", "n_features", "features", "params", *measures, "run"]
    )


def summary_frame(study: Study) -> pd.DataFrame:
    """Means and sample standard deviations. `jobs` and `finished_jobs` differ where a row is partial."""
    measures = _measures(study)
    rows = [
        [
            *_keys(card),
            *(round(value, 12) for measure in measures for value in (card.mean(measure), card.sd(measure))),
            len(card.entry.jobs),
            len(card.records),
        ]
        for card in sorted(study.cards, key=_keys)
    ]
    names = [name for measure in measures for name in (measure, f"{measure}_sd")]
    return pd.DataFrame(rows, columns=[*_KEYS, *names, "jobs", "finished_jobs"])


def _keys(card: Scorecard) -> tuple[str, ...]:
    return card.entry.dataset, card.entry.algorithm, card.entry.protocol, card.learner


def _measures(study: Study) -> list[str]:
    names = {name for card in study.cards for record in card.records for name in record.scores[card.learner]}
    others = sorted(names.difference(_SCORES))
    return ["n_features", "fitness", *_SCORES, *_COSTS, "search_score", *others, "hypervolume"]
