"""Per-class recall (hit rate) tables as in Ren et al. (2007), and the same searches on unseen rows."""

from collections.abc import Iterator, Sequence

from fsopt.report.formatting import capital, metric_title
from fsopt.report.published import Paper, paper_of
from fsopt.report.study import Scorecard, Study, by_dataset, caveats, group_by, protocol_heading
from fsopt.report.table import Column, Table

WHY_THEY_DIFFER = (
    "The two differ because a selection that is scored on the test rows keeps whatever happens to fit those "
    "very rows, and that luck does not carry over to new ones."
)
_RATES = {"positive_hit_rate": "Pos.", "negative_hit_rate": "Neg.", "accuracy": "Overall"}


def hit_rates(study: Study) -> Iterator[Table]:
    """A row per data set; positive, negative and overall hit rate under each method."""
    paper = paper_of(study)
    for stem, cards in _as_published(study, "hit_rates"):
        methods, rows = _method_headings(paper, cards), []
        quoted = {card.method for card in cards if paper.cell(card, "accuracy", 4)}
        for part in by_dataset(cards):
            by_method = {card.method: card for card in part}
            cells = [_rate_pair(paper, by_method.get(method), rate) for method in methods for rate in _RATES]
            rows.append([part[0].dataset.title, *cells])
        columns = [
            Column(label, heading, pair=("ours", "publ.") if method in quoted else ())
            for method, heading in methods.items()
            for label in _RATES.values()
        ]
        notes = ["Each pair is our result, then the published one."] if quoted else []
        notes.append(
            "Pos., Neg.: the hit rate on the positive and the negative class; NA with more than two classes."
        )
        notes += _notes(paper, cards)
        notes += [
            paper.notes[label] for label in paper.notes if label in {card.entry.algorithm for card in cards}
        ]
        title = paper.title("hit_rates", "Average hit rates")
        yield Table(stem, title, [Column("Data set"), *columns], rows, notes)


def feature_counts(study: Study) -> Iterator[Table]:
    """A row per data set; the mean number of selected features under each method."""
    paper = paper_of(study)
    for stem, all_cards in _as_published(study, "feature_counts"):
        if not (cards := [card for card in all_cards if card.selects]):
            continue
        methods = _method_headings(paper, cards)
        quoted = {card.method for card in cards if paper.cell(card, "n_features", 1)}
        keys = [(method, who) for method in methods for who in ("ours", "published")]
        rows = []
        for part in by_dataset(cards):
            cells = {(card.method, "ours"): card.cell("n_features", 1) for card in part}
            cells |= {(card.method, "published"): paper.cell(card, "n_features", 1) for card in part}
            dataset = part[0].dataset
            rows.append(
                [f"{dataset.title} ({len(dataset.features):,})", *(cells.get(key, "") for key in keys)]
            )
        columns = [
            Column(who, methods[method]) if quoted else Column(methods[method]) for method, who in keys
        ]
        title = paper.title("feature_counts", "Average number of selected features")
        notes = ["The total number of features is in brackets.", *_notes(paper, cards)]
        yield Table(stem, title, [Column("Data set"), *columns], rows, notes).without_empty_columns()


def unseen_rows(study: Study) -> Iterator[Table]:
    """Each method's score when selection saw the test rows, beside its score when it did not."""
    protocols = study.by_protocol()
    if len({cards[0].unseen for cards in protocols.values()}) == 1:
        return
    order = sorted(protocols, key=lambda protocol: protocols[protocol][0].unseen)
    cards = [card for protocol in order for card in protocols[protocol]]
    metrics = " or ".join(dict.fromkeys(metric_title(study.metric(card.dataset)) for card in cards))
    heading = capital(metrics)
    columns = [Column("Data set"), Column("Method")]
    for protocol in order:
        group = protocol_heading(protocols[protocol][0])
        columns += [Column(heading, group), Column("Features", group)]
    rows = []
    for part in by_dataset(cards):
        for method, same in group_by(part, [card.method for card in part]).items():
            metric = study.metric(part[0].dataset)
            cells: dict[str, list[str]] = {
                card.entry.protocol: [card.cell(metric, 4), card.cell("n_features", 1)] for card in same
            }
            rows.append([part[0].dataset.title, method, *(c for p in order for c in cells.get(p, ["", ""]))])
    notes = [WHY_THEY_DIFFER, *caveats(cards), *paper_of(study).budget_notes(cards)]
    yield Table("unseen_rows", "The same methods on unseen rows", columns, rows, notes, stubs=2)


def _as_published(study: Study, name: str) -> list[tuple[str, list[Scorecard]]]:
    """Each table's file name and scorecards: protocol `paper` if it was run, else every protocol."""
    protocols = study.by_protocol()
    if "paper" in protocols:
        return [(name, protocols["paper"])]
    return [(study.stem(name, protocol), cards) for protocol, cards in protocols.items()]


def _method_headings(paper: Paper, cards: Sequence[Scorecard]) -> dict[str, str]:
    """Each method's heading."""
    short = {card.method for card in cards if paper.has_smaller_budget(card)}
    return {card.method: card.method for card in cards} | {name: f"{name} (smaller budget)" for name in short}


def _rate_pair(paper: Paper, card: Scorecard | None, rate: str) -> str:
    """Our rate and, if there is one, the published rate."""
    return "/".join(filter(None, [card.cell(rate, 4), paper.cell(card, rate, 4)])) if card else ""


def _notes(paper: Paper, cards: Sequence[Scorecard]) -> list[str]:
    notes = caveats(cards)
    if any(paper.cell(card, "accuracy", 4) for card in cards):
        unlike = (
            ", where selection saw the test rows" if cards[0].unseen and paper.protocol == "paper" else ""
        )
        notes.append(f"Published: {paper.citation}{unlike}.")
    return notes + paper.budget_notes(cards)
