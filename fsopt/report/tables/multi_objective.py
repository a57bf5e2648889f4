"""Tables of hypervolume and inverted generational distance (IGD), and plots of the Pareto fronts."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import isnan

import numpy as np

from fsopt.experiment.record import Record
from fsopt.report.figures import plots
from fsopt.report.formatting import metric_title, slug
from fsopt.report.study import (
    Scorecard,
    Study,
    by_dataset,
    caveats,
    per_search,
    short_caveat,
    unit,
    warning_notes,
)
from fsopt.report.table import Chart, Table
from fsopt.report.tables.comparability import comparability_notes
from fsopt.report.tables.grid import comparison_table

_HYPERVOLUME = (
    "The area that a front of (share of the features, {}) dominates, up to (1, 1); higher is better."
)
_IGD = (
    "The mean distance, in (share of the features, {}), from the joint front of all searches on the same "
    "split to this search's front; lower is better."
)
_ON_TEST_ROWS = (
    "The subsets of each search's front are scored on the test rows, and the dominated ones dropped."
)


def hypervolume(study: Study) -> Iterator[Table]:
    return _tables(study, "hypervolume", "Hypervolume", _HYPERVOLUME)


def igd(study: Study) -> Iterator[Table]:
    return _tables(study, "igd", "Inverted generational distance", _IGD)


def fronts(study: Study) -> Iterator[Chart]:
    """For each data set, the training and the test front of each method's median run."""
    for protocol, cards in _with_fronts(study):
        for i, group in enumerate(by_dataset(cards), 1):
            dataset = group[0].dataset
            medians = {card: _median_run(card) for card in group if not isnan(card.mean("hypervolume"))}
            for side in _sides(protocol) if medians else ():
                series = {}
                for card, record in medians.items():
                    assert card.fronts is not None
                    shares, errors = card.fronts.points([record], training=side == "training").T
                    series[card.title] = np.array([shares * len(dataset.features), errors])
                name = f"{study.stem(f'front_{side}', protocol)}_{slug(i, dataset.label)}"
                caption = f"Each method's front in its {unit(group)} of median test hypervolume."
                draw = partial(plots.fronts, series, "Features", f"{side.title()} {_error(group)}")
                yield Chart(
                    name, f"{side.title()} fronts on {dataset.title}", caption, draw, short_caveat(group)
                )


def _tables(study: Study, measure: str, title: str, meaning: str) -> Iterator[Table]:
    for protocol, cards in _with_fronts(study):
        for side in _sides(protocol):
            notes = [meaning.format(_error(cards)), *comparability_notes(cards)]
            if side == "test":
                name, notes = measure, [*notes, _ON_TEST_ROWS, *caveats(cards)]
            else:
                name, notes = (
                    f"training_{measure}",
                    [*notes, "These are search scores.", *warning_notes(cards)],
                )
            heading, stem = f"{title} of the {side} fronts", study.stem(name, protocol)
            yield comparison_table(study, cards, dict.fromkeys(study.metrics, name), stem, heading, notes)


def _with_fronts(study: Study) -> Iterator[tuple[str, list[Scorecard]]]:
    for protocol, all_cards in study.by_protocol().items():
        if cards := [card for card in per_search(all_cards) if card.selects and card.fronts]:
            yield protocol, cards


def _sides(protocol: str) -> tuple[str, ...]:
    return ("training",) if protocol == "all_rows" else ("test", "training")


def _median_run(card: Scorecard) -> Record:
    """The run with the median hypervolume; of an even number, the lower of the middle two."""
    volumes = card.values("hypervolume")
    defined = np.count_nonzero(~np.isnan(volumes))
    return card.records[np.argsort(volumes, kind="stable")[(defined - 1) // 2]]


def _error(cards: Sequence[Scorecard]) -> str:
    metrics = dict.fromkeys(card.entry.metric for card in cards)
    return " or ".join("error" if name == "accuracy" else f"1 - {metric_title(name)}" for name in metrics)
