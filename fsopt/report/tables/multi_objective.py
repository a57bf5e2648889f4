"""Tables of hypervolume and inverted generational distance (IGD), and plots of the Pareto fronts."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import isnan

import numpy as np

from fsopt.experiment.record import Record
from fsopt.report.figures import plots
from fsopt.report.formatting import metric_title, slug
from fsopt.report.study import Scorecard, Study, by_dataset, caveats, figure_note, unit
from fsopt.report.table import Chart, Table
from fsopt.report.tables.comparability import comparability_notes
from fsopt.report.tables.grid import comparison_table

_IGD = (
    "The mean distance, in (share of the features, {}), from the joint front of all searches on the same "
    "split to this search's front; lower is better."
)
_ON_TEST_ROWS = "Each search's front is scored on the test rows with its own learner, less dominated subsets."


def hypervolume(study: Study) -> Iterator[Table]:
    area = "The area that a front of (share of the features, {}) dominates, up to (1, 1); higher is better."
    return _tables(study, "hypervolume", "Hypervolume", area)


def igd(study: Study) -> Iterator[Table]:
    return _tables(study, "igd", "Inverted generational distance", _IGD)


def fronts(study: Study) -> Iterator[Chart]:
    """For each data set, the training and the test front of each method's median run."""
    for i, group in enumerate(by_dataset(_with_fronts(study)), 1):
        dataset = group[0].dataset
        medians = {card: _median_run(card) for card in group if not isnan(card.mean("hypervolume"))}
        for side in _sides(list(medians)):
            series = {}
            for card, record in medians.items():
                assert card.fronts is not None
                shares, errors = card.fronts.points([record], training=side == "training").T
                series[card.title] = np.array([shares * len(dataset.features), errors])
            name = f"front_{side}{study.suffix}_{slug(i, dataset.label)}"
            caption = f"Each method's front in its {unit(group)} of median test hypervolume."
            draw = partial(plots.fronts, series, f"{side.title()} {_error(group)}")
            yield Chart(name, f"{side.title()} fronts on {dataset.title}", caption, draw, figure_note(group))


def _tables(study: Study, measure: str, title: str, meaning: str) -> Iterator[Table]:
    cards = _with_fronts(study)
    for side in _sides(cards):
        name = measure if side == "test" else f"training_{measure}"
        rows = _ON_TEST_ROWS if side == "test" else "These are search scores."
        notes = [meaning.format(_error(cards)), *comparability_notes(cards), rows]
        notes += caveats(cards, scores=side == "test")
        yield comparison_table(study.part(cards), name, name, f"{title} of the {side} fronts", notes)


def _with_fronts(study: Study) -> list[Scorecard]:
    return [card for card in study.cards if card.selects and card.fronts]


def _sides(cards: Sequence[Scorecard]) -> tuple[str, ...]:
    if not cards:
        return ()
    return ("training",) if cards[0].entry.protocol == "all_rows" else ("test", "training")


def _median_run(card: Scorecard) -> Record:
    """The run with the median hypervolume; of an even number, the lower of the middle two."""
    volumes = card.values("hypervolume")
    defined = np.count_nonzero(~np.isnan(volumes))
    return card.records[np.argsort(volumes, kind="stable")[(defined - 1) // 2]]


def _error(cards: Sequence[Scorecard]) -> str:
    metrics = dict.fromkeys(card.entry.metric for card in cards)
    return " or ".join("error" if name == "accuracy" else f"1 - {metric_title(name)}" for name in metrics)
