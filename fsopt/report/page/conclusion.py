"""What a run found, in a headline, a few figures and a few sentences."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import isnan

import numpy as np

from fsopt.experiment.record import DatasetInfo
from fsopt.report import statistics
from fsopt.report.answers.selection import Answers
from fsopt.report.check import check
from fsopt.report.study import SAW_TEST_ROWS, Scorecard, Study, by_dataset, grouped, score_title, unit
from fsopt.report.tables.comparison import stability_of
from fsopt.report.tables.grid import against_baseline, tally
from fsopt.report.tables.hit_rates import WHY_THEY_DIFFER
from fsopt.report.tables.ranks import Ranking
from fsopt.report.verdict import against_guessing, leak_warning
from fsopt.report.words import counted, decimals, has_units, metric_title, number

_STEADY = 0.75  # Nogueira et al. call stability above this excellent, and below the next poor
_UNSTEADY = 0.4


@dataclass(frozen=True)
class Conclusion:
    headline: str
    figures: list[tuple[str, str]] = field(default_factory=list)  # value, label
    sentences: list[str] = field(default_factory=list)


def leading_cards(study: Study) -> list[Scorecard]:
    """What the page dwells on: the first protocol with results, on unseen rows if any."""
    protocols = study.by_protocol(sweeps=False).values()
    return max(protocols, key=lambda cards: (any(card.records for card in cards), cards[0].unseen))


def conclude(study: Study) -> Conclusion:
    cards = list(dict.fromkeys(study.selection_cards())) if study.manifest.final else leading_cards(study)
    if not any(card.records for card in cards):
        return Conclusion("No job has finished")
    found = _one_set(study, cards) if len(by_dataset(cards)) == 1 else _many_sets(study, cards)
    if not cards[0].unseen:
        found.sentences.insert(
            0, f"{SAW_TEST_ROWS}, so these scores overstate how a subset does on new rows."
        )
    found.sentences[:0] = leak_warning(_kept_leaks(study, cards))
    found.sentences.extend(_optimism(study, cards))
    if study.manifest.published and (checked := check(study)).findings:
        found.sentences.append(checked.summary)
    return found


def _kept_leaks(study: Study, cards: Sequence[Scorecard]) -> list[str]:
    if final := study.manifest.final:
        return [name for name in cards[0].dataset.leaks if name in final.features]
    return [name for card in cards for name in card.kept_leaks()]


def _one_set(study: Study, cards: Sequence[Scorecard]) -> Conclusion:
    dataset, final = cards[0].dataset, study.manifest.final
    metric, total = study.metric(dataset), len(dataset.features)
    scored = [card for card in cards if not isnan(study.score(card))]
    if not scored:
        return Conclusion(f"No score is defined on the folds of {dataset.title}")
    best = max(
        scored, key=lambda card: (card.selects, card.complete, study.score(card), -card.mean("n_features"))
    )
    size = f"{len(final.features):,}" if final else best.cell("n_features", 1)
    if final:
        headline = f"Keep {size} of {total:,} columns to predict {dataset.target}"
    else:
        headline = (
            f"{best.method} scores {best.cell(metric)} on {dataset.title} with {size} of {total:,} features"
        )
    figures = [
        (best.cell(metric), f"{score_title(best, metric)}, {'with selection' if final else best.method}")
    ]
    sentences = []
    if len({card.method for card in scored if card.selects}) > 1:
        sentences.append("It scores best of the methods that select; picking the best flatters it a little.")
    baseline = study.baseline([best, *cards] if study.manifest.baseline else cards)
    baseline = next((r for r in cards if r.entry is baseline.entry and r.learner == best.learner), baseline)
    if baseline is not best and baseline in scored:
        other = baseline.method if baseline.selects else f"all {total:,} {'columns' if final else 'features'}"
        figures.append((baseline.cell(metric), f"The same with {other}"))
        if gap := best.against(baseline, metric):
            sentences.append(gap.sentence(baseline.method if baseline.selects else "all features"))
    answers = Answers.of(study)
    if final and abs(len(final.features) - (usual := best.mean("n_features"))) > max(1, usual / 4):
        then = f", so the score is a rough guide for these {size}"
        if answers and not answers.curve.priced:
            then = f"; held to {size}, they score {answers.curve.shown(answers.curve.kept.score)}"
        sentences.append(f"The folds kept {number(usual, 1)} columns on average{then}.")
    if best.complete:
        sentences += against_guessing(metric, best.by_split(metric), _guessing(dataset, metric), best.design)
    figures.append((f"{size} of {total:,}", "Columns kept" if final else "Features kept, on average"))
    if answers:
        sentences += answers.curve.advice()
        measured = [found for found in answers.importance.values() if found.value is not None]
        if 2 * sum(found.tied for found in measured) > len(measured):
            sentences.append(
                "The kept columns nearly repeat each other, so they matter as a set more than singly."
            )
        elif measured:
            clear = sum(not found.noise for found in measured)
            figures.append((f"{clear} of {len(answers.importance)}", _clear_label(answers)))
    if best.selects and not isnan(steadiness := stability_of(best)):
        if not answers:
            label = f"Stability: 1 if every {unit(cards)} picks the same, 0 if at random"
            figures.append((number(steadiness, 2), label))
        if steadiness < _UNSTEADY:
            sentences.append(
                f"The choice varies much between {unit(cards)}s: it is one workable subset among several."
            )
        elif steadiness > _STEADY:
            sentences.append(f"The {unit(cards)}s agree well on the choice.")
    if best.unseen and best.selects and not answers:
        own = best.cell("search_score")
        if final:
            own = number(final.search_score, decimals(best.entry.metric, final.search_score))
        sentences.append(
            f"The search's own {metric_title(best.entry.metric)} was {own}. That is not the result: the "
            f"scores above come from selecting anew in each {unit(cards)} and testing on the rows held out."
        )
    return Conclusion(headline, figures, sentences)


def _clear_label(answers: Answers) -> str:
    which = "Kept" if len(answers.importance) == len(answers.curve.features) else "Measured"
    return f"{which} columns that clearly matter"


def _guessing(dataset: DatasetInfo, metric: str) -> float | None:
    if metric == "accuracy" and metric not in dataset.guessing:  # as in older folders
        return max(dataset.classes.values()) / dataset.rows
    return dataset.guessing.get(metric)


def _many_sets(study: Study, cards: Sequence[Scorecard]) -> Conclusion:
    ranking = Ranking.of(study, cards)
    sets, methods = ranking.scores.shape
    if not sets:
        return Conclusion("No data set has a full result for every method")
    ranks, by_method = statistics.mean_ranks(ranking.scores), grouped(cards, [card.method for card in cards])
    first = int(np.lexsort((-ranking.scores.mean(axis=0), ranks))[0])
    name = ranking.methods[first]
    rows = "unseen rows" if cards[0].unseen else "rows that selection saw"
    place = "has the best mean rank" if np.sum(ranks == ranks[first]) == 1 else "shares the best mean rank"
    span = counted(sets, "data set")
    headline = f"{name} {place} on {rows} of {span}" if methods > 1 else f"{name} on {span}"
    baseline = study.baseline(cards).method
    chosen = [
        m for m in np.take(ranking.methods, np.argsort(ranks, kind="stable")) if by_method[m][0].selects
    ]
    rival = baseline if baseline != name else next((m for m in chosen if m != name), None)
    figures, sentences = [], []
    metrics = {study.metric(card.dataset) for card in cards}
    for method in filter(None, (name, rival)):
        own = [card for card in by_method[method] if card.dataset.title not in ranking.left_out]
        if len(metrics) == 1 and not has_units(*metrics):
            mean = ranking.scores[:, ranking.methods.index(method)].mean()
            figures.append((number(mean), f"{score_title(own[0], *metrics)}, {method}"))
        if own[0].selects:
            share = np.mean([card.mean("n_features") / len(card.dataset.features) for card in own])
            figures.append((f"{share:.0%}", f"Of the features kept, {method}"))
    if challenger := rival if name == baseline else name:
        found = against_baseline(study, cards, study.metrics)
        counts = tally(found[card] for card in by_method[challenger] if card in found)
        if verdicts := ", ".join(f"{verdict} on {count}" for verdict, count in counts.items() if count):
            sentences.append(f"{challenger} against {baseline}: {verdicts} of the data sets.")
    if methods >= 3 and sets >= statistics.MIN_SETS_FRIEDMAN:
        differ = statistics.friedman(ranking.scores) < statistics.ALPHA
        sentences.append(f"Friedman's test {'shows' if differ else 'does not show'} that the methods differ.")
        if not differ:
            headline = f"No method is clearly best on {rows}; {name} {place}"
    elif methods > 1:
        sentences.append("There are too few data sets or methods for Friedman's test of this order.")
    return Conclusion(headline, figures, sentences)


def _optimism(study: Study, cards: Sequence[Scorecard]) -> list[str]:
    """How much seeing the test rows adds, for the method that it adds most to."""
    seen = {
        (card.entry.dataset, card.method): card for card in study.cards if not card.unseen and card.complete
    }
    paired = [
        r for r in cards if r.unseen and r.selects and r.complete and (r.entry.dataset, r.method) in seen
    ]
    means = {
        method: np.mean(
            [[study.score(seen[card.entry.dataset, method]), study.score(card)] for card in own], axis=0
        )
        for method, own in grouped(paired, [card.method for card in paired]).items()
    }
    metrics = {study.metric(card.dataset) for card in paired}
    if len(metrics) != 1 or (has_units(*metrics) and len(by_dataset(paired)) > 1):
        return []
    method, (flattered, honest) = max(means.items(), key=lambda item: item[1][0] - item[1][1])
    digits = study.digits(paired[0].dataset)
    sentence = (
        f"{method} scores {number(flattered, digits)} when selection sees the test rows, "
        f"and {number(honest, digits)} on unseen rows."
    )
    return [f"{sentence} {WHY_THEY_DIFFER}" if flattered > honest else sentence]
