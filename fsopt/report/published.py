"""The numbers that papers published, read from sources/*.toml or from a user's file in that format."""

import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError, model_validator

from fsopt.errors import InputError, suggestion
from fsopt.experiment.record import Manifest, Protocol
from fsopt.folders import is_path_setting
from fsopt.report.formatting import has_units, number
from fsopt.report.fronts import FRONT_MEASURES
from fsopt.report.study import SEARCH_MEASURES, Scorecard, Study, group_by
from fsopt.scoring.metrics import METRICS, get_metric

T = TypeVar("T")

_FOLDER = Path(__file__).with_name("sources")
SOURCES = tuple(sorted(path.stem for path in _FOLDER.glob("*.toml")))


class Budget(BaseModel):
    iterations: int
    swarm_size: dict[str, int]  # by data set


class Paper(BaseModel):
    """A paper's results, keyed by a config's algorithm and data set labels. `Paper()` means no paper."""

    model_config = ConfigDict(extra="forbid")

    citation: str = ""
    protocol: Protocol | None = None  # how its results were obtained; None matches any protocol
    tolerances: dict[str, Annotated[FiniteFloat, Field(ge=0)]] = {}  # by measure
    mean_of: list[str] = []  # the data sets that a cell named `mean` averages
    tables: dict[str, str] = {}  # the paper's name for each of our layouts
    cells: dict[str, dict[str, dict[str, FiniteFloat]]] = {}  # by algorithm, data set and measure
    known: dict[str, dict[str, dict[str, str]]] = {}  # same keys: why a value is not reproduced
    notes: dict[str, str] = {}  # by algorithm
    absent: dict[str, str] = {}  # by algorithm: the note for a table that lacks it
    budgets: dict[str, Budget] = {}
    floors: dict[str, dict[str, float]] = {}  # minimum mean fitness, by algorithm and data set

    @model_validator(mode="after")
    def _cells_have_tolerances(self) -> Self:
        measures = (measure for sets in self.cells.values() for cell in sets.values() for measure in cell)
        if unlisted := next((measure for measure in measures if measure not in self.tolerances), None):
            raise ValueError(f"{unlisted!r} has no tolerance; add it under `tolerances`")
        return self

    def value(self, algorithm: str, dataset: str, measure: str) -> float | None:
        return self.cells.get(algorithm, {}).get(dataset, {}).get(measure)

    def cell(self, card: Scorecard, measure: str, digits: int) -> str:
        """The value published for this scorecard, formatted for a table; empty if there is none."""
        value = self.value(card.entry.algorithm, card.entry.dataset, measure)
        return "" if value is None else number(value, digits)

    def title(self, layout: str, title: str) -> str:
        return f"{self.tables[layout]}. {title}" if layout in self.tables else title

    def has_smaller_budget(self, card: Scorecard) -> bool:
        """Whether the search had a smaller evaluation budget than in the paper."""
        budget, settings = self.budgets.get(card.entry.algorithm), card.entry.settings
        if budget is None or (swarm := budget.swarm_size.get(card.entry.dataset)) is None:
            return False
        ours = (settings.get("swarm_size") or swarm) * (settings.get("iterations") or budget.iterations)
        return min(ours, settings.get("max_evaluations") or ours) < swarm * budget.iterations

    def budget_notes(self, cards: Sequence[Scorecard]) -> list[str]:
        """A sentence for each algorithm that ran on a smaller budget than published."""
        notes, short = [], [card for card in cards if self.has_smaller_budget(card)]
        for label, group in group_by(short, [card.entry.algorithm for card in short]).items():
            budget, keys = self.budgets[label], ("swarm_size", "iterations", "max_evaluations")
            size, iterations, cap = (_span([card.entry.settings.get(key) for card in group]) for key in keys)
            swarm = _span([budget.swarm_size[card.entry.dataset] for card in group])
            notes.append(
                f"{group[0].title} ran on a smaller budget: population {size or 'unset'} "
                f"(published: {swarm}), iterations {iterations or 'unset'} (published: {budget.iterations})"
                + (f", at most {cap} evaluations." if cap else ".")
            )
        return notes


