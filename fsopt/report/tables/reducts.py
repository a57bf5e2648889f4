"""Rough-set reduct tables as in Zhang, Wang and Qiu (2011). Parameter sweeps are in `sweeps`."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from fsopt.report.formatting import learner_title, metric_title, number
from fsopt.report.published import paper_of
from fsopt.report.study import Scorecard, Study, by_dataset, caveats, group_by, protocol_heading, unit
from fsopt.report.table import Column, Table
from fsopt.report.tables.hit_rates import WHY_THEY_DIFFER

_MAX_LISTED = 100


def reduct_sizes(study: Study) -> Iterator[Table]:
    """A row per data set and their mean; the number of attributes under each method."""
    paper, cards = paper_of(study), _first_protocol(study)
    methods = group_by(cards, [card.title for card in cards])
    rows, datasets = [], by_dataset(cards)
    for part in datasets:
        cells = {card.title: _size(card) for card in part}
        rows.append(
            [part[0].dataset.title, f"{part[0].dataset.rows:,}", *(cells.get(m, "") for m in methods)]
        )
    means = [
        number(float(np.mean([card.mean("n_features") for card in part])), 2)
        if len(part) == len(datasets) and all(card.complete for card in part)
        else "NA"
        for part in methods.values()
    ]
    rows.append(["Mean", "", *means])
    notes = caveats(cards)
    published = [paper.value(part[0].entry.algorithm, "mean", "n_features") for part in methods.values()]
    if any(published) and set(paper.mean_of) == {card.entry.dataset for card in cards}:
        rows.append(
            ["Published mean", "", *("" if value is None else number(value, 2) for value in published)]
        )
        notes.append(f"Published: {paper.citation}.")
    if proofs := {card.title for card in cards if any("proven" in record.details for record in card.records)}:
        notes.append(f"{', '.join(sorted(proofs))}: the proven minimum.")
    if any(map(_unproven, cards)):
        notes.append("<= shows that the proof ran out of time.")
    columns = [Column(label) for label in ("Data set", "Rows", *methods)]
    yield Table("reduct_sizes", paper.title("reduct_sizes", "Number of attributes"), columns, rows, notes)


def reducts(study: Study) -> Iterator[Table]:
    """The attributes that each method chose, numbered from 1."""
    cards = [card for part in by_dataset(_first_protocol(study)) for card in part if card.selects]
    rows = []
    for card in cards:
        subsets = Counter(tuple(record.features) for record in card.records)
        subset, count = subsets.most_common(1)[0] if subsets else ((), 0)
        positions = {name: i for i, name in enumerate(card.dataset.features, 1)}
        listed = ", ".join(map(str, sorted(positions[name] for name in subset)[:_MAX_LISTED]))
        listed += f" and {len(subset) - _MAX_LISTED:,} more" if len(subset) > _MAX_LISTED else ""
        listed += f" (in {count} of {len(card.records)} {unit(cards)}s)" if len(subsets) > 1 else ""
        rows.append([card.dataset.title, card.title, f"{card.dataset.rows:,}", card.mark_partial(listed)])
    columns = [Column("Data set"), Column("Method"), Column("Rows"), Column("Attributes", text=True)]
    notes = [
        f"Attributes are numbered from 1. Where {unit(cards)}s differ, the most frequent subset is shown."
    ]
    title = paper_of(study).title("reducts", "The selected attributes")
    yield Table("reducts", title, columns, rows, notes + caveats(cards), stubs=2)


def accuracies(study: Study) -> Iterator[Table]:
    """A row per data set and method; each learner's score under each protocol."""
    paper, protocols = paper_of(study), study.by_protocol(sweeps=False)
    cards = [
        card for protocol in sorted(protocols, key=lambda p: p != "paper") for card in protocols[protocol]
    ]
    keys = list(dict.fromkeys((card.entry.protocol, card.learner) for card in cards))
    rows = []
    for part in by_dataset(cards):
        dataset = part[0].dataset
        for title, same in group_by(part, [card.title for card in part]).items():
            cells = {
                (card.entry.protocol, card.learner): card.cell(study.metric(dataset), 4) for card in same
            }
            stubs = [f"{dataset.title} ({dataset.rows:,} rows)", title]
            rows.append([*stubs, paper.cell(same[0], "accuracy", 4), *(cells.get(key, "") for key in keys)])
    columns = [Column("Data set"), Column("Method"), Column("Published")]
    for protocol, learner in keys:
        group = protocol_heading(protocols[protocol][0])
        columns.append(Column(learner_title(learner), group))
    notes = caveats(cards)
    if "paper" in protocols and len(protocols) > 1:
        notes.insert(0, WHY_THEY_DIFFER)
    if any(paper.cell(card, "accuracy", 4) for card in cards):
        notes.append(f"Published, for each learner: {paper.citation}.")
    if any(card.learner == "bayes" for card in cards):
        notes.append("Naive Bayes is scikit-learn's GaussianNB, whose results differ from Weka's.")
    metrics = " or ".join(dict.fromkeys(metric_title(study.metric(card.dataset)) for card in cards))
    title = paper.title("accuracies", f"Mean {metrics}")
    yield Table("accuracies", title, columns, rows, notes, stubs=2).without_empty_columns()


def _first_protocol(study: Study) -> Sequence[Scorecard]:
    """One scorecard per entry, under `paper` if that was run."""
    protocols = study.by_protocol(sweeps=False)
    return [card for card in protocols.get("paper") or next(iter(protocols.values())) if card.is_primary]


def _unproven(card: Scorecard) -> bool:
    return not all(record.details.get("proven", True) for record in card.records)


def _size(card: Scorecard) -> str:
    size = card.cell("n_features", 0 if card.mean("n_features").is_integer() else 1)
    return f"<= {size}" if _unproven(card) else size
