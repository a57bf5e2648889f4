"""Tables that set methods against each other on the same folds."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import inf, isnan

import numpy as np

from fsopt.report import statistics
from fsopt.report.figures import plots
from fsopt.report.statistics import ALPHA, MIN_FOLDS, MIN_SETS_FRIEDMAN, MIN_SETS_WILCOXON
from fsopt.report.study import Run, Study, by_dataset, caveats, grouped, has_units, number, score_title, stamp
from fsopt.report.table import Best, Chart, Column, Table
from fsopt.report.tables.terms import terms

WIN, TIE, LOSS = "+", "=", "-"
_MAX_DRAWN = 50  # methods in a critical-difference diagram


@dataclass(frozen=True)
class Ranking:
    """The mean scores of all methods on the data sets that all of them finished."""

    methods: list[str]
    scores: np.ndarray  # (sets, methods)
    left_out: list[str]  # the titles of the other data sets

    @classmethod
    def of(cls, study: Study, runs: Sequence[Run]) -> "Ranking":
        methods = list(dict.fromkeys(run.method for run in runs))
        rows, left_out = [], []
        for own in by_dataset(runs):
            scores = {run.method: study.score(run) for run in own if run.complete}
            if all(not isnan(scores.get(method, np.nan)) for method in methods):
                rows.append([scores[method] for method in methods])
            else:
                left_out.append(own[0].dataset.title)
        return cls(methods, np.reshape(rows, (-1, len(methods))), left_out)


def verdicts(study: Study, runs: Sequence[Run]) -> dict[Run, str]:
    """WIN, TIE or LOSS against the baseline's run on the same data set, wherever a test is possible.

    The baseline is taken with the same learner if it has that one.
    """
    baseline, found = study.baseline(runs).entry.algorithm, {}
    for own in by_dataset(runs):
        controls = {run.learner: run for run in own if run.entry.algorithm == baseline}
        for run in own if controls else ():
            control, metric = (
                controls.get(run.learner, next(iter(controls.values()))),
                study.metric(run.dataset),
            )
            if run is control or not (run.complete and control.complete):
                continue
            differences = run.values(metric) - control.values(metric)
            if len(differences := differences[np.isfinite(differences)]) >= MIN_FOLDS:
                ratio = sum(r.n_test for r in run.records) / sum(r.n_train for r in run.records)
                significant = statistics.corrected_t_test(differences, ratio) < ALPHA
                found[run] = TIE if not significant else WIN if differences.mean() > 0 else LOSS
    return found


def tally(outcomes: Sequence[str | None]) -> tuple[int, int, int]:
    """Wins, ties and losses."""
    counts = Counter(outcomes)
    return counts[WIN], counts[TIE], counts[LOSS]


def comparison(study: Study) -> Iterator[Table]:
    """Mean and spread of the test score, with a t-test against the baseline."""
    for protocol, runs in study.by_protocol().items():
        outcomes, baseline = verdicts(study, runs), study.baseline(runs)

        def cell(run: Run, outcomes: dict[Run, str] = outcomes) -> str:
            text = run.cell(study.metric(run.dataset), spread=True)
            return f"{text} {outcomes.get(run, ' ')}" if outcomes else text

        def record(own: list[Run], outcomes: dict[Run, str] = outcomes) -> str:
            counts = tally([outcomes.get(run) for run in own])
            return "/".join(map(str, counts)) if any(counts) else ""

        scores = grouped(runs, [score_title(run, study.metric(run.dataset)) for run in runs])
        notes = ["Mean ± one standard deviation over the folds; the best on each data set is marked."]
        if len(scores) > 1:
            for title, own in scores.items():
                notes.append(f"{title}: {', '.join(dict.fromkeys(run.dataset.title for run in own))}.")
        if outcomes:
            notes.append(
                f"Wins ({WIN}), ties ({TIE}) and losses ({LOSS}) against {baseline.title}, counted under "
                f"W/T/L, are by the corrected resampled t-test at {ALPHA}, each cell on its own. A tie means "
                "that no difference could be shown."
            )
        if any(run not in outcomes and run.title != baseline.title for run in runs):
            notes.append(
                f"Too few folds for a t-test in unmarked cells: it needs at least {MIN_FOLDS}, and all folds "
                f"of the method and of {baseline.title}."
            )
        notes += terms(runs)
        title = next(iter(scores)) if len(scores) == 1 else "Scores on the test rows"
        columns, rows = _by_method(
            runs,
            cell,
            lambda run: round(study.score(run), study.digits(run.dataset)),
            ("W/T/L", record) if outcomes else None,
        )
        yield Table(study.stem("comparison", protocol), title, columns, rows, notes + caveats(runs))


def sizes(study: Study) -> Iterator[Table]:
    """Mean and spread of the subset's size."""

    def share(own: list[Run]) -> str:
        if not all(run.complete for run in own):
            return "NA"
        return f"{np.mean([run.mean('n_features') / len(run.dataset.features) for run in own]):.0%}"

    for protocol, all_runs in study.by_protocol().items():
        runs = [run for run in all_runs if run.leading]
        columns, rows = _by_method(
            runs,
            lambda run: run.cell("n_features", 1, spread=True),
            lambda run: -round(run.mean("n_features"), 1),
            ("Mean share", share),
            name=lambda run: run.title,
        )
        notes = ["Mean ± one standard deviation over the folds; the fewest on each data set is marked."]
        yield Table(study.stem("sizes", protocol), "Features selected", columns, rows, notes + caveats(runs))


