"""The sections of a selection's page: its score, columns, size curve, partial dependence and predictions."""

from dataclasses import replace
from math import isnan

from fsopt.report.formatting import ScoreFormat, number, plural, slug
from fsopt.report.inspection import figures
from fsopt.report.inspection.findings import Findings
from fsopt.report.inspection.predictions import prediction_figures
from fsopt.report.inspection.size_curve import size_table
from fsopt.report.inspection.summary import columns_table, score_table
from fsopt.report.page import details
from fsopt.report.study import Scorecard, Study
from fsopt.report.table import Chart, Column, Section, Table
from fsopt.report.tables.comparison import stability_of
from fsopt.scoring.metrics import METRICS

_MAX_COLUMNS = 60  # listed in the table
_VERDICTS = (
    "Better and worse mean that the interval of the difference excludes 0. As good means that it rules out a "
    "loss of over 0.02, or of 5% for an error. Guessing is the best constant answer; in time order, it may "
    "be a recent value."
)
_COLUMNS = (
    "Importance is measured on held-out rows, and its interval is widened for the number of columns in the "
    "table. A column may be noise if neither that nor its own association with the target is clear. Chosen: "
    "the share of the folds whose own search kept it. Stand-ins: dropped columns that could take its place."
)
_DEPENDENCE = (
    "Partial dependence: the saved model's average prediction when one column is set to each value and the "
    "others stay as they are. All plots share one scale, so a flat line is a small effect. They describe the "
    "model, not cause and effect."
)


def sections(study: Study, found: Findings) -> list[Section]:
    (card, baseline), final = study.selection_cards(), study.manifest.final
    assert final is not None
    curves = final.final_inspection.partial_dependence if final.final_inspection else {}
    effects = {name: curves[name] for name in found.ranked_features if name in curves}
    intro = (
        f"In {plural(len(card.records), 'cross-validation fold')}, columns were chosen and a model was built "
        "on one part of the table, and tested on the unseen rest."
    )
    table = columns_table(found, _MAX_COLUMNS, in_full=True)
    columns = [*figures.discovery_figure(found), *figures.importance_figure(found)]
    scores = [replace(score_table(found), notes=[_VERDICTS]), _other_scores(found, card)]
    panels = list(figures.partial_dependence_panels(effects, found.target))
    search: list[Table | Chart] = [*details.progress_charts(study, study.cards, "search")]
    if not final.final_inspection and (focus := details.Focus.of(study, [card])):  # saved by 0.1.0
        search = list(details.closer_look(study, [card, baseline], focus, slug(1, found.name)))
    return [
        Section("score", "How good is it?", intro, [*scores, *prediction_figures(card)]),
        Section("columns", "Why these columns?", _COLUMNS, [*columns, table] if table.rows else columns),
        *([_sizes(found, card)] if len(found.sizes) > 1 else []),
        Section("effects", "What does each column do?", _DEPENDENCE, panels),
        Section("search", "The search", "", [_search(found, card), *search], folded=True),
    ]


def _sizes(found: Findings, card: Scorecard) -> Section:
    scores = ScoreFormat(found.estimate.metric, found.estimate.score)
    notes = [
        "Each fold chose its own columns for each row, and for the kept row also how many. Those named are "
        "the choice from all rows."
    ]
    if any(p.match_key == "kept" for r in card.records if r.inspection for p in r.inspection.size_curve):
        notes.append("These models learnt from a sample of the rows, so they may score below the saved one.")
    items: list[Table | Chart] = [*figures.size_figures(found), size_table(found.sizes, scores, notes)]
    return Section("sizes", "How many columns?", "", items)


def _search(found: Findings, card: Scorecard) -> Table:
    scores = ScoreFormat(found.estimate.metric, found.estimate.score)
    rows = [["The search's own score", scores.value(found.estimate.search_score)]]
    rows += [] if isnan(stability := stability_of(card)) else [["Stability", number(stability, 2)]]
    note = (
        "The search's own score comes from the rows that chose the columns, so it runs high. Stability is 1 "
        "if every fold picks the same columns, and 0 if they pick at random."
    )
    return Table("search", card.title, [Column(""), Column("")], rows, [note])


def _other_scores(found: Findings, card: Scorecard) -> Table:
    labels = sorted(card.dataset.classes, key=lambda label: label != card.dataset.positive)
    rows, notes, estimate = [], [], found.estimate
    pairs = {estimate.metric: (estimate.score, estimate.all_features)} | estimate.others
    for metric, pair in pairs.items():
        scores = ScoreFormat(metric, pair[0])
        is_rate = metric.endswith("_hit_rate")
        name = f"Share of {labels[metric.startswith('negative')]!r} rows found" if is_rate else scores.name
        rows.append([name, *map(scores.value, pair)])
        if metric in METRICS and METRICS[metric].meaning:
            notes.append(f"{name} is {METRICS[metric].meaning}.")
    return Table("scores", "By each metric", [Column(""), Column("Kept"), Column("All columns")], rows, notes)
