"""Rough-set reduct tables as in Zhang, Wang and Qiu (2011). Parameter sweeps are in `sweeps`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import nan

from fsopt.report.formatting import learner_title, list_few, metric_title, number
from fsopt.report.published import paper_of
from fsopt.report.study import Scorecard, Study, by_dataset, caveats, group_by, protocol_heading, unit
from fsopt.report.table import Cell, Column, Table, pivot

_MAX_LISTED = 100


def reduct_sizes(study: Study) -> Iterator[Table]:
    """A row per data set and their mean; the number of attributes under each method."""
    paper, cards, cells = paper_of(study), _first_protocol(study), {}
    notes = caveats(cards, scores=False)
    for card in cards:
        cells[card.dataset.title, Column("Rows")] = number(card.dataset.rows, 0)
        cells[card.dataset.title, Column(card.title)] = _size(card)
    same_sets = set(paper.mean_of) == {card.entry.dataset for card in cards}
    for title, part in group_by(cards, [card.title for card in cards]).items():
        whole = len(part) == len(by_dataset(cards)) and all(card.complete for card in part)
        mean = sum(card.mean("n_features") for card in part) / len(part)
        cells["Mean", Column(title)] = number(mean if whole else nan, 2)
        if same_sets and (value := paper.value(part[0].entry.algorithm, "mean", "n_features")):
            cells["Published mean", Column(title)] = number(value, 2)
            notes.append(f"Published: {paper.citation}.")
    if proofs := {card.title for card in cards if any("proven" in record.details for record in card.records)}:
        notes.append(f"{', '.join(sorted(proofs))}: the proven minimum.")
    if any(map(_unproven, cards)):
        notes.append("<= shows that the proof ran out of time.")
    title = paper.title("reduct_sizes", "Number of attributes")
    yield pivot("reduct_sizes", title, ["Data set"], cells, list(dict.fromkeys(notes)))


def reducts(study: Study) -> Iterator[Table]:
    """The attributes that each method chose, numbered from 1."""
    cards = [card for part in by_dataset(_first_protocol(study)) for card in part if card.selects]
    rows = []
    for card in cards:
        subsets = Counter(tuple(record.features) for record in card.records)
        subset, count = subsets.most_common(1)[0] if subsets else ((), 0)
        positions = {name: i for i, name in enumerate(card.dataset.features, 1)}
        listed = list_few(map(str, sorted(positions[name] for name in subset)), _MAX_LISTED)
        listed += f" (in {count} of {len(card.records)} {unit(cards)}s)" if len(subsets) > 1 else ""
        rows.append([card.dataset.title, card.title, number(card.dataset.rows, 0), card.mark_partial(listed)])
    columns = [Column("Data set"), Column("Method"), Column("Rows"), Column("Attributes", text=True)]
    note = f"Attributes are numbered from 1. Where {unit(cards)}s differ, the most frequent subset is shown."
    title = paper_of(study).title("reducts", "The selected attributes")
    yield Table("reducts", title, columns, rows, [note, *caveats(cards, scores=False)], stubs=2)


def accuracies(study: Study) -> Iterator[Table]:
    """A row per data set and method; each learner's score under each protocol."""
    paper, cells = paper_of(study), {}
    cards = [card for group in study.by_protocol(sweeps=False).values() for card in group]
    for card in sorted(cards, key=lambda card: card.entry.protocol != "paper"):
        row = f"{card.dataset.title} ({card.dataset.rows:,} rows)", card.title
        cells[*row, Column("Published")] = paper.cell(card, "accuracy", 4)
        column = Column(learner_title(card.learner), protocol_heading(card))
        cells[*row, column] = card.cell(card.metric, 4)
    notes = caveats(cards)
    if any(paper.cell(card, "accuracy", 4) for card in cards):
        notes.append(f"Published, for each learner: {paper.citation}.")
    if any(card.learner == "bayes" for card in cards):
        notes.append("Naive Bayes is scikit-learn's GaussianNB, whose results differ from Weka's.")
    metrics = " or ".join(dict.fromkeys(metric_title(card.metric) for card in cards))
    title = paper.title("accuracies", f"Mean {metrics}")
    yield pivot("accuracies", title, ["Data set", "Method"], cells, notes).without_empty_columns()


def _first_protocol(study: Study) -> Sequence[Scorecard]:
    """One scorecard per entry, under `paper` if that was run."""
    protocols = study.by_protocol(sweeps=False)
    return [card for card in protocols.get("paper") or next(iter(protocols.values())) if card.is_primary]


def _unproven(card: Scorecard) -> bool:
    return not all(record.details.get("proven", True) for record in card.records)


def _size(card: Scorecard) -> str:
    size = card.cell("n_features", 0 if card.mean("n_features").is_integer() else 1)
    return Cell(f"<= {size}", size, status="unproven") if _unproven(card) else size
