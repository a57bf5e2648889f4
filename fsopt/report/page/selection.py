"""The sections of a selection's page: size curve, importance, partial dependence and test scores."""

from collections.abc import Sequence
from dataclasses import replace
from math import isnan

from fsopt.report.formatting import number, plural
from fsopt.report.inspection import figures
from fsopt.report.inspection.permutation_importance import columns_table
from fsopt.report.inspection.scores import explain_metric, scores_table
from fsopt.report.inspection.selection import Inspection
from fsopt.report.page import details
from fsopt.report.study import Scorecard, Study
from fsopt.report.table import Chart, RenderedChart, Section, Table
from fsopt.report.tables.comparison import stability_of

MAX_COLUMNS = 60  # listed in the table
_MAX_SUBSTITUTES = 5  # listed per column
_OPEN_EFFECTS = 8  # further partial dependence plots start collapsed
_DEPENDENCE_INTRO = (
    "Partial dependence: the saved model's average prediction when one column is set to each value and the "
    "others stay as they are. All plots share one scale, so a flat line is a small effect. They describe the "
    "model, not cause and effect."
)


def sections(study: Study, answers: Inspection, laid_out: Sequence[Table | Chart]) -> list[Section]:
    card, curve, dataset = answers.card, answers.curve, answers.card.dataset
    guessing = dataset.guessing.get(curve.metric)
    columns = columns_table(
        "The columns to keep",
        curve.features,
        answers.importance,
        answers.frequency,
        answers.substitutes,
        MAX_COLUMNS,
        _MAX_SUBSTITUTES,
    )
    effects = {
        name: answers.partial_dependence[name]
        for name in answers.ranked_features
        if name in answers.partial_dependence
    }
    panels = list(figures.partial_dependence_panels(effects, answers.importance, dataset.target))
    intro = (
        f"In {plural(len(card.records), 'cross-validation fold')}, columns were "
        "chosen and a model was built on one part of the table, and tested on the unseen rest."
    )
    sizes: list[Table | RenderedChart] = (
        [*figures.size_figures(curve, guessing), curve.table()] if len(curve.sizes) > 1 else []
    )
    return [
        Section("sizes", "How many columns?", intro, sizes),
        Section("columns", "Why these columns?", "", [columns]),
        Section("effects", "What does each column do?", _DEPENDENCE_INTRO, panels[:_OPEN_EFFECTS]),
        Section("other_effects", "More effects", "", panels[_OPEN_EFFECTS:], folded=True),
        Section(
            "results",
            "How good are the predictions?",
            "",
            [*figures.prediction_figures(card), _scores(*study.selection_cards())],
        ),
        Section(
            "search",
            "The search",
            _search_intro(study, answers),
            [*laid_out, *details.progress_charts(study, study.cards, "search")],
            folded=True,
        ),
    ]


def _search_intro(study: Study, answers: Inspection) -> str:
    card, final = answers.card, study.manifest.final
    assert final is not None
    text = (
        f"{card.title} chose the columns. Its search score, "
        f"{answers.curve.format_score(final.search_score)}, comes from the rows that it chose them on, "
        "so it is optimistic."
    )
    if isnan(stability := stability_of(card)):
        return text
    return f"{text} Stability is {number(stability, 2)}: 1 if every fold picks the same, 0 if at random."


def _scores(card: Scorecard, baseline: Scorecard) -> Table:
    dataset = card.dataset
    names = dict.fromkeys([card.entry.metric, *card.records[0].scores[card.learner]])
    scores = {name: (card.mean(name), baseline.mean(name)) for name in names if not isnan(card.mean(name))}
    labels = sorted(dataset.classes, key=lambda label: label != dataset.positive)
    table = scores_table(scores, dataset.guessing.get(card.entry.metric), labels, len(card.records))
    return replace(table, notes=list(filter(None, map(explain_metric, scores))))
