"""The terminal text of `select`, `apply` and `diff`."""

import json
from dataclasses import replace

from fsopt.data.table import format_list
from fsopt.report.formatting import ScoreFormat
from fsopt.report.inspection.summary import columns_table, score_table, verdict
from fsopt.report.table import Column, Table
from fsopt.report.tables.formats import as_terminal, wrap
from fsopt.saved.data_drift import Drift
from fsopt.saved.record import SelectionRecord

_LEADING = 10  # columns
_DRIFT_HEADINGS = {
    True: "The data look broken, so do not rely on the model for these rows:",
    False: "Data drift, of a kind that later rows often show:",
}


def summary(record: SelectionRecord) -> str:
    """One screen: the verdict, the score and the leading columns."""
    lines = [line for sentence in verdict(record) for line in wrap(sentence)]
    return "\n".join([*lines, "", *map(compact, tables(record))])


def tables(record: SelectionRecord) -> list[Table]:
    is_notable = record.threshold != 0.5 and len(record.classes or ()) == 2 and record.estimate.is_promising
    rule = threshold(record, record.threshold) if is_notable else []
    parts = [score_table(record), *(table for table in [columns_table(record, _LEADING)] if table.rows)]
    return [*parts[:-1], replace(parts[-1], notes=[*parts[-1].notes, *rule, *record.notes])]


def drift_report(drifts: list[Drift]) -> list[str]:
    lines = []
    for broken, heading in _DRIFT_HEADINGS.items():
        if messages := [f"  {drift.message}" for drift in drifts if drift.broken == broken]:
            rest = len(messages) - _LEADING
            lines += [heading, *messages[:_LEADING], *[f"  And {rest:,} more."] * (rest > 0)]
    return lines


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
    return [f"The model predicts {rule}."]


def difference(a: SelectionRecord, b: SelectionRecord, names: tuple[str, str]) -> str:
    in_a, in_b = set(a.features), set(b.features)
    places = {(True, False): "A only", (False, True): "B only", (True, True): "both"}
    rows = [
        [name, places[name in in_a, name in in_b], *(f"{r.frequency.get(name, 0):.0%}" for r in (a, b))]
        for name in dict.fromkeys([*a.features, *b.features])
    ]
    counts = f"{len(in_a & in_b):,} in both, {len(in_a - in_b):,} only in A, {len(in_b - in_a):,} only in B"
    headings = [Column("Column"), Column("Kept", text=True), Column("A", "Chosen"), Column("B", "Chosen")]
    notes = ["Chosen: the share of the folds whose own search kept the column."]
    columns = Table("columns", f"Columns: {counts}", headings, sorted(rows, key=lambda row: row[1]), notes)

    of_a, of_b = _facts(a), _facts(b)
    shown = [key for key in of_a | of_b if of_a.get(key) != of_b.get(key) or "unseen rows" in key]
    shown = [key for key in shown if key not in a.params.keys() ^ b.params.keys()]  # of different learners
    rows = [[key, of_a.get(key, "-"), of_b.get(key, "-")] for key in shown]
    headings = [Column(""), Column("A", text=True), Column("B", text=True)]
    notes = ["The tables differ, so the scores do not compare like with like."] * (a.data_hash != b.data_hash)
    details = Table("details", "Scores, and whatever else differs", headings, rows, notes)
    legend = [line for side, name in zip("AB", names, strict=True) for line in wrap(f"{side}: {name}")]
    return "\n".join([*legend, "", as_terminal(columns), as_terminal(details)])


def compact(table: Table) -> str:
    return as_terminal(table).replace("\n\n", "\n") if table.rows else "\n".join([*wrap(table.title), ""])


def _facts(record: SelectionRecord) -> dict[str, str]:
    estimate, scores = record.estimate, ScoreFormat(record.estimate.metric, record.estimate.score)
    facts = {
        f"{scores.name} on unseen rows": scores.value(estimate.score),
        f"{scores.name} on unseen rows, all features": scores.value(estimate.all_features),
        "table": f"{record.name} ({record.n_rows:,} x {record.n_features:,})",
        "algorithm": record.algorithm,
        "seed": record.seed,
        **{key: value for key, value in record.source.items() if key not in ("name", "path")},
        **record.settings,
        **{name: f"{value:.4g}" if type(value) is float else value for name, value in record.params.items()},
    }
    return {key: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for key, v in facts.items()}
