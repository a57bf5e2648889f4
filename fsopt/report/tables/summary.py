"""The table that suits any run."""

from collections.abc import Iterator

from fsopt.report.study import Study, caveats, grouped, metric_title, score_title
from fsopt.report.table import Column, Table


def summary(study: Study) -> Iterator[Table]:
    """Per data set and method: the subset's size, the score on the test rows, and the search's own."""
    for protocol, all_runs in study.by_protocol().items():
        by_metric = grouped(all_runs, [study.metric(run.dataset) for run in all_runs])
        for metric, runs in by_metric.items():
            columns = [
                Column("Data set"),
                Column("Method"),
                Column("Features"),
                Column(score_title(runs[0], metric)),
                Column("Search score"),
                Column("Evaluations"),
                Column("CPU s"),
            ]
            rows = [
                [
                    f"{run.dataset.title} ({len(run.dataset.features):,})",
                    run.method,
                    run.cell("n_features", 1),
                    run.cell(metric, spread=True),
                    run.cell("search_score"),
                    run.cell("evaluations", 0),
                    run.cell("seconds", 2),
                ]
                for run in runs
            ]
            pursued = " or ".join(dict.fromkeys(metric_title(run.entry.metric) for run in runs))
            notes = [
                "Means over the folds, ± one standard deviation; in brackets, the number of all features.",
                f"The search score is the {pursued} on the rows that steered the search; it is no estimate.",
                *caveats(runs),
            ]
            stem = study.stem("summary", protocol) + (f"_{metric}" if len(by_metric) > 1 else "")
            yield Table(stem, f"Summary ({protocol})", columns, rows, notes, stubs=2)
