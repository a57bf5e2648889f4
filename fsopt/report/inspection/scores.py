"""A selection's scores on unseen rows, beside those of all columns."""

from collections.abc import Mapping, Sequence

from fsopt.data.table import format_list
from fsopt.report.formatting import capital, has_units, number, unnegated_title
from fsopt.report.table import Column, Table
from fsopt.scoring.metrics import METRICS


def explain_metric(metric: str) -> str:
    """A sentence that explains the metric to a non-statistician, or "" if there is none."""
    explanation = METRICS[metric].meaning if metric in METRICS else ""
    return explanation and f"{metric_name(metric)} is {explanation}."


def scores_table(
    scores: Mapping[str, tuple[float, float]], guessing: float | None, labels: Sequence[str], folds: int
) -> Table:
    """`scores` starts with the search's metric. With two classes, `labels` has the positive one first."""
    rows = [
        [metric_name(name, labels), *(format_score(name, value) for value in pair)]
        for name, pair in scores.items()
    ]
    columns = [Column(""), Column("Selected"), Column("All features")]
    if guessing is not None:
        columns.append(Column("Guessing"))
        rows = [[*row, "" if i else format_score(next(iter(scores)), guessing)] for i, row in enumerate(rows)]
    basis = f"means of {folds} folds" if folds > 1 else "one split"
    return Table("scores", f"Scores on unseen rows ({basis})", columns, rows)


def metric_name(metric: str, labels: Sequence[str] = ()) -> str:
    if labels and metric.endswith("_hit_rate"):
        return f"Share of {format_list([labels[metric.startswith('negative')]])!r} rows found"
    return capital(unnegated_title(metric))


def format_score(metric: str, value: float) -> str:
    """Format a score. An error metric, which the search negates, is shown as a positive number."""
    if not has_units(metric):
        return number(value)
    return f"{-value:z#.3g}" if abs(value) < 0.1 else number(-value)
