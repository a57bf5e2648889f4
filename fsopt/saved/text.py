"""The terminal text of `select`, `apply` and `diff`."""

import json
from dataclasses import replace
from math import isnan

import numpy as np

from fsopt.data.table import format_list
from fsopt.report.inspection.permutation_importance import CHOSEN, columns_table
from fsopt.report.inspection.scores import format_score, metric_name, scores_table
from fsopt.report.inspection.size_curve import SizeCurve
from fsopt.report.table import Column, Table
from fsopt.report.tables.formats import as_terminal, wrap
from fsopt.report.verdict import SampleSizes, against_guessing, compare, leak_warning
from fsopt.saved.record import Estimate, SelectionRecord
from fsopt.saved.score_drop import MIN_ROWS, NewScore

_MAX_LISTED = 60


def summary(record: SelectionRecord) -> str:
    """The kept columns, the size curve and the scores."""
    return "\n".join(map(as_terminal, tables(record)))


def tables(record: SelectionRecord) -> list[Table]:
    title = f"Keep {len(record.features):,} of {record.n_features:,} columns to predict {record.target}"
    columns = columns_table(
        title, record.features, record.importance, record.frequency, record.stand_ins, _MAX_LISTED
    )
    curve = SizeCurve(
        record.sizes, record.features, record.estimate.metric, record.estimate.score, _design(record)
    )
    return [columns, *([curve.table()] if len(record.sizes) > 1 else []), _scores(record)]


def verdict(estimate: Estimate, check: NewScore) -> str:
    """The score on new labelled rows beside the estimate."""
    metric = estimate.metric
    if isnan(check.score):
        return f"{metric_name(metric)} is not defined on these {check.rows:,} labelled rows."
    scores = (
        f"{metric_name(metric)} on {check.rows:,} labelled rows: {format_score(metric, check.score)}; "
        f"the saved estimate is {format_score(metric, estimate.score)}."
    )
    if isnan(check.floor):
        return f"{scores} Telling a drop takes {MIN_ROWS} rows or more, with more than one label among them."
    limit = f"sampling noise allows for {format_score(metric, check.floor)}"
    return (
        f"{scores} This is a clear drop: {limit}." if check.dropped else f"{scores} No clear drop: {limit}."
    )


def threshold(record: SelectionRecord, value: float | list[float] | None) -> list[str]:
    """For a calibrated model, a sentence on how its probabilities are turned into labels."""
    labels = [repr(format_list([str(label)])) for label in record.classes or ()]
    if value is None:
        return []
    if isinstance(value, float):
        rule = f"{labels[record.positive]} where its probability is above the threshold of {value:.4g}"
    elif min(value) == max(value):
        rule = "the likeliest class"
    else:
        each = format_list(f"{label} {share:.4g}" for label, share in zip(labels, value, strict=True))
        rule = f"the class whose probability is the largest multiple of its threshold: {each}"
    return [f"The model's probabilities are calibrated. It predicts {rule}."]


def difference(a: SelectionRecord, b: SelectionRecord, names: tuple[str, str]) -> str:
    """The columns, scores and settings of two selections, side by side."""
    kept = set(a.features), set(b.features)
    shared, either = kept[0] & kept[1], list(dict.fromkeys([*a.features, *b.features]))
    places = {(True, False): "A only", (False, True): "B only", (True, True): "both"}
    rows = [
        [name, places[name in kept[0], name in kept[1]], *(_frequency(r, name) for r in (a, b))]
        for name in either
    ]
    rows.sort(key=lambda row: row[1])
    heading = "Chosen"
    columns = Table(
        "columns",
        f"Columns: {len(shared):,} in both, {len(kept[0] - shared):,} only in A, "
        f"{len(kept[1] - shared):,} only in B",
        [Column("Column"), Column("Kept", text=True), Column("A", heading), Column("B", heading)],
        rows,
        [CHOSEN],
    )
    facts, notes = (_facts(a), _facts(b)), []
    if a.data_hash != b.data_hash:
        notes.append("The tables differ, so the scores do not compare like with like.")
    details = Table(
        "details",
        "Scores, and whatever else differs",
        [Column(""), Column("A", text=True), Column("B", text=True)],
        [
            [key, *(side.get(key, "-") for side in facts)]
            for key in facts[0] | facts[1]
            if facts[0].get(key) != facts[1].get(key) or "unseen rows" in key
        ],
        notes,
    )
    legend = [line for side, name in zip("AB", names, strict=True) for line in wrap(f"{side}: {name}")]
    return "\n".join([*legend, "", as_terminal(columns), as_terminal(details)])


def _scores(record: SelectionRecord) -> Table:
    estimate, metric = record.estimate, record.estimate.metric
    scores = {metric: (estimate.score, estimate.all_features)} | estimate.others
    labels = [str(label) for label in record.classes or ()][:: -1 if record.positive else 1]
    note = (
        f"The search's own score was {format_score(metric, estimate.search_score)}. It comes from the rows "
        "that chose the columns, so it is no estimate: quote the table."
    )
    table = scores_table(scores, estimate.guessing, labels, len(estimate.folds))
    return replace(
        table, notes=[*_verdict(record), note, *threshold(record, record.threshold), *record.notes]
    )


def _design(record: SelectionRecord) -> SampleSizes:
    return SampleSizes(record.n_rows, record.estimate.fold_rows, record.class_rows)


def _verdict(record: SelectionRecord) -> list[str]:
    estimate, design = record.estimate, _design(record)
    selected, all_features = np.c_[estimate.folds], np.c_[estimate.all_features_folds]
    diff = compare(estimate.metric, selected, all_features, design)
    return [
        *leak_warning([name for name in record.leaks if name in record.features]),
        *([diff.sentence("all features")] if diff else []),
        *against_guessing(estimate.metric, selected, estimate.guessing, design),
    ]


def _facts(record: SelectionRecord) -> dict[str, str]:
    estimate, metric = record.estimate, record.estimate.metric
    facts = {
        f"{metric_name(metric)} on unseen rows": format_score(metric, estimate.score),
        f"{metric_name(metric)} on unseen rows, all features": format_score(metric, estimate.all_features),
        "table": f"{record.name} ({record.n_rows:,} x {record.n_features:,})",
        "algorithm": record.algorithm,
        "seed": record.seed,
        **{key: value for key, value in record.source.items() if key not in ("name", "path")},
        **record.settings,
        **{name: f"{value:.4g}" if type(value) is float else value for name, value in record.params.items()},
    }
    return {key: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for key, v in facts.items()}


def _frequency(record: SelectionRecord, name: str) -> str:
    return f"{record.frequency.get(name, 0):.0%}"
