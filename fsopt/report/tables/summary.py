"""The default summary table."""

from collections.abc import Iterator

from fsopt.report.formatting import metric_title
from fsopt.report.study import Study, caveats, group_by, score_title, unit
from fsopt.report.table import Column, Table


def summary(study: Study) -> Iterator[Table]:
    """Per data set and method: the subset size, the test score and the search score."""
    for protocol, all_cards in study.by_protocol().items():
        by_metric = group_by(all_cards, [study.metric(card.dataset) for card in all_cards])
        for metric, cards in by_metric.items():
            columns = [
                Column("Data set"),
                Column("Method"),
                Column("Features"),
                Column(score_title(cards[0], metric)),
                Column("Search score"),
                Column("Evaluations"),
                Column("CPU s"),
            ]
            rows = [
                [
                    f"{card.dataset.title} ({len(card.dataset.features):,})",
                    card.method,
                    card.cell("n_features", 1),
                    card.cell(metric, spread=True),
                    card.cell("search_score"),
                    card.cell("evaluations", 0),
                    card.cell("seconds", 2),
                ]
                for card in cards
            ]
            optimised = " or ".join(dict.fromkeys(metric_title(card.entry.metric) for card in cards))
            notes = [
                f"Means over the {unit(cards)}s, ± one standard deviation.",
                "The total number of features is in brackets.",
                f"The search score is the {optimised} on the rows that the search used, so it is optimistic.",
                *caveats(cards),
            ]
            stem = study.stem("summary", protocol) + (f"_{metric}" if len(by_metric) > 1 else "")
            yield Table(stem, f"Summary ({protocol})", columns, rows, notes, stubs=2)
