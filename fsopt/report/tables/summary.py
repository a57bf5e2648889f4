"""The default summary table."""

from collections.abc import Iterator

from fsopt.report.formatting import metric_title
from fsopt.report.study import Study, caveats, group_by, score_title, unit
from fsopt.report.table import Column, Table, pivot


def summary(study: Study) -> Iterator[Table]:
    """Per data set and method: the subset size, the test score and the search score."""
    by_metric = group_by(study.cards, [study.metric(card.dataset) for card in study.cards])
    for metric, cards in by_metric.items():
        cells = {
            (f"{card.dataset.title} ({len(card.dataset.features):,})", card.method, Column(label)): cell
            for card in cards
            for label, cell in {
                "Features": card.cell("n_features", 1),
                score_title(card, metric): card.cell(metric, spread=True),
                "Search score": card.cell("search_score"),
                "Evaluations": card.cell("evaluations", 0),
                "CPU s": card.cell("seconds", 2),
            }.items()
        }
        optimised = " or ".join(dict.fromkeys(metric_title(card.entry.metric) for card in cards))
        notes = [
            f"Means over the {unit(cards)}s, ± one standard deviation.",
            "The total number of features is in brackets.",
            f"The search score is the {optimised} on the rows that the search used, so it is optimistic.",
            *caveats(cards),
        ]
        name = f"summary{study.suffix}" + f"_{metric}" * (len(by_metric) > 1)
        yield pivot(name, f"Summary ({cards[0].entry.protocol})", ["Data set", "Method"], cells, notes)
