"""`fsopt check`: whether a run reproduces the numbers that a paper published."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from math import isnan, nan

import numpy as np

from fsopt.report.formatting import list_few, metric_title, number
from fsopt.report.published import Paper, paper_of
from fsopt.report.study import Scorecard, Study, caveats, group_by, partial_results_note
from fsopt.report.table import Column, Table
from fsopt.report.verdict import LOWER_IS_BETTER

REPRODUCED, UNFINISHED, REACHED, UNDER = "reproduced", "UNFINISHED", "floor reached", "UNDER FLOOR"
AHEAD, KNOWN, MISSED = "differs (ahead)", "differs (behind, known)", "DIFFERS (behind)"


@dataclass(frozen=True)
class Finding:
    """One published value, or one required minimum of the fitness (a floor), beside our result."""

    dataset: str
    method: str
    measure: str
    expected: float
    ours: float
    verdict: str
    cause: str = ""  # why it is not reproduced, if that is known


@dataclass(frozen=True)
class CheckResult:
    findings: list[Finding]
    problems: list[str]  # why the check fails; empty if it passes
    summary: str
    table: Table


def check(study: Study) -> CheckResult:
    """Compare the published values with the study's, under the paper's protocol if it names one."""
    paper = paper_of(study)
    cards = [card for card in study.cards if paper.protocol in (None, card.entry.protocol)]
    cells, floors = list(_cells(paper, cards)), list(_floors(paper, cards))
    findings = cells + floors
    counts = Counter(finding.verdict for finding in findings)
    problems = [partial] if (partial := partial_results_note(study.cards)) else []
    problems += [f"Cells not reproduced: {counts[MISSED]}."] if counts[MISSED] else []
    problems += [f"Mean fitness under its floor on data sets: {counts[UNDER]}."] if counts[UNDER] else []
    behind = counts[MISSED] + counts[KNOWN]
    summary = f"Of {len(cells)} published cells, {counts[REPRODUCED]} are reproduced and "
    summary += f"{counts[AHEAD] + behind} differ: {counts[AHEAD]} ahead, {behind} behind"
    summary += f" ({counts[KNOWN]} of them known)" if counts[KNOWN] else ""
    summary += f"; {counts[UNFINISHED]} figures are unfinished." if counts[UNFINISHED] else "."
    summary += f" Mean fitness reaches {counts[REACHED]} of {len(floors)} floors." if floors else ""
    limits = ", ".join(f"{limit:g} ({metric_title(name)})" for name, limit in paper.tolerances.items())
    notes = [
        f"A cell is reproduced when ours is within {limits}; otherwise it differs.",
        *caveats(cards),
        *paper.budget_notes(cards),
    ]
    notes += [
        f"Known: {f.method} on {f.dataset}, {metric_title(f.measure)}. {f.cause}"
        for f in findings
        if f.verdict == KNOWN
    ]
    if uncovered := _uncovered(paper, cards):
        notes.append(f"Published, but not run here: {list_few(uncovered)}.")
        if study.manifest.paper:  # an error only for a user's file: a bundled paper spans several configs
            problems.append(f"No result has the labels of: {list_few(uncovered)}.")
    rows = [
        [f.method, f.dataset, metric_title(f.measure), _format(f, f.expected), _format(f, f.ours), f.verdict]
        for f in findings
    ]
    labels = ["Method", "Data set", "Measure", "Published or floor" if floors else "Published", "Ours"]
    columns = [*map(Column, labels), Column("Verdict", text=True)]
    table = Table("published", f"{study.manifest.name} against {paper.citation}", columns, rows, notes, 3)
    return CheckResult(findings, problems, summary, table)


def _cells(paper: Paper, cards: list[Scorecard]) -> Iterator[Finding]:
    for algorithm, datasets in paper.cells.items():
        for dataset, values in datasets.items():
            for measure, expected in values.items():
                for matches in _matching_cards(paper, cards, algorithm, dataset, measure):
                    ours = float(np.mean([card.mean(measure) for card in matches]))
                    gain = round((ours - expected) * (-1 if measure in LOWER_IS_BETTER else 1), 9)
                    cause = paper.known.get(algorithm, {}).get(dataset, {}).get(measure, "")
                    if not all(card.complete for card in matches):
                        ours, verdict = nan, UNFINISHED
                    elif isnan(gain) or gain < -paper.tolerances[measure]:
                        verdict = KNOWN if cause else MISSED
                    else:
                        verdict = AHEAD if gain > paper.tolerances[measure] else REPRODUCED
                    card = matches[0]
                    where = "Mean" if dataset == "mean" else card.dataset.title
                    method = card.title if measure == "n_features" else card.method
                    if len({other.entry.protocol for other in cards}) > 1:
                        method += f" ({card.entry.protocol})"
                    yield Finding(where, method, measure, expected, ours, verdict, cause)


def _matching_cards(
    paper: Paper, cards: list[Scorecard], algorithm: str, dataset: str, measure: str
) -> list[list[Scorecard]]:
    """For each of our results that matches a published value, the scorecards that it averages."""
    candidates = [
        card
        for card in cards
        if card.entry.algorithm == algorithm and (card.is_primary or measure != "n_features")
    ]
    if dataset != "mean":
        return [[card] for card in candidates if card.entry.dataset == dataset]
    candidates = [card for card in candidates if card.entry.dataset in paper.mean_of]
    groups = group_by(candidates, [f"{card.entry.protocol} {card.learner}" for card in candidates]).values()
    return [same for same in groups if len(same) == len(paper.mean_of)]


def _floors(paper: Paper, cards: list[Scorecard]) -> Iterator[Finding]:
    for card in cards:
        floor = paper.floors.get(card.entry.algorithm, {}).get(card.entry.dataset)
        if floor is not None and card.is_primary:
            ours = card.mean("fitness") if card.complete else nan
            verdict = UNFINISHED if not card.complete else REACHED if ours >= floor else UNDER
            yield Finding(card.dataset.title, card.title, "fitness", floor, ours, verdict)


def _uncovered(paper: Paper, cards: list[Scorecard]) -> list[str]:
    """The published values and floors for which these scorecards have no result."""
    places = [(a, d, m) for a, sets in paper.cells.items() for d, cell in sets.items() for m in cell]
    places += [(a, d, "fitness") for a, sets in paper.floors.items() for d in sets]
    return list(
        dict.fromkeys(f"{a} on {d}" for a, d, m in places if not _matching_cards(paper, cards, a, d, m))
    )


def _format(finding: Finding, value: float) -> str:
    return number(value, 2 if finding.measure == "n_features" else 4)
