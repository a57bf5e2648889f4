"""A selection's scores on unseen rows, beside those of all columns."""

from collections.abc import Mapping, Sequence

from fsopt.data.table import listed
from fsopt.report.table import Column, Table
from fsopt.report.words import capital, has_units, number, unnegated_title
from fsopt.scoring.metrics import METRICS


def meaning(metric: str) -> str:
    """A sentence for a reader who is no statistician, or nothing."""
    words = METRICS[metric].meaning if metric in METRICS else ""
    return words and f"{metric_name(metric)} is {words}."


def scores_table(
    scores: Mapping[str, tuple[float, float]], guessing: float | None, labels: Sequence[str], folds: int
) -> Table:
    """`scores` starts with the search's metric. With two classes, `labels` are the positive and the other."""
    rows = [
        [metric_name(name, labels), *(shown(name, value) for value in pair)] for name, pair in scores.items()
    ]
    columns = [Column(""), Column("Selected"), Column("All features")]
    if guessing is not None:
        columns.append(Column("Guessing"))
        rows = [[*row, "" if i else shown(next(iter(scores)), guessing)] for i, row in enumerate(rows)]
    span = f"means of {folds} folds" if folds > 1 else "one split"
    return Table("scores", f"Scores on unseen rows ({span})", columns, rows)


def metric_name(metric: str, labels: Sequence[str] = ()) -> str:
    if labels and metric.endswith("_hit_rate"):
        return f"Share of {listed([labels[metric.startswith('negative')]])!r} rows found"
    return capital(unnegated_title(metric))


def shown(metric: str, value: float) -> str:
    """An error is shown as such, not negated as a search has it."""
    if not has_units(metric):
        return number(value)
    return f"{-value:z#.3g}" if abs(value) < 0.1 else number(-value)
