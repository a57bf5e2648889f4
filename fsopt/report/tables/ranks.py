"""Methods ranked over several data sets, with the tests of Demšar (2006)."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from fsopt.report import statistics
from fsopt.report.figures import plots
from fsopt.report.formatting import number, p_value, plural
from fsopt.report.statistics import ALPHA, MIN_SETS_FRIEDMAN, MIN_SETS_WILCOXON
from fsopt.report.study import Scorecard, Study, caveats, figure_note, group_by
from fsopt.report.table import Best, Cell, Chart, Column, Table

_MAX_DRAWN = 50  # methods in a critical-difference diagram


def mean_scores(cards: Sequence[Scorecard]) -> pd.DataFrame:
    """The mean test scores: a column per method, and a row per data set that all methods finished."""
    scores = {
        method: {card.dataset.title: card.score for card in group if card.complete}
        for method, group in group_by(cards, [card.method for card in cards]).items()
    }
    return pd.DataFrame(scores, dtype=float).dropna()


def friedman_test(scores: pd.DataFrame) -> tuple[bool | None, str]:
    """Whether the methods differ, or None if there are too few for the test; and a sentence that says so."""
    sets, methods = scores.shape
    if methods < 3 or sets < MIN_SETS_FRIEDMAN:
        short = "methods" if methods < 3 else "data sets"
        return None, f"Too few {short} for Friedman's test: it needs 3 methods on {MIN_SETS_FRIEDMAN} sets."
    differ = (p := statistics.friedman(scores.to_numpy())) < ALPHA
    finding = "that the methods differ" if differ else "no difference"
    return differ, f"Friedman's test shows {finding} (p: {p_value(p)})."


def ranks(study: Study) -> Iterator[Table | Chart]:
    """Mean ranks over the data sets, Friedman's and Wilcoxon's tests, and the critical-difference diagram."""
    cards, scores, baseline = study.cards, mean_scores(study.cards), study.baseline().method
    (sets, methods), means = scores.shape, statistics.mean_ranks(scores)
    others, tests = means.index.drop(baseline), dict[str, np.ndarray]()
    differ, sentence = friedman_test(scores)
    notes = [f"Ranks of the mean test score on {plural(sets, 'data set')}; 1 is the best.", sentence]
    if left_out := dict.fromkeys(c.dataset.title for c in cards if c.dataset.title not in scores.index):
        notes.append(f"Left out, as some method has no full result there: {', '.join(left_out)}.")
    if differ:
        tests["Friedman-Holm p"] = statistics.rank_tests(means[others] - means[baseline], methods, sets)
    if sets < MIN_SETS_WILCOXON:
        notes.append(f"Too few data sets for Wilcoxon's test: it needs {MIN_SETS_WILCOXON}.")
    elif methods > 1:
        differences = scores[others].sub(scores[baseline], axis=0).to_numpy().T
        tests["Wilcoxon-Holm p"] = np.array([statistics.wilcoxon(row) for row in differences])
        if len(others) * 2 ** (1 - sets) >= ALPHA:
            notes.append(f"Too few data sets for Wilcoxon's test to reach {ALPHA} among so many methods.")
    if tests:
        notes.append(f"Each p is against {baseline}, with Holm's correction for {len(others)} comparisons.")
    adjusted = [dict(zip(others, map(p_value, statistics.holm(p)), strict=True)) for p in tests.values()]
    rows = []
    for method, mean in means.sort_values(kind="stable").items():
        rank = (Best if mean == means.min() else Cell)(number(mean, 2))
        rows.append([str(method), rank, *(column.get(method, "") for column in adjusted)])
    columns = [Column(label) for label in ("Method", "Mean rank", *tests)]
    yield Table(f"ranks{study.suffix}", "Mean ranks", columns, rows, notes + caveats(cards))
    if differ is not None and methods <= _MAX_DRAWN:
        cd = statistics.critical_difference(methods, sets)
        caption = (
            f"Mean ranks on {sets} data sets. Nemenyi's test at {ALPHA} does not tell apart the methods "
            f"that a bar joins: they are within the critical difference of {cd:.2f} ranks."
        )
        draw = partial(plots.critical_difference, means.to_dict(), cd)
        name = f"critical_difference{study.suffix}"
        yield Chart(name, "Critical difference", caption, draw, figure_note(cards))
