"""Per-data-set figures and tables: search progress, selection frequency and checks of one subset."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from math import inf, isnan

import numpy as np

from fsopt.experiment.record import Record
from fsopt.report.figures import plots
from fsopt.report.formatting import capital, decimals, metric_title, number, signed
from fsopt.report.study import Scorecard, Study, caveats, figure_note, score_title, unit
from fsopt.report.table import Cell, Chart, Column, Table
from fsopt.report.tables.convergence import progress_chart, searches, swarms
from fsopt.scoring.pareto import first_front

_MAX_ROWS = 20  # features in one figure
_MAX_NODES = 14
_MAX_LINKS = 30
_MAX_LISTED = 25
_MAX_ADDED = 5
_MAX_BESIDE_FRONT = 4  # methods; with more, the search's front would stretch the axes and crowd them


@dataclass(frozen=True)
class Focus:
    """The method whose subset is shown in detail, and one representative search of it."""

    card: Scorecard
    record: Record
    where: str  # describes that search, for captions

    @classmethod
    def of(cls, study: Study, cards: Sequence[Scorecard]) -> "Focus | None":
        """The selecting method with the best test score, and its final or else its first search."""
        eligible = [card for card in cards if card.selects and card.is_primary and card.records]
        if not eligible:
            return None
        card = max(eligible, key=lambda card: (card.complete, np.nan_to_num(card.score, nan=-inf)))
        if study.manifest.final:
            return cls(card, study.manifest.final, "the final search (all rows)")
        return cls(card, card.records[0], f"the first {unit([card])}'s search")


def charts(study: Study, cards: Sequence[Scorecard], focus: Focus, stem: str) -> Iterator[Chart]:
    """The figures that apply to these scorecards of one data set and protocol."""
    yield from _score_against_size(study, cards, focus, f"{stem}_pareto")
    yield from _frequency(focus.card, f"{stem}_frequency")
    yield from progress_charts(study, cards, stem)
    yield from _network(focus.card, f"{stem}_co_selection")
    yield from _boundary(focus, f"{stem}_boundary")


def progress_charts(study: Study, cards: Sequence[Scorecard], stem: str) -> Iterator[Chart]:
    """Convergence, subset size and feature heat map of the population-based searches."""
    if "convergence" not in study.manifest.tables:
        yield from progress_chart(f"{stem}_convergence", swarms(cards), "fitness", "Convergence")
    yield from progress_chart(f"{stem}_feature_count", swarms(cards), "size", "Subset size during the search")
    iterating = [card for card in swarms(cards) if len(card.records[0].history.periods) > 2]
    if iterated := Focus.of(study, iterating):
        yield from _heat_map(iterated, f"{stem}_heat_map")


def chosen_features(focus: Focus, name: str) -> Table:
    """The selected features, with their selection frequency and the drop-one and redundancy checks."""
    card, record = focus.card, focus.record
    counts, folds = card.counts(), len(card.records)
    drops, closest = record.diagnostics.get("drop_one", {}), record.diagnostics.get("redundancy", {})
    features = sorted(record.features, key=lambda f: (drops.get(f, inf), f not in closest, -counts[f]))
    columns = [Column("Feature"), Column(f"Chosen in {unit([card])}s"), Column("Change if dropped")]
    columns += [Column("Redundancy"), Column("Closest chosen feature", text=True)]
    rows = []
    for feature in features[:_MAX_LISTED]:
        chosen = Cell(card.mark_partial(f"{counts[feature]} of {folds}"), share=counts[feature] / folds)
        other, strength = closest.get(feature, ("", None))
        redundancy = "" if strength is None else number(strength, 2)
        rows.append([feature, chosen, _change(focus, drops.get(feature)), redundancy, other])
    table = Table(name, f"What {card.title} chose", columns, rows).without_empty_columns()
    notes = [f"The subset of {focus.where}."]
    if len(features) > _MAX_LISTED:
        notes.append(f"Only {_MAX_LISTED} of its {len(features):,} features are listed.")
    if drops:
        notes.append(f"Change if dropped: {_change_note(focus)}")
    if closest:
        notes.append("Redundancy: rank correlation or categorical association with the closest, from 0 to 1.")
    if any("" in row for row in table.rows):
        notes.append("Empty cells were not checked, to save time.")
    return replace(table, notes=notes + caveats([card], scores=False))


def add_one(focus: Focus, name: str) -> Iterator[Table]:
    """The unselected features that would improve the score most."""
    if gains := focus.record.diagnostics.get("add_one"):
        best = sorted(gains, key=lambda feature: -gains[feature])[:_MAX_ADDED]
        rows = [[feature, _change(focus, gains[feature])] for feature in best]
        notes = [
            f"The best of {len(gains)} unselected features, tried in order of univariate relevance.",
            f"Change if added: {_change_note(focus)}",
            *caveats([focus.card], scores=False),
        ]
        columns = [Column("Feature"), Column("Change if added")]
        yield Table(name, "Would one more feature help?", columns, rows, notes)


def _score_against_size(study: Study, cards: Sequence[Scorecard], focus: Focus, name: str) -> Iterator[Chart]:
    metric, leaders = focus.card.metric, searches(cards)
    # Searches first, so that each has the colour of its convergence curve.
    scored = [card for card in sorted(cards, key=lambda c: c not in leaders) if not isnan(card.score)]
    series = {card.method: np.array([[card.mean("n_features")], [card.score]]) for card in scored}
    if not series:
        return
    points = np.hstack(list(series.values()))
    references, caption = {}, f"{score_title(focus.card, metric)}, as a mean over the {unit(cards)}s."
    if len(front := first_front(points[1], points[0])) > 1:
        references["Pareto front"] = points[:, front]
        caption += " No method beats those on the Pareto front with as few features."
    search_front = [] if study.manifest.final else focus.record.history.front
    if len(search_front) > 1 and focus.card.entry.metric == metric and len(series) <= _MAX_BESIDE_FRONT:
        references["Front of search scores"] = np.array(search_front).T
        caption += (
            f" The front of search scores is the best that {focus.card.title} found at each size in "
            f"{focus.where}; it is optimistic."
        )
    if len(series) > 1 or references:
        draw = partial(plots.fronts, series, references, capital(metric_title(metric)))
        yield Chart(name, "Score against size", caption, draw, figure_note(cards))


def _frequency(card: Scorecard, name: str) -> Iterator[Chart]:
    counts = card.counts()
    if len(card.records) > 1:
        shares = {feature: count / len(card.records) for feature, count in counts.most_common(_MAX_ROWS)}
        caption = f"{card.title} chose {len(counts):,} of {len(card.dataset.features):,} features"
        caption += f" in at least one of {len(card.records)} {unit([card])}s"
        caption += f"; these are the {_MAX_ROWS} most frequent." if len(counts) > _MAX_ROWS else "."
        draw = partial(plots.bars, shares, f"Share of {unit([card])}s")
        yield Chart(name, "Selection frequency", caption, draw, figure_note([card]))


def _heat_map(focus: Focus, name: str) -> Iterator[Chart]:
    history, chosen = focus.record.history, set(focus.record.features)
    if history.shares:
        order = sorted(history.shares, key=lambda f: (f not in chosen, -sum(history.shares[f])))[:_MAX_ROWS]
        shares = {("● " if feature in chosen else "") + feature: history.shares[feature] for feature in order}
        caption = (
            f"The share of {focus.card.title}'s candidates that included each feature during {focus.where}, "
            "from none (white) to all. The most frequent are shown, and a dot marks the selected ones."
        )
        draw = partial(plots.heat_map, shares, history.periods)
        yield Chart(name, "Selection over iterations", caption, draw, figure_note([focus.card]))


def _network(card: Scorecard, name: str) -> Iterator[Chart]:
    nodes = [feature for feature, _ in card.counts().most_common(_MAX_NODES)]
    pairs: Counter[tuple[int, int]] = Counter()
    for subset in (set(record.features) for record in card.records):
        pairs.update(combinations([i for i, feature in enumerate(nodes) if feature in subset], 2))
    if len(set(pairs.values())) > 1:  # otherwise every link would look the same
        links = [(a, b, count / len(card.records)) for (a, b), count in pairs.most_common(_MAX_LINKS)]
        nodes = nodes[: 1 + max(b for _, b, _ in links)]
        caption = (
            f"The {len(links)} pairs that {card.title} most often chose together, among its most frequent "
            f"features. The thickest arc stands for {max(pairs.values())} of {len(card.records)} "
            f"{unit([card])}s."
        )
        draw = partial(plots.arc_diagram, nodes, links)
        yield Chart(name, "Co-selection network", caption, draw, figure_note([card]))


def _boundary(focus: Focus, name: str) -> Iterator[Chart]:
    if boundary := focus.record.diagnostics.get("boundary"):
        caption = (
            f"The colour shows what the learner predicts from the two strongest numeric features of "
            f"{focus.where} by {focus.card.title}, when fitted to those two alone."
        )
        if "density" in boundary:
            caption += " A marker's area shows how many rows lie near it; places with few have none."
        title = "Decision boundary" if boundary["classes"] else "Prediction surface"
        draw = partial(plots.boundary, boundary, focus.card.dataset.target)
        yield Chart(name, title, caption, draw, figure_note([focus.card]))


def _change_note(focus: Focus) -> str:
    metric, rows = metric_title(focus.card.entry.metric), focus.record.diagnostics["rows"]
    return f"measured on {rows:,} rows that selection saw ({metric}), which favours this subset."


def _change(focus: Focus, value: float | None) -> str:
    digits = decimals(focus.card.entry.metric, focus.record.search_score)
    return "" if value is None else signed(value, digits)
