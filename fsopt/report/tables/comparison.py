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
from fsopt.report.study import (
    Scorecard,
    Study,
    by_dataset,
    caveats,
    grouped,
    has_units,
    number,
    score_title,
    stamp,
)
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
    def of(cls, study: Study, cards: Sequence[Scorecard]) -> "Ranking":
        methods = list(dict.fromkeys(card.method for card in cards))
        rows, left_out = [], []
        for own in by_dataset(cards):
            scores = {card.method: study.score(card) for card in own if card.complete}
            if all(not isnan(scores.get(method, np.nan)) for method in methods):
                rows.append([scores[method] for method in methods])
            else:
                left_out.append(own[0].dataset.title)
        return cls(methods, np.reshape(rows, (-1, len(methods))), left_out)


def verdicts(study: Study, cards: Sequence[Scorecard]) -> dict[Scorecard, str]:
    """WIN, TIE or LOSS against the baseline on the same data set, wherever a test is possible.

    The baseline is taken with the same learner if it has that one.
    """
    baseline, found = study.baseline(cards).entry.algorithm, {}
    for own in by_dataset(cards):
        controls = {card.learner: card for card in own if card.entry.algorithm == baseline}
        for card in own if controls else ():
            control, metric = (
                controls.get(card.learner, next(iter(controls.values()))),
                study.metric(card.dataset),
            )
            if card is control or not (card.complete and control.complete):
                continue
            differences = card.values(metric) - control.values(metric)
            if len(differences := differences[np.isfinite(differences)]) >= MIN_FOLDS:
                ratio = sum(r.n_test for r in card.records) / sum(r.n_train for r in card.records)
                significant = statistics.corrected_t_test(differences, ratio) < ALPHA
                found[card] = TIE if not significant else WIN if differences.mean() > 0 else LOSS
    return found


def tally(outcomes: Sequence[str | None]) -> tuple[int, int, int]:
    """Wins, ties and losses."""
    counts = Counter(outcomes)
    return counts[WIN], counts[TIE], counts[LOSS]


def comparison(study: Study) -> Iterator[Table]:
    """Mean and spread of the test score, with a t-test against the baseline."""
    for protocol, cards in study.by_protocol().items():
        outcomes, baseline = verdicts(study, cards), study.baseline(cards)

        def cell(card: Scorecard, outcomes: dict[Scorecard, str] = outcomes) -> str:
            text = card.cell(study.metric(card.dataset), spread=True)
            return f"{text} {outcomes.get(card, ' ')}" if outcomes else text

        def record(own: list[Scorecard], outcomes: dict[Scorecard, str] = outcomes) -> str:
            counts = tally([outcomes.get(card) for card in own])
            return "/".join(map(str, counts)) if any(counts) else ""

        scores = grouped(cards, [score_title(card, study.metric(card.dataset)) for card in cards])
        notes = ["Mean ± one standard deviation over the folds; the best on each data set is marked."]
        if len(scores) > 1:
            for title, own in scores.items():
                notes.append(f"{title}: {', '.join(dict.fromkeys(card.dataset.title for card in own))}.")
        if outcomes:
            notes.append(
                f"Wins ({WIN}), ties ({TIE}) and losses ({LOSS}) against {baseline.title}, counted under "
                f"W/T/L, are by the corrected resampled t-test at {ALPHA}, each cell on its own. A tie means "
                "that no difference could be shown."
            )
        if any(card not in outcomes and card.title != baseline.title for card in cards):
            notes.append(
                f"Too few folds for a t-test in unmarked cells: it needs at least {MIN_FOLDS}, and all folds "
                f"of the method and of {baseline.title}."
            )
        notes += terms(cards)
        title = next(iter(scores)) if len(scores) == 1 else "Scores on the test rows"
        columns, rows = _by_method(
            cards,
            cell,
            lambda card: round(study.score(card), study.digits(card.dataset)),
            ("W/T/L", record) if outcomes else None,
        )
        yield Table(study.stem("comparison", protocol), title, columns, rows, notes + caveats(cards))


def sizes(study: Study) -> Iterator[Table]:
    """Mean and spread of the subset's size."""

    def share(own: list[Scorecard]) -> str:
        if not all(card.complete for card in own):
            return "NA"
        return f"{np.mean([card.mean('n_features') / len(card.dataset.features) for card in own]):.0%}"

    for protocol, all_cards in study.by_protocol().items():
        cards = [card for card in all_cards if card.leading]
        columns, rows = _by_method(
            cards,
            lambda card: card.cell("n_features", 1, spread=True),
            lambda card: -round(card.mean("n_features"), 1),
            ("Mean share", share),
            name=lambda card: card.title,
        )
        notes = ["Mean ± one standard deviation over the folds; the fewest on each data set is marked."]
        yield Table(study.stem("sizes", protocol), "Features selected", columns, rows, notes + caveats(cards))