def costs(study: Study) -> Iterator[Table]:
    """What each method's search took, beside what it kept and scored, as means over the data sets."""
    for protocol, all_runs in study.by_protocol().items():
        runs = [run for run in all_runs if run.leading]
        metrics = {study.metric(run.dataset) for run in runs}
        # Each column's value for one run, and its decimals.
        measures: dict[str, tuple[Callable[[Run], float], int]] = {}
        if len(metrics) == 1 and not has_units(*metrics):
            measures[score_title(runs[0], *metrics)] = (study.score, 3)
        measures |= {
            "Features kept, %": (lambda run: 100 * run.mean("n_features") / len(run.dataset.features), 0),
            "Evaluations": (lambda run: run.mean("evaluations"), 0),
            "Distinct evaluations": (lambda run: run.mean("distinct_evaluations"), 0),
            "CPU s": (lambda run: run.mean("seconds"), 2),
        }
        rows, sets = [], len(by_dataset(runs))
        for title, own in grouped(runs, [run.title for run in runs]).items():
            whole = len(own) == sets and all(run.complete for run in own)
            cells = [number(float(np.mean([*map(of, own)])), digits) for of, digits in measures.values()]
            rows.append([title, *(cell if whole else "NA" for cell in cells)])
        notes = [
            "Per search, as a mean over the folds and then the data sets; NA unless a method finished them "
            "all. Evaluations are the candidates proposed; a repeated one is not fitted again.",
            *terms(runs),
            *caveats(runs),
        ]
        columns = [Column(label) for label in ("Method", *measures)]
        yield Table(study.stem("costs", protocol), "Results and their cost", columns, rows, notes)


def stability_of(run: Run) -> float:
    return statistics.stability([record.features for record in run.records], len(run.dataset.features))


def stability(study: Study) -> Iterator[Table]:
    """How alike a method's subsets are from fold to fold."""
    for protocol, all_runs in study.by_protocol().items():
        if runs := [run for run in all_runs if run.leading and run.selects]:
            values = {run: round(stability_of(run), 2) for run in runs}
            cells = {run: run.marked(number(value, 2)) for run, value in values.items()}
            columns, rows = _by_method(
                runs, cells.__getitem__, values.__getitem__, name=lambda run: run.title
            )
            notes = [
                "Nogueira's measure: 1 when every fold picks the same features, about 0 when they pick at "
                "random; NA for too few folds (one), or when all features are kept. The highest is marked.",
                *caveats(runs),
            ]
            yield Table(study.stem("stability", protocol), "Stability of the selection", columns, rows, notes)


