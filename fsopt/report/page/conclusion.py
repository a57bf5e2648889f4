"""The summary at the top of report.html: a headline, key numbers and a few sentences."""

from dataclasses import dataclass, field
from math import isnan

from fsopt.experiment.record import DatasetInfo
from fsopt.report import statistics
from fsopt.report.check import check
from fsopt.report.formatting import ScoreFormat, number, plural
from fsopt.report.inspection.findings import Findings
from fsopt.report.inspection.summary import verdict
from fsopt.report.study import SAW_TEST_ROWS, Study, by_dataset, score_title, unit
from fsopt.report.tables.comparison import stability_of
from fsopt.report.tables.grid import against_baseline, count_verdicts
from fsopt.report.tables.ranks import friedman_test, mean_scores
from fsopt.report.verdict import against_guessing, leak_warning

_LEADING = 4  # the methods whose mean ranks head the page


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
    conclusion = conclude_from(study.part(cards))
    overstated = f"{SAW_TEST_ROWS}, so these scores overstate how a subset does on new rows."
    conclusion.sentences[:0] = [] if cards[0].unseen else [overstated]
    conclusion.sentences[:0] = leak_warning([name for card in cards for name in card.kept_leaks()])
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


def _conclude_one_dataset(study: Study) -> Conclusion:
    if not (scored := [card for card in study.cards if not isnan(card.score)]):
        return Conclusion("No score is defined on these folds")
    best = max(scored, key=lambda card: (card.selects, card.complete, card.score, -card.mean("n_features")))
    dataset, metric, baseline = best.dataset, best.metric, study.baseline()
    size = f"{best.cell('n_features', 1)} of {len(dataset.features):,}"
    headline = f"{best.method} scores {best.cell(metric)} on {dataset.title} with {size} features"
    shown = dict.fromkeys([best, baseline])
    key_numbers = [(card.cell(metric), f"{score_title(card, metric)}, {card.method}") for card in shown]
    if best.selects and not isnan(stability := stability_of(best)):
        label = f"Stability: 1 if every {unit([best])} picks the same, 0 if at random"
        key_numbers.append((number(stability, 2), label))
    sentences = []
    if sum(card.selects for card in scored) > 1:
        sentences.append("It is the best of the selection methods, so its score is slightly optimistic.")
    if difference := against_baseline(study).get(best):
        sentences.append(difference.sentence(baseline.method if baseline.selects else "all features"))
    if best.complete:
        level = _guessing_score(dataset, metric)
        sentences += against_guessing(metric, best.by_split(metric), level, best.sample_sizes)
    return Conclusion(headline, key_numbers, sentences)


def _guessing_score(dataset: DatasetInfo, metric: str) -> float | None:
    if metric == "accuracy" and metric not in dataset.guessing:  # as in older folders
        return max(dataset.classes.values()) / dataset.rows
    return dataset.guessing.get(metric)


def _conclude_many_datasets(study: Study) -> Conclusion:
    if (scores := mean_scores(study.cards)).empty:
        return Conclusion("No data set has a full result for every method")
    ranks, span = statistics.mean_ranks(scores).sort_values(kind="stable"), plural(len(scores), "data set")
    first, baseline = ranks.index[0], study.baseline().method
    if len(ranks) == 1:
        return Conclusion(f"{first} on {span}")
    rows = "unseen rows" if study.cards[0].unseen else "rows that selection saw"
    place = "has the best mean rank" if ranks.iloc[0] < ranks.iloc[1] else "shares the best mean rank"
    differ, friedman = friedman_test(scores)
    headline = f"{first} {place} on {rows} of {span}"
    if differ is False:
        headline = f"No method is clearly best on {rows}; {first} {place}"
    key_numbers = [(number(rank, 2), f"Mean rank, {method}") for method, rank in ranks[:_LEADING].items()]
    rival = ranks.index.drop(baseline)[0]
    counts = count_verdicts(diff for card, diff in against_baseline(study).items() if card.method == rival)
    verdicts = f"{rival} against {baseline}, by data set: {counts}."
    return Conclusion(headline, key_numbers, [verdicts, friedman])
