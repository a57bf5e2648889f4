"""Per-class recall (hit rate) tables as in Ren et al. (2007), and the same searches on unseen rows."""

from collections.abc import Iterator, Sequence

from fsopt.report.formatting import capital, metric_title
from fsopt.report.published import Paper, paper_of
from fsopt.report.study import Scorecard, Study, caveats, protocol_heading
from fsopt.report.table import Cell, Column, Table, fields_of, pivot

WHY_THEY_DIFFER = (
    "A selection that is scored on the test rows keeps whatever happens to fit those very rows, and that "
    "luck does not carry over to new ones."
)
_RATES = {"positive_hit_rate": "Pos.", "negative_hit_rate": "Neg.", "accuracy": "Overall"}


def hit_rates(study: Study) -> Iterator[Table]:
    """A row per data set; positive, negative and overall hit rate under each method."""
    paper, cards, cells = paper_of(study), study.cards, {}
    quoted = {card.method for card in cards if paper.cell(card, "accuracy", 4)}
    headings = _method_headings(paper, cards)
    for card in cards:
        for rate, label in _RATES.items():
            cell, column = card.cell(rate, 4), Column(label, headings[card.method])
            if card.method in quoted:
                published, column = paper.cell(card, rate, 4), Column(f"{label} ours/publ.", column.group)
                fields = {"": "", "ours": fields_of(cell)[""], "publ.": fields_of(published)[""]}
                cell = Cell(f"{cell}/{published}" if published else cell, cell, **fields)
            cells[card.dataset.title, column] = cell
    notes = ["Each pair is our result, then the published one."] if quoted else []
    rates = "Pos., Neg.: the hit rate on the positive and the negative class; NA with more than two classes."
    notes += [rates, *caveats(cards), *_notes_on_paper(paper, cards)]
    labels = {card.entry.algorithm for card in cards}
    notes += [note for label, note in paper.notes.items() if label in labels]
    title = paper.title("hit_rates", "Average hit rates")
    yield pivot(f"hit_rates{study.suffix}", title, ["Data set"], cells, notes)


def feature_counts(study: Study) -> Iterator[Table]:
    """A row per data set; the mean number of selected features under each method."""
    paper, cards, cells = paper_of(study), [card for card in study.cards if card.selects], {}
    headings = _method_headings(paper, cards)
    quoted = any(paper.cell(card, "n_features", 1) for card in cards)
    for card in cards:
        row, method = f"{card.dataset.title} ({len(card.dataset.features):,})", headings[card.method]
        cells[row, Column("ours", method) if quoted else Column(method)] = card.cell("n_features", 1)
        cells[row, Column("published", method)] = paper.cell(card, "n_features", 1)
    title = paper.title("feature_counts", "Average number of selected features")
    notes = ["The total number of features is in brackets.", *caveats(cards, scores=False)]
    notes += _notes_on_paper(paper, cards)
    yield pivot(f"feature_counts{study.suffix}", title, ["Data set"], cells, notes).without_empty_columns()


def unseen_rows(study: Study) -> Iterator[Table]:
    """Each method's score when selection saw the test rows, beside its score when it did not."""
    cards, cells = sorted(study.cards, key=lambda card: card.unseen), {}
    metrics = " or ".join(dict.fromkeys(metric_title(card.metric) for card in cards))
    for card in cards if cards[0].unseen != cards[-1].unseen else ():
        row, group = (card.dataset.title, card.method), protocol_heading(card)
        cells[*row, Column(capital(metrics), group)] = card.cell(card.metric, 4)
        cells[*row, Column("Features", group)] = card.cell("n_features", 1)
    notes = [*caveats(cards), WHY_THEY_DIFFER, *paper_of(study).budget_notes(cards)]
    yield pivot("unseen_rows", "The same methods on unseen rows", ["Data set", "Method"], cells, notes)


def _method_headings(paper: Paper, cards: Sequence[Scorecard]) -> dict[str, str]:
    short = {card.method for card in cards if paper.has_smaller_budget(card)}
    return {card.method: card.method + " (smaller budget)" * (card.method in short) for card in cards}


def _notes_on_paper(paper: Paper, cards: Sequence[Scorecard]) -> list[str]:
    if not any(paper.cell(card, "accuracy", 4) for card in cards):
        return paper.budget_notes(cards)
    unlike = ", where selection saw the test rows" if cards[0].unseen and paper.protocol == "paper" else ""
    absent = [note for label, note in paper.absent.items() if all(c.entry.algorithm != label for c in cards)]
    return [f"Published: {paper.citation}{unlike}.", *paper.budget_notes(cards), *absent]
