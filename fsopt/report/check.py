"""Whether a run reproduces the published numbers."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from math import isnan, nan

import numpy as np

from fsopt.report.published import Paper, known_misses, source_of
from fsopt.report.study import Run, Study, caveats, metric_title, missing, number
from fsopt.report.table import Column, Table

REPRODUCED, BETTER, KNOWN = "reproduced", "better", "not reproduced (known)"
MISSED, UNFINISHED, REACHED, UNDER = "NOT REPRODUCED", "UNFINISHED", "floor reached", "UNDER FLOOR"


@dataclass(frozen=True)
class Finding:
    """One published cell, or one fitness floor, beside our figure."""

    dataset: str
    method: str
    measure: str
    expected: float
    ours: float
    verdict: str
    cause: str = ""  # of a known miss


@dataclass(frozen=True)
class Audit:
    findings: list[Finding]
    problems: list[str]  # why the check fails; empty if it passes
    summary: str
    table: Table


def check(study: Study) -> Audit:
    """Judge the published cells that the study ran under `paper`, which is how they were obtained."""
    source = source_of(study)
    runs = [run for run in study.runs if not run.unseen and not run.entry.swept]
    cells, floors = list(_cells(source, runs)), list(_floors(source, runs))
    findings = cells + floors
    counts = Counter(finding.verdict for finding in findings)
    problems = [gap] if (gap := missing(study.runs)) else []
    problems += [f"Cells not reproduced: {counts[MISSED]}."] if counts[MISSED] else []
    problems += [f"Mean fitness under its floor on data sets: {counts[UNDER]}."] if counts[UNDER] else []
    summary = f"Of {len(cells)} published cells, {counts[REPRODUCED]} are reproduced, {counts[BETTER]} better"
    summary += f" and {counts[MISSED] + counts[KNOWN]} not reproduced"
    summary += f" ({counts[KNOWN]} of them known)" if counts[KNOWN] else ""
    summary += f"; {counts[UNFINISHED]} figures are unfinished." if counts[UNFINISHED] else "."
    summary += f" Mean fitness reaches {counts[REACHED]} of {len(floors)} floors." if floors else ""
    limits = ", ".join(f"{limit:g} ({_measure(name)})" for name, limit in source.tolerances.items())
    notes = [
        f"A cell is reproduced when ours is within {limits}.",
        *caveats(runs),
        *source.budget_notes(runs),
    ]
    notes += [
        f"Known: {f.method} on {f.dataset}, {_measure(f.measure)}. {f.cause}" for f in findings if f.cause
    ]
    if uncovered := _uncovered(source, runs):
        notes.append(f"Published, but not run here in full: {', '.join(uncovered)}.")
    rows = [
        [
            f.method,
            f.dataset,
            _measure(f.measure),
            *(_figure(f.measure, v) for v in (f.expected, f.ours)),
            f.verdict,
        ]
        for f in findings
    ]
    columns = [
        *map(Column, ["Method", "Data set", "Measure", "Published or floor", "Ours"]),
        Column("Verdict", text=True),
    ]
    table = Table("check", f"{study.manifest.name} against {source.citation}", columns, rows, notes, stubs=3)
    return Audit(findings, problems, summary, table)


def _cells(source: Paper, runs: list[Run]) -> Iterator[Finding]:
    known = known_misses(source)
    for algorithm, datasets in source.cells.items():
        for dataset, values in datasets.items():
            for measure, expected in values.items():
                for behind in _behind(source, runs, algorithm, dataset, measure):
                    ours = float(np.mean([run.mean(measure) for run in behind]))
                    gain = round((ours - expected) * (-1 if measure == "n_features" else 1), 9)
                    cause = known.get((algorithm, dataset, measure))
                    if not all(run.complete for run in behind):
                        ours, verdict = nan, UNFINISHED
                    elif isnan(gain) or gain < -source.tolerances[measure]:
                        verdict = MISSED if cause is None else KNOWN
                    else:
                        verdict = BETTER if gain > source.tolerances[measure] else REPRODUCED
                    run = behind[0]
                    where = "Mean" if dataset == "mean" else run.dataset.title
                    apart = measure != "n_features"
                    method = run.method if apart else run.title
                    yield Finding(
                        where,
                        method,
                        measure,
                        expected,
                        ours,
                        verdict,
                        cause or "" if verdict == KNOWN else "",
                    )


def _behind(source: Paper, runs: list[Run], algorithm: str, dataset: str, measure: str) -> list[list[Run]]:
    """For each figure of ours that answers to a published cell, the runs that it is the mean of."""
    own = [
        run for run in runs if run.entry.algorithm == algorithm and (run.leading or measure != "n_features")
    ]
    if dataset != "mean":
        return [[run] for run in own if run.entry.dataset == dataset]
    own = [run for run in own if run.entry.dataset in source.mean_of]
    return [own] if len(own) == len(source.mean_of) else []


def _floors(source: Paper, runs: list[Run]) -> Iterator[Finding]:
    for run in runs:
        floor = source.floors.get(run.entry.algorithm, {}).get(run.entry.dataset)
        if floor is not None and run.leading:
            ours = run.mean("fitness") if run.complete else nan
            verdict = UNFINISHED if not run.complete else REACHED if ours >= floor else UNDER
            yield Finding(run.dataset.title, run.title, "fitness", floor, ours, verdict)


def _uncovered(source: Paper, runs: list[Run]) -> list[str]:
    """The algorithms with a published cell that these runs have no figure for."""
    return [
        algorithm
        for algorithm, datasets in source.cells.items()
        if not all(_behind(source, runs, algorithm, d, m) for d, values in datasets.items() for m in values)
    ]


def _measure(name: str) -> str:
    return "features" if name == "n_features" else metric_title(name)


def _figure(measure: str, value: float) -> str:
    return number(value, 2 if measure == "n_features" else 4)
