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
    cells = [
        (a, d, m, v) for a, sets in paper.cells.items() for d, cell in sets.items() for m, v in cell.items()
    ]
    minima = [(a, d, None, floor) for a, sets in paper.floors.items() for d, floor in sets.items()]
    found = {place: list(_findings(paper, cards, *place)) for place in [*cells, *minima]}
    findings = [finding for group in found.values() for finding in group]
    floors = sum(len(found[place]) for place in minima)
    counts = Counter(finding.verdict for finding in findings)
    problems = [partial] if (partial := partial_results_note(study.cards)) else []
    problems += [f"Cells not reproduced: {counts[MISSED]}."] if counts[MISSED] else []
    problems += [f"Mean fitness under its floor on data sets: {counts[UNDER]}."] if counts[UNDER] else []
    behind = counts[MISSED] + counts[KNOWN]
    summary = f"Of {len(findings) - floors} published cells, {counts[REPRODUCED]} are reproduced and "
    summary += f"{counts[AHEAD] + behind} differ: {counts[AHEAD]} ahead, {behind} behind"
    summary += f" ({counts[KNOWN]} of them known)" if counts[KNOWN] else ""
    summary += f"; {counts[UNFINISHED]} figures are unfinished." if counts[UNFINISHED] else "."
    summary += f" Mean fitness reaches {counts[REACHED]} of {floors} floors." if floors else ""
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
    if uncovered := [f"{place[0]} on {place[1]}" for place, group in found.items() if not group]:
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


def _findings(
    paper: Paper, cards: list[Scorecard], algorithm: str, dataset: str, measure: str | None, expected: float
) -> Iterator[Finding]:
    """Each of our results that matches a published value or, without a `measure`, a floor."""
    name, per_learner = measure or "fitness", measure not in (None, "n_features")
    sets = paper.mean_of if dataset == "mean" else [dataset]
    ours = [card for card in cards if card.entry.algorithm == algorithm and card.entry.dataset in sets]
    ours = [card for card in ours if per_learner or card.is_primary]
    cause = paper.known.get(algorithm, {}).get(dataset, {}).get(name, "")
    for group in group_by(ours, [f"{card.entry.protocol} {card.learner}" for card in ours]).values():
        card, value = group[0], float(np.mean([card.mean(name) for card in group]))
        gain = round((value - expected) * (-1 if name in LOWER_IS_BETTER else 1), 9)
        if not all(card.complete for card in group):
            value, verdict = nan, UNFINISHED
        elif measure is None:
            verdict = REACHED if gain >= 0 else UNDER
        elif isnan(gain) or gain < -paper.tolerances[measure]:
            verdict = KNOWN if cause else MISSED
        else:
            verdict = AHEAD if gain > paper.tolerances[measure] else REPRODUCED
        method = card.method if per_learner else card.title
        if len({other.entry.protocol for other in cards}) > 1:
            method += f" ({card.entry.protocol})"
        if len(group) == len(sets):
            where = "Mean" if dataset == "mean" else card.dataset.title
            yield Finding(where, method, name, expected, value, verdict, cause)


def _format(finding: Finding, value: float) -> str:
    return number(value, 2 if finding.measure == "n_features" else 4)