def costs(study: Study) -> Iterator[Table]:
    """What each method's search took, beside what it kept and scored, as means over the data sets."""
    for protocol, all_cards in study.by_protocol().items():
        cards = [card for card in all_cards if card.leading]
        metrics = {study.metric(card.dataset) for card in cards}
        # Each column's value for one scorecard, and its decimals.
        measures: dict[str, tuple[Callable[[Scorecard], float], int]] = {}
        if len(metrics) == 1 and not has_units(*metrics):
            measures[score_title(cards[0], *metrics)] = (study.score, 3)
        measures |= {
            "Features kept, %": (lambda card: 100 * card.mean("n_features") / len(card.dataset.features), 0),
            "Evaluations": (lambda card: card.mean("evaluations"), 0),
            "Distinct evaluations": (lambda card: card.mean("distinct_evaluations"), 0),
            "CPU s": (lambda card: card.mean("seconds"), 2),
        }
        rows, sets = [], len(by_dataset(cards))
        for title, own in grouped(cards, [card.title for card in cards]).items():
            whole = len(own) == sets and all(card.complete for card in own)
            cells = [number(float(np.mean([*map(of, own)])), digits) for of, digits in measures.values()]
            rows.append([title, *(cell if whole else "NA" for cell in cells)])
        notes = [
            "Per search, as a mean over the folds and then the data sets; NA unless a method finished them "
            "all. Evaluations are the candidates proposed; a repeated one is not fitted again.",
            *terms(cards),
            *caveats(cards),
        ]
        columns = [Column(label) for label in ("Method", *measures)]
        yield Table(study.stem("costs", protocol), "Results and their cost", columns, rows, notes)


def stability_of(card: Scorecard) -> float:
    return statistics.stability([record.features for record in card.records], len(card.dataset.features))


def stability(study: Study) -> Iterator[Table]:
    """How alike a method's subsets are from fold to fold."""
    for protocol, all_cards in study.by_protocol().items():
        if cards := [card for card in all_cards if card.leading and card.selects]:
            values = {card: round(stability_of(card), 2) for card in cards}
            cells = {card: card.marked(number(value, 2)) for card, value in values.items()}
            columns, rows = _by_method(
                cards, cells.__getitem__, values.__getitem__, name=lambda card: card.title
            )
            notes = [
                "Nogueira's measure: 1 when every fold picks the same features, about 0 when they pick at "
                "random; NA for too few folds (one), or when all features are kept. The highest is marked.",
                *caveats(cards),
            ]
            yield Table(study.stem("stability", protocol), "Stability of the selection", columns, rows, notes)


def ranks(study: Study) -> Iterator[Table | Chart]:
    """Mean ranks over the data sets, Friedman's and Wilcoxon's tests, and the critical-difference diagram."""
    for protocol, cards in study.by_protocol().items():
        ranking, baseline = Ranking.of(study, cards), study.baseline(cards).method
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
        yield Table(study.stem("ranks", protocol), "Mean ranks", columns, rows, notes + caveats(cards))
        if 3 <= methods <= _MAX_DRAWN and sets >= MIN_SETS_FRIEDMAN:
            gap = statistics.critical_difference(methods, sets)
            caption = (
                f"Mean ranks on {sets} data sets. Nemenyi's test at {ALPHA} does not tell apart the methods "
                f"that a bar joins: they are within the critical difference of {gap:.2f} ranks."
            )
            draw = partial(plots.critical_difference, dict(zip(ranking.methods, means, strict=True)), gap)
            name = study.stem("critical_difference", protocol)
            yield Chart(name, "Critical difference", caption, draw, stamp(cards))


def _by_method(
    cards: Sequence[Scorecard],
    cell: Callable[[Scorecard], str],
    merit: Callable[[Scorecard], float],
    last: tuple[str, Callable[[list[Scorecard]], str]] | None = None,
    name: Callable[[Scorecard], str] = lambda card: card.method,
) -> tuple[list[Column], list[list[str]]]:
    """A row per method and a column per data set, in which the most `merit` is marked."""
    datasets = by_dataset(cards)
    merits = {card: value for card in cards if card.complete and not isnan(value := merit(card))}
    best = {own[0].entry.dataset: max(merits.get(card, -inf) for card in own) for own in datasets}
    methods, rows = grouped(cards, map(name, cards)), []
    for method, own in methods.items():
        cells = {
            card.entry.dataset: (
                Best if len(methods) > 1 and merits.get(card) == best[card.entry.dataset] else str
            )(cell(card))
            for card in own
        }
        rows.append([method, *(cells.get(label, "") for label in best), *([last[1](own)] if last else [])])
    labels = ["Method", *(own[0].dataset.title for own in datasets), *([last[0]] if last else [])]
    return [Column(label) for label in labels], rows


def _p(value: float) -> str:
    return "< 0.001" if value < 0.001 else f"{value:.3f}"
