"""What the commands say about selections."""

import json
from math import isnan

import numpy as np

from fsopt.data.table import listed
from fsopt.report.table import Column, Table
from fsopt.report.tables.formats import as_terminal, wrap
from fsopt.report.verdict import Design, against_guessing, compare, leak_warning
from fsopt.report.words import capital, number, unnegated_title
from fsopt.saved.monitor import MIN_ROWS, NewScore
from fsopt.saved.record import Estimate, SelectionRecord

_MAX_LISTED = 60
_CHOSEN = (
    "Chosen: the share of folds whose own search kept the column. A low share means luck, or a stand-in."
)


def summary(record: SelectionRecord) -> str:
    """The kept columns, how often each was chosen, and the scores."""
    return "\n".join(map(as_terminal, tables(record)))


def tables(record: SelectionRecord) -> list[Table]:
    return [_columns(record), _scores(record)]


def verdict(estimate: Estimate, check: NewScore) -> str:
    """The score on new labelled rows beside the estimate."""
    metric = estimate.metric
    if isnan(check.score):
        return f"{_title(metric)} is not defined on these {check.rows:,} labelled rows."
    scores = (
        f"{_title(metric)} on {check.rows:,} labelled rows: {_shown(metric, check.score)}; "
        f"the saved estimate is {_shown(metric, estimate.score)}."
    )
    if isnan(check.floor):
        return f"{scores} Telling a drop takes {MIN_ROWS} rows or more, with more than one label among them."
    limit = f"sampling noise allows for {_shown(metric, check.floor)}"
    return (
        f"{scores} This is a clear drop: {limit}." if check.dropped else f"{scores} No clear drop: {limit}."
    )


def difference(a: SelectionRecord, b: SelectionRecord, names: tuple[str, str]) -> str:
    """The columns, scores and settings of two selections, side by side."""
    kept = set(a.features), set(b.features)
    shared, either = kept[0] & kept[1], list(dict.fromkeys([*a.features, *b.features]))
    places = {(True, False): "A only", (False, True): "B only", (True, True): "both"}
    rows = [
        [name, places[name in kept[0], name in kept[1]], *(_share(r, name) for r in (a, b))]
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
        [_CHOSEN],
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


def _columns(record: SelectionRecord) -> Table:
    names = sorted(record.features, key=lambda name: -record.frequency.get(name, 0))
    notes = [_CHOSEN]
    if len(names) > _MAX_LISTED:
        notes.insert(0, f"{len(names) - _MAX_LISTED:,} more are listed in selection.json.")
    if near := [name for name, share in record.frequency.items() if share >= 0.5 and name not in names]:
        notes.append(f"Not kept, but often chosen: {listed(f'{n} ({_share(record, n)})' for n in near)}.")
    title = f"Keep {len(names):,} of {record.n_features:,} columns to predict {record.target}"
    rows = [[name, _share(record, name)] for name in names[:_MAX_LISTED]]
    return Table("columns", title, [Column("Column"), Column("Chosen")], rows, notes)


def _scores(record: SelectionRecord) -> Table:
    estimate, metric = record.estimate, record.estimate.metric
    scores = {metric: (estimate.score, estimate.all_features)} | estimate.others
    rows = [[_title(name, record), *(_shown(name, value) for value in pair)] for name, pair in scores.items()]
    columns = [Column(""), Column("Selected"), Column("All features")]
    if estimate.guessing is not None:
        columns.append(Column("Guessing"))
        rows = [[*row, "" if i else _shown(metric, estimate.guessing)] for i, row in enumerate(rows)]
    own = (
        f"The search's own score was {_shown(metric, estimate.search_score)}. It comes from the rows that "
        "chose the columns, so it is no estimate: quote the table."
    )
    title = f"Scores on unseen rows (means of {len(estimate.folds)} folds)"
    return Table("scores", title, columns, rows, [*_verdict(record), own, *record.notes])


def _verdict(record: SelectionRecord) -> list[str]:
    estimate = record.estimate
    design = Design(record.n_rows, estimate.fold_rows, record.class_rows)
    selected, all_features = np.c_[estimate.folds], np.c_[estimate.all_features_folds]
    gap = compare(estimate.metric, selected, all_features, design)
    return [
        *leak_warning([name for name in record.leaks if name in record.features]),
        *([gap.sentence("all features")] if gap else []),
        *against_guessing(estimate.metric, selected, estimate.guessing, design),
    ]


def _facts(record: SelectionRecord) -> dict[str, str]:
    estimate, metric = record.estimate, record.estimate.metric
    facts = {
        f"{_title(metric)} on unseen rows": _shown(metric, estimate.score),
        f"{_title(metric)} on unseen rows, all features": _shown(metric, estimate.all_features),
        "table": f"{record.name} ({record.n_rows:,} x {record.n_features:,})",
        "algorithm": record.algorithm,
        "seed": record.seed,
        **{key: value for key, value in record.source.items() if key not in ("name", "path")},
        **record.settings,
        **{name: f"{value:.4g}" if type(value) is float else value for name, value in record.params.items()},
    }
    return {key: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for key, v in facts.items()}


def _share(record: SelectionRecord, name: str) -> str:
    return f"{record.frequency.get(name, 0):.0%}"


def _title(metric: str, record: SelectionRecord | None = None) -> str:
    if record and record.classes and metric.endswith("_hit_rate"):
        label = record.classes[record.positive if metric.startswith("positive") else 1 - record.positive]
        return f"Share of {listed([str(label)])!r} rows found"
    return capital(unnegated_title(metric))


def _shown(metric: str, value: float) -> str:
    """An error is shown as such, not negated as a search has it."""
    if not metric.startswith("neg_"):
        return number(value)
    return f"{-value:z#.3g}" if abs(value) < 0.1 else number(-value)
