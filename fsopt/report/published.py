"""The numbers that papers published, from sources/*.toml, and the cells known not to reproduce."""

import csv
import tomllib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from pydantic import BaseModel

from fsopt.errors import InputError, suggestion
from fsopt.report.study import Scorecard, Study
from fsopt.report.words import number

_FOLDER = Path(__file__).with_name("sources")
SOURCES = tuple(sorted(path.stem for path in _FOLDER.glob("*.toml")))


class Budget(BaseModel):
    iterations: int
    swarm_size: dict[str, int]  # by data set


class Paper(BaseModel):
    """One paper. Algorithms and data sets go by their labels in a config. The empty one stands for none."""

    name: str = ""
    citation: str = ""
    tolerances: dict[str, float] = {}  # by measure
    mean_of: list[str] = []
    tables: dict[str, str] = {}  # the paper's name for each of our layouts
    cells: dict[str, dict[str, dict[str, float]]] = {}  # by algorithm, data set and measure
    notes: dict[str, str] = {}  # by algorithm
    budgets: dict[str, Budget] = {}
    floors: dict[str, dict[str, float]] = {}  # of mean fitness, by algorithm and data set

    def value(self, algorithm: str, dataset: str, measure: str) -> float | None:
        return self.cells.get(algorithm, {}).get(dataset, {}).get(measure)

    def cell(self, card: Scorecard, measure: str, digits: int) -> str:
        """The figure published for this scorecard, as a table shows it; empty if there is none."""
        value = self.value(card.entry.algorithm, card.entry.dataset, measure)
        return "" if value is None else number(value, digits)

    def title(self, layout: str, title: str) -> str:
        return f"{self.tables[layout]}. {title}" if layout in self.tables else title

    def falls_short(self, card: Scorecard) -> bool:
        """Whether its search could not propose as many candidates as the paper's did."""
        budget, settings = self.budgets.get(card.entry.algorithm), card.entry.settings
        if budget is None or (swarm := budget.swarm_size.get(card.entry.dataset)) is None:
            return False
        ours = (settings.get("swarm_size") or swarm) * (settings.get("iterations") or budget.iterations)
        return min(ours, settings.get("max_evaluations") or ours) < swarm * budget.iterations

    def budget_notes(self, cards: Sequence[Scorecard]) -> list[str]:
        """A sentence for each algorithm that ran on a smaller budget than published."""
        notes = []
        for label, budget in self.budgets.items():
            if short := [card for card in cards if card.entry.algorithm == label and self.falls_short(card)]:
                ours = {
                    key: _span([card.entry.settings.get(key) for card in short])
                    for key in ("swarm_size", "iterations", "max_evaluations")
                }
                cap = f", at most {ours['max_evaluations']} evaluations" if ours["max_evaluations"] else ""
                swarm = _span([budget.swarm_size[card.entry.dataset] for card in short])
                notes.append(
                    f"{short[0].title} ran on a smaller budget: population {ours['swarm_size'] or 'unset'} "
                    f"(published: {swarm}), iterations {ours['iterations'] or 'unset'} "
                    f"(published: {budget.iterations}){cap}."
                )
        return notes


def source_of(study: Study) -> Paper:
    """The paper that the config names under `published`."""
    return _load(study.manifest.published) if study.manifest.published else Paper()


def known_misses(source: Paper) -> dict[tuple[str, str, str], str]:
    """The likely cause, by algorithm, data set and measure, of each cell that is known not to reproduce."""
    with (_FOLDER / "known.csv").open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["source"] == source.name]
    return {(row["algorithm"], row["dataset"], row["measure"]): row["cause"] for row in rows}


@cache
def _load(name: str) -> Paper:
    if name not in SOURCES:
        raise InputError(f"published: unknown source {name!r}. {suggestion(name, SOURCES)}")
    return Paper(name=name, **tomllib.loads((_FOLDER / f"{name}.toml").read_text(encoding="utf-8")))


def _span(values: list[int | None]) -> str:
    known = sorted({value for value in values if value is not None})
    return f"{known[0]} to {known[-1]}" if len(known) > 1 else "".join(map(str, known))
