"""Per-data-set figures and tables: search progress, selection frequency and checks of one subset."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from math import inf, isnan

import numpy as np

from fsopt.experiment.record import Record
from fsopt.report.figures import plots
from fsopt.report.formatting import capital, decimals, metric_title, number, signed
from fsopt.report.study import Scorecard, Study, caveats, figure_note, score_title, unit
from fsopt.report.table import Chart, Column, Table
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


def closer_look(study: Study, cards: Sequence[Scorecard], focus: Focus, stem: str) -> Iterator[Table | Chart]:
    """The figures that apply to these scorecards of one data set and protocol, and the checks."""
    yield from _score_against_size(cards, focus, f"{stem}_pareto")
    yield from _frequency(focus.card, f"{stem}_frequency")
    yield from progress_charts(study, cards, stem)
    yield from _network(focus.card, f"{stem}_co_selection")
    yield from _boundary(focus, f"{stem}_boundary")
    yield _chosen_features(focus, f"{stem}_chosen")


def progress_charts(study: Study, cards: Sequence[Scorecard], stem: str) -> Iterator[Chart]:
    """Convergence, subset size and feature heat map of the population-based searches."""
    if "convergence" not in study.manifest.tables:
        yield from progress_chart(f"{stem}_convergence", swarms(cards), "fitness", "Convergence")
    yield from progress_chart(f"{stem}_feature_count", swarms(cards), "size", "Subset size during the search")
    iterating = [card for card in swarms(cards) if len(card.records[0].history.periods) > 2]
    if iterated := Focus.of(study, iterating):
        yield from _heat_map(iterated, f"{stem}_heat_map")


def _chosen_features(focus: Focus, name: str) -> Table:
    """The selected features with the drop-one and redundancy checks, then the best of the add-one check."""
    card, record = focus.card, focus.record
    counts, folds, metric = card.counts(), len(card.records), card.entry.metric
    drops, gains, closest = (record.diagnostics.get(key, {}) for key in ("drop_one", "add_one", "redundancy"))
    kept = sorted(record.features, key=lambda f: (drops.get(f, inf), f not in closest, -counts[f]))
    others = sorted(gains, key=lambda feature: -gains[feature])
    columns = [Column("Feature"), Column(f"Chosen in {unit([card])}s"), Column("Change if dropped")]
    columns += [Column("Change if added"), Column("Redundancy"), Column("Closest chosen feature", text=True)]
    rows, digits = [], decimals(metric, record.search_score)
    for feature in [*kept[:_MAX_LISTED], *others[:_MAX_ADDED]]:
        chosen = card.mark_partial(f"{counts[feature]} of {folds}")
        changes = [signed(check[feature], digits) if feature in check else "" for check in (drops, gains)]
        other, strength = closest.get(feature, ("", None))
        rows.append([feature, chosen, *changes, "" if strength is None else number(strength, 2), other])
    notes = [
        f"The subset of {focus.where}, up to {_MAX_LISTED} features. Those with a change if added are not in "
        f"it. A change is in {metric_title(metric)}, on rows that selection saw, which favours this subset. "
        "Redundancy is the rank correlation or categorical association with the closest chosen feature, from "
        "0 to 1. Empty cells were not checked.",
        *caveats([card], scores=False),
    ]
    title = f"What {card.title} chose" + (", and the best of the rest" if others else "")
    return Table(name, title, columns, rows, notes).without_empty_columns()


def _score_against_size(cards: Sequence[Scorecard], focus: Focus, name: str) -> Iterator[Chart]:
    metric, search_front = focus.card.metric, focus.record.history.front
    ordered = [*searches(cards), *cards]  # so that each search has the colour of its convergence curve
    series = {c.method: np.array([[c.mean("n_features")], [c.score]]) for c in ordered if not isnan(c.score)}
    caption = f"{score_title(focus.card, metric)}, as a mean over the {unit(cards)}s."
    if len(series) > 1:
        sizes, scores = points = np.hstack(list(series.values()))
        if len(front := first_front(scores, sizes)) > 1:
            series["Pareto front"] = points[:, front]
    if len(search_front) > 1 and focus.card.entry.metric == metric and len(cards) <= _MAX_BESIDE_FRONT:
        series["Front of search scores"] = np.array(search_front).T
        caption += f" The search scores, which are optimistic, are from {focus.card.title}."
    if len(series) > 1:
        draw = partial(plots.fronts, series, capital(metric_title(metric)))
        yield Chart(name, "Score against size", caption, draw, figure_note(cards))


def _frequency(card: Scorecard, name: str) -> Iterator[Chart]:
    counts = card.counts()
    if len(card.records) > 1:
        shares = {feature: count / len(card.records) for feature, count in counts.most_common(_MAX_ROWS)}
        caption = f"The most frequent of the {len(counts):,} features that {card.title} chose at least once."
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