def ranks(study: Study) -> Iterator[Table | Chart]:
    """Mean ranks over the data sets, Friedman's and Wilcoxon's tests, and the critical-difference diagram."""
    for protocol, runs in study.by_protocol().items():
        ranking, baseline = Ranking.of(study, runs), study.baseline(runs).method
        (sets, methods), control = ranking.scores.shape, ranking.methods.index(baseline)
        means = statistics.mean_ranks(ranking.scores) if sets else np.full(methods, np.nan)
        others = np.delete(np.arange(methods), control)
        tests: dict[str, np.ndarray] = {}
        notes = [f"Ranks of the mean test score on {sets} data set{'s' * (sets != 1)}; 1 is the best."]
        if ranking.left_out:
            notes.append(f"Left out, as some method has no full result there: {', '.join(ranking.left_out)}.")
        if methods < 3 or sets < MIN_SETS_FRIEDMAN:
            short = "methods" if methods < 3 else "data sets"
            notes.append(
                f"Too few {short} for Friedman's test: it needs 3 methods on {MIN_SETS_FRIEDMAN} sets."
            )
        elif (p := statistics.friedman(ranking.scores)) >= ALPHA:
            notes.append(
                f"Friedman's test shows no difference among the methods (p: {_p(p)}); no pairs follow it."
            )
        else:
            notes.append(f"Friedman's test shows that the methods differ (p: {_p(p)}).")
            tests["Friedman-Holm p"] = statistics.rank_tests(means, control, sets)[others]
        if sets < MIN_SETS_WILCOXON:
            notes.append(f"Too few data sets for Wilcoxon's test: it needs {MIN_SETS_WILCOXON}.")
        elif methods > 1:
            differences = (ranking.scores - ranking.scores[:, [control]]).T[others]
            tests["Wilcoxon-Holm p"] = np.array([statistics.wilcoxon(row) for row in differences])
            if len(others) * 2 ** (1 - sets) >= ALPHA:
                notes.append(f"Too few data sets for Wilcoxon's test to reach {ALPHA} among so many methods.")
        if tests:
            notes.append(
                f"Each p is against {baseline}, with Holm's correction for {len(others)} comparisons."
            )
        adjusted = [dict(zip(others, map(_p, statistics.holm(p)), strict=True)) for p in tests.values()]
        rows = [
            [
                ranking.methods[i],
                (Best if means[i] == means.min() else str)(number(means[i], 2)),
                *(column.get(i, "") for column in adjusted),
            ]
            for i in np.argsort(means, kind="stable")
        ]
        columns = [Column(label) for label in ("Method", "Mean rank", *tests)]
        yield Table(study.stem("ranks", protocol), "Mean ranks", columns, rows, notes + caveats(runs))
        if 3 <= methods <= _MAX_DRAWN and sets >= MIN_SETS_FRIEDMAN:
            gap = statistics.critical_difference(methods, sets)
            caption = (
                f"Mean ranks on {sets} data sets. Nemenyi's test at {ALPHA} does not tell apart the methods "
                f"that a bar joins: they are within the critical difference of {gap:.2f} ranks."
            )
            draw = partial(plots.critical_difference, dict(zip(ranking.methods, means, strict=True)), gap)
            name = study.stem("critical_difference", protocol)
            yield Chart(name, "Critical difference", caption, draw, stamp(runs))


def _by_method(
    runs: Sequence[Run],
    cell: Callable[[Run], str],
    merit: Callable[[Run], float],
    last: tuple[str, Callable[[list[Run]], str]] | None = None,
    name: Callable[[Run], str] = lambda run: run.method,
) -> tuple[list[Column], list[list[str]]]:
    """A row per method and a column per data set, in which the finished runs of most `merit` are marked."""
    datasets = by_dataset(runs)
    merits = {run: value for run in runs if run.complete and not isnan(value := merit(run))}
    best = {own[0].entry.dataset: max(merits.get(run, -inf) for run in own) for own in datasets}
    methods, rows = grouped(runs, map(name, runs)), []
    for method, own in methods.items():
        cells = {
            run.entry.dataset: (
                Best if len(methods) > 1 and merits.get(run) == best[run.entry.dataset] else str
            )(cell(run))
            for run in own
        }
        rows.append([method, *(cells.get(label, "") for label in best), *([last[1](own)] if last else [])])
    labels = ["Method", *(own[0].dataset.title for own in datasets), *([last[0]] if last else [])]
    return [Column(label) for label in labels], rows


def _p(value: float) -> str:
    return "< 0.001" if value < 0.001 else f"{value:.3f}"