def paper_of(study: Study) -> Paper:
    """The paper that the config names under `published`."""
    manifest = study.manifest
    if manifest.paper is not None:
        return Paper.model_validate(manifest.paper)
    if not manifest.published:
        return Paper()
    if manifest.published not in SOURCES:
        hint = suggestion(manifest.published, SOURCES)
        raise InputError(f"published: unknown source {manifest.published!r}. {hint}")
    return _read(_FOLDER / f"{manifest.published}.toml")


def with_paper(manifest: Manifest) -> Manifest:
    """A copy of the manifest that holds the contents of the user's `published` file, not its path."""
    if not manifest.published:
        return manifest
    if not is_path_setting("published", manifest.published):
        return manifest.model_copy(update={"published": manifest.published.lower()})
    path = Path(manifest.published)
    paper = _normalise_names(_read(path), manifest, path).model_dump(exclude_defaults=True)
    return manifest.model_copy(update={"published": path.name, "paper": paper})


def _normalise_names(paper: Paper, manifest: Manifest, path: Path) -> Paper:
    """Translate the paper's names of algorithms, data sets and measures to those that the run uses."""
    algorithms = _labels({entry.algorithm: entry.title for entry in manifest.entries})
    datasets = _labels({dataset.label: dataset.title for dataset in manifest.datasets})
    measures = {name: _measure(name, manifest, path) for name in paper.tolerances}

    def relabel(table: dict[str, dict[str, T]]) -> dict[str, dict[str, T]]:
        return {algorithms(a): {datasets(d): cell for d, cell in sets.items()} for a, sets in table.items()}

    paper.cells, paper.known, paper.floors = relabel(paper.cells), relabel(paper.known), relabel(paper.floors)
    for sets in paper.cells.values():
        for dataset, cell in sets.items():  # our results negate errors, but papers seldom do
            sets[dataset] = {measures[m]: -abs(v) if has_units(measures[m]) else v for m, v in cell.items()}
    for causes in paper.known.values():
        for dataset, cause in causes.items():
            causes[dataset] = {measures.get(name, name): text for name, text in cause.items()}
    paper.tolerances = {measures[name]: limit for name, limit in paper.tolerances.items()}
    return paper


def _labels(titles: dict[str, str]) -> Callable[[str], str]:
    """A function from a label or its title, in any letter case, to the label."""
    labels = {name.casefold(): label for label, title in titles.items() for name in (title, label)}
    return lambda name: name if name in titles else labels.get(name.casefold(), name)


def _measure(name: str, manifest: Manifest, path: Path) -> str:
    """fsopt's name for a measure. Raises if the run does not compute it."""
    computed = [metric.name for metric in METRICS.values() if metric.standard]
    computed += ["n_features", *SEARCH_MEASURES, *FRONT_MEASURES, *manifest.metrics]
    computed += [entry.metric for entry in manifest.entries]
    if name.lower() in computed:
        return name.lower()
    try:
        metric = get_metric(name).name
    except InputError:
        hint = suggestion(name, computed)
        raise InputError(f"published: {path}: unknown measure {name!r}. {hint}") from None
    if metric not in computed:
        raise InputError(f"published: {path} lists {name}, which is not measured. Add it to `metrics`.")
    return metric


def _read(path: Path) -> Paper:
    try:
        paper = Paper.model_validate({"citation": path.name} | tomllib.loads(path.read_text("utf-8-sig")))
    except OSError as error:
        raise InputError(f"published: cannot read {path}: {error.strerror}.") from error
    except ValidationError as error:
        first = error.errors()[0]
        place = f", {'.'.join(map(str, first['loc']))}" if first["loc"] else ""
        message = first["msg"].removeprefix("Value error, ")
        raise InputError(f"published: {path}{place}: {message}.") from error
    except ValueError as error:
        raise InputError(f"published: {path} is not UTF-8 TOML: {error}.") from error
    if not (paper.cells or paper.floors):
        raise InputError(f"published: {path} has no figures. List them under `[cells.ALGORITHM]`.")
    return paper


def _span(values: list[int | None]) -> str:
    known = sorted({value for value in values if value is not None})
    return f"{known[0]} to {known[-1]}" if len(known) > 1 else "".join(map(str, known))
