"""The terminal text of `select`, `apply` and `diff`."""

import json
from dataclasses import replace
from typing import TYPE_CHECKING

from fsopt.data.table import format_list
from fsopt.report.inspection.summary import (
    columns_table,
    comparison_row,
    comparison_table,
    score_table,
    verdict,
)
from fsopt.report.inspection.wording import ScoreFormat
from fsopt.report.table import Column, Table
from fsopt.report.tables.formats import as_terminal, wrap
from fsopt.report.verdict import Verdict
from fsopt.saved.data_drift import Drift
from fsopt.saved.record import SelectionRecord

if TYPE_CHECKING:
    from fsopt.saved.validation import Validation

_LEADING = 10  # columns
_DRIFT_HEADINGS = {
    True: "The data look broken, so do not rely on the model for these rows:",
    False: "Data drift, of a kind that later rows often show:",
}


def summary(record: SelectionRecord) -> str:
    """One screen: the verdict, the score and the leading columns."""
    lines = wrap(" ".join(verdict(record)))
    return "\n".join([*lines, "", *map(_compact, tables(record))])


def tables(record: SelectionRecord) -> list[Table]:
    rule = (
        threshold(record, record.threshold)
        if record.threshold not in (None, 0.5) and len(record.classes or ()) == 2
        else []
    )
    parts = [score_table(record), *(table for table in [columns_table(record, _LEADING)] if table.rows)]
    return [*parts[:-1], replace(parts[-1], notes=[*parts[-1].notes, *rule, *record.notes])]


def validation_report(check: "Validation") -> str:
    """The verdict on new labelled rows, and the scores behind it."""
    where = f"{check.rows:,} labelled rows"
    if not check.scores:
        return f"The score is not defined on these {where}.\n"
    first, parts = check.scores[0], []
    if first.low is None:
        sentence = "Telling a drop takes 10 rows or more, with more than one label among them."
    elif Verdict.WORSE in (score.against_all_features for score in check.scores):
        spread = "No clear drop: R² and RMSE disagree, as the target's spread has changed."
        sentence = "This is a clear drop from the saved estimate." if check.failed else spread
    elif first.guessing is not None and first.against_guessing != Verdict.BETTER:
        name = ScoreFormat(first.metric, 0).title
        sentence = f"On these rows the model's {name} is not clearly better than guessing."
        sentence += " This is a clear drop from its lead in training." * check.failed
    else:
        sentence = "No clear drop from the saved estimate."
    for score in check.scores:
        is_comparable = "all_features" in score.differences or score.low is None
        rows = [comparison_row("The saved estimate", score, "all_features")] if is_comparable else []
        rows += [] if score.guessing is None else [comparison_row("Guessing", score, "guessing")]
        parts.append(_compact(comparison_table(score, where, rows)))
    return "\n".join([*wrap(sentence), "", *parts, *wrap(check.calibration)]).rstrip() + "\n"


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
        ["Chosen: the share of the folds whose own search kept the column."],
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


def _compact(table: Table) -> str:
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


def _frequency(record: SelectionRecord, name: str) -> str:
    return f"{record.frequency.get(name, 0):.0%}"
