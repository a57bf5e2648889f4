"""Methods ranked over several data sets, with the tests of Demšar (2006)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import isnan

import numpy as np

from fsopt.report import statistics
from fsopt.report.figures import plots
from fsopt.report.formatting import number, p_value, plural
from fsopt.report.statistics import ALPHA, MIN_SETS_FRIEDMAN, MIN_SETS_WILCOXON
from fsopt.report.study import Scorecard, Study, by_dataset, caveats, figure_note
from fsopt.report.table import Best, Cell, Chart, Column, Table

_MAX_DRAWN = 50  # methods in a critical-difference diagram


@dataclass(frozen=True)
class MethodScores:
    """The mean scores of all methods on the data sets that all of them finished."""

    methods: list[str]
    scores: np.ndarray  # (n_datasets, n_methods)
    left_out: list[str]  # the titles of the other data sets

    @classmethod
    def of(cls, study: Study, cards: Sequence[Scorecard]) -> "MethodScores":
        methods = list(dict.fromkeys(card.method for card in cards))
        rows, left_out = [], []
        for group in by_dataset(cards):
            scores = {card.method: study.score(card) for card in group if card.complete}
            if all(not isnan(scores.get(method, np.nan)) for method in methods):
                rows.append([scores[method] for method in methods])
            else:
                left_out.append(group[0].dataset.title)
        return cls(methods, np.reshape(rows, (-1, len(methods))), left_out)


def ranks(study: Study) -> Iterator[Table | Chart]:
    """Mean ranks over the data sets, Friedman's and Wilcoxon's tests, and the critical-difference diagram."""
    cards = study.cards
    ranking, baseline = MethodScores.of(study, cards), study.baseline(cards).method
    (sets, methods), control = ranking.scores.shape, ranking.methods.index(baseline)
    means = statistics.mean_ranks(ranking.scores) if sets else np.full(methods, np.nan)
    others = np.delete(np.arange(methods), control)
    tests: dict[str, np.ndarray] = {}
    notes = [f"Ranks of the mean test score on {plural(sets, 'data set')}; 1 is the best."]
    if ranking.left_out:
        notes.append(f"Left out, as some method has no full result there: {', '.join(ranking.left_out)}.")
    if methods < 3 or sets < MIN_SETS_FRIEDMAN:
        short = "methods" if methods < 3 else "data sets"
        notes.append(f"Too few {short} for Friedman's test: it needs 3 methods on {MIN_SETS_FRIEDMAN} sets.")
    elif (p := statistics.friedman(ranking.scores)) >= ALPHA:
        notes.append(f"Friedman's test shows no difference (p: {p_value(p)}); no pairs are tested.")
    else:
        notes.append(f"Friedman's test shows that the methods differ (p: {p_value(p)}).")
        tests["Friedman-Holm p"] = statistics.rank_tests(means, control, sets)[others]
    if sets < MIN_SETS_WILCOXON:
        notes.append(f"Too few data sets for Wilcoxon's test: it needs {MIN_SETS_WILCOXON}.")
    elif methods > 1:
        differences = (ranking.scores - ranking.scores[:, [control]]).T[others]
        tests["Wilcoxon-Holm p"] = np.array([statistics.wilcoxon(row) for row in differences])
        if len(others) * 2 ** (1 - sets) >= ALPHA:
            notes.append(f"Too few data sets for Wilcoxon's test to reach {ALPHA} among so many methods.")
    if tests:
        notes.append(f"Each p is against {baseline}, with Holm's correction for {len(others)} comparisons.")
    adjusted = [dict(zip(others, map(p_value, statistics.holm(p)), strict=True)) for p in tests.values()]
    rows = []
    for i in np.argsort(means, kind="stable"):
        rank = (Best if means[i] == means.min() else Cell)(number(means[i], 2))
        rows.append([ranking.methods[i], rank, *(column.get(i, "") for column in adjusted)])
    columns = [Column(label) for label in ("Method", "Mean rank", *tests)]
    yield Table(f"ranks{study.suffix}", "Mean ranks", columns, rows, notes + caveats(cards))
    if 3 <= methods <= _MAX_DRAWN and sets >= MIN_SETS_FRIEDMAN:
        cd = statistics.critical_difference(methods, sets)
        caption = (
            f"Mean ranks on {sets} data sets. Nemenyi's test at {ALPHA} does not tell apart the methods "
            f"that a bar joins: they are within the critical difference of {cd:.2f} ranks."
        )
        draw = partial(plots.critical_difference, dict(zip(ranking.methods, means, strict=True)), cd)
        name = f"critical_difference{study.suffix}"
        yield Chart(name, "Critical difference", caption, draw, figure_note(cards))
