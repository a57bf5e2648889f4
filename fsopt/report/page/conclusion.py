"""The summary at the top of report.html: a headline, key numbers and a few sentences."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import isnan

import numpy as np

from fsopt.experiment.record import DatasetInfo
from fsopt.report import statistics
from fsopt.report.check import check
from fsopt.report.formatting import ScoreFormat, has_units, metric_title, number, plural
from fsopt.report.inspection.findings import Findings
from fsopt.report.inspection.summary import verdict
from fsopt.report.study import SAW_TEST_ROWS, Scorecard, Study, by_dataset, group_by, score_title, unit
from fsopt.report.tables.comparison import stability_of
from fsopt.report.tables.grid import against_baseline, count_verdicts
from fsopt.report.tables.hit_rates import WHY_THEY_DIFFER
from fsopt.report.tables.ranks import MethodScores
from fsopt.report.verdict import against_guessing, leak_warning

_EXCELLENT_STABILITY = 0.75  # thresholds from Nogueira et al. (2018)
_POOR_STABILITY = 0.4


@dataclass(frozen=True)
class Conclusion:
    headline: str
    key_numbers: list[tuple[str, str]] = field(default_factory=list)  # value, label
    sentences: list[str] = field(default_factory=list)


def conclude(study: Study) -> Conclusion:
    cards = study.headline_cards()
    if not any(card.records for card in cards):
        return Conclusion("No job has finished")
    conclude_from = _conclude_one_dataset if len(by_dataset(cards)) == 1 else _conclude_many_datasets
    conclusion = conclude_from(study, cards)
    overstated = f"{SAW_TEST_ROWS}, so these scores overstate how a subset does on new rows."
    conclusion.sentences[:0] = [] if cards[0].unseen else [overstated]
    conclusion.sentences[:0] = leak_warning([name for card in cards for name in card.kept_leaks()])
    conclusion.sentences.extend(_optimism(study, cards))
    if study.manifest.published and (checked := check(study)).findings:
        conclusion.sentences.append(checked.summary)
    return conclusion


def conclude_selection(found: Findings) -> Conclusion:
    estimate, (headline, *rest) = found.estimate, verdict(found)
    scores = ScoreFormat(estimate.metric, estimate.score)
    key_numbers = [
        (scores.value(estimate.score), f"{scores.name} on unseen rows"),
        (scores.value(estimate.all_features), f"With all {plural(found.n_features, 'column')}"),
        *([] if estimate.guessing is None else [(scores.value(estimate.guessing), "By guessing")]),
    ]
    return Conclusion(headline.removesuffix("."), key_numbers, rest)


def _conclude_one_dataset(study: Study, cards: Sequence[Scorecard]) -> Conclusion:
    dataset = cards[0].dataset
    metric, total = study.metric(dataset), len(dataset.features)
    scored = [card for card in cards if not isnan(study.score(card))]
    if not scored:
        return Conclusion(f"No score is defined on the folds of {dataset.title}")
    best = max(scored, key=lambda c: (c.selects, c.complete, study.score(c), -c.mean("n_features")))
    size, each = f"{best.cell('n_features', 1)} of {total:,}", unit(cards)
    headline = f"{best.method} scores {best.cell(metric)} on {dataset.title} with {size} features"
    key_numbers = [(best.cell(metric), f"{score_title(best, metric)}, {best.method}")]
    sentences = []
    if len({card.method for card in scored if card.selects}) > 1:
        sentences.append("It is the best of the selection methods, so its score is slightly optimistic.")
    baseline = study.baseline([best, *cards] if study.manifest.baseline else cards)
    baseline = next((r for r in cards if r.entry is baseline.entry and r.learner == best.learner), baseline)
    if baseline is not best and baseline in scored:
        other = baseline.method if baseline.selects else f"all {total:,} features"
        key_numbers.append((baseline.cell(metric), f"The same with {other}"))
        if difference := best.against(baseline, metric):
            sentences.append(difference.sentence(baseline.method if baseline.selects else "all features"))
    if best.complete:
        level = _guessing_score(dataset, metric)
        sentences += against_guessing(metric, best.by_split(metric), level, best.sample_sizes)
    key_numbers.append((size, "Features kept, on average"))
    if best.selects and not isnan(stability := stability_of(best)):
        label = f"Stability: 1 if every {each} picks the same, 0 if at random"
        key_numbers.append((number(stability, 2), label))
        if stability < _POOR_STABILITY:
            sentences.append(f"The selection varies widely between {each}s: other subsets may do as well.")
        elif stability > _EXCELLENT_STABILITY:
            sentences.append(f"The {each}s select largely the same subset.")
    if best.unseen and best.selects:
        search_score = best.cell("search_score")
        sentences.append(
            f"The search score ({metric_title(best.entry.metric)}) of {search_score} is optimistic. The "
            f"scores above come from selecting again in each {each} and testing on the rows held out."
        )
    return Conclusion(headline, key_numbers, sentences)


def _guessing_score(dataset: DatasetInfo, metric: str) -> float | None:
    if metric == "accuracy" and metric not in dataset.guessing:  # as in older folders
        return max(dataset.classes.values()) / dataset.rows
    return dataset.guessing.get(metric)


def _conclude_many_datasets(study: Study, cards: Sequence[Scorecard]) -> Conclusion:
    ranking = MethodScores.of(study, cards)
    sets, methods = ranking.scores.shape
    if not sets:
        return Conclusion("No data set has a full result for every method")
    ranks, by_method = statistics.mean_ranks(ranking.scores), group_by(cards, [card.method for card in cards])
    first = int(np.lexsort((-ranking.scores.mean(axis=0), ranks))[0])
    name = ranking.methods[first]
    rows = "unseen rows" if cards[0].unseen else "rows that selection saw"
    place = "has the best mean rank" if np.sum(ranks == ranks[first]) == 1 else "shares the best mean rank"
    span = plural(sets, "data set")
    headline = f"{name} {place} on {rows} of {span}" if methods > 1 else f"{name} on {span}"
    baseline = study.baseline(cards).method
    ranked = np.take(ranking.methods, np.argsort(ranks, kind="stable"))
    chosen = [method for method in ranked if by_method[method][0].selects]
    rival = baseline if baseline != name else next((m for m in chosen if m != name), None)
    key_numbers, sentences = [], []
    metrics = {study.metric(card.dataset) for card in cards}
    for method in filter(None, (name, rival)):
        group = [card for card in by_method[method] if card.dataset.title not in ranking.left_out]
        if len(metrics) == 1 and not has_units(*metrics):
            mean = ranking.scores[:, ranking.methods.index(method)].mean()
            key_numbers.append((number(mean), f"{score_title(group[0], *metrics)}, {method}"))
        if group[0].selects:
            share = np.mean([card.mean("n_features") / len(card.dataset.features) for card in group])
            key_numbers.append((f"{share:.0%}", f"Of the features kept, {method}"))
    if challenger := rival if name == baseline else name:
        differences = against_baseline(study, cards, study.metrics)
        counts = count_verdicts(differences[card] for card in by_method[challenger] if card in differences)
        if verdicts := ", ".join(f"{verdict} on {count}" for verdict, count in counts.items() if count):
            sentences.append(f"{challenger} against {baseline}: {verdicts} of the data sets.")
    if methods >= 3 and sets >= statistics.MIN_SETS_FRIEDMAN:
        differ = statistics.friedman(ranking.scores) < statistics.ALPHA
        sentences.append(f"Friedman's test {'shows' if differ else 'does not show'} that the methods differ.")
        if not differ:
            headline = f"No method is clearly best on {rows}; {name} {place}"
    elif methods > 1:
        sentences.append("There are too few data sets or methods to test this ranking with Friedman's test.")
    return Conclusion(headline, key_numbers, sentences)


def _optimism(study: Study, cards: Sequence[Scorecard]) -> list[str]:
    """A sentence on the selection bias from seeing the test rows, for the method with the largest bias."""
    complete = [card for card in study.cards if card.complete]
    seen = {(card.entry.dataset, card.method): study.score(card) for card in complete if not card.unseen}
    paired = [card for card in cards if (card.entry.dataset, card.method) in seen]
    paired = [card for card in paired if card.unseen and card.selects and card.complete]
    means = {
        method: np.mean([[seen[card.entry.dataset, method], study.score(card)] for card in group], axis=0)
        for method, group in group_by(paired, [card.method for card in paired]).items()
    }
    metrics = {study.metric(card.dataset) for card in paired}
    if len(metrics) != 1 or (has_units(*metrics) and len(by_dataset(paired)) > 1):
        return []
    method, (optimistic, held_out) = max(means.items(), key=lambda item: item[1][0] - item[1][1])
    digits = study.digits(paired[0].dataset)
    sentence = (
        f"{method} scores {number(optimistic, digits)} when selection sees the test rows, "
        f"and {number(held_out, digits)} on unseen rows."
    )
    return [f"{sentence} {WHY_THEY_DIFFER}" if optimistic > held_out else sentence]
