"""Notes on whether a comparison is fair: the same learner, objective, budget and initialisation."""

from collections.abc import Callable, Sequence

from fsopt.report.formatting import learner_title, list_few
from fsopt.report.study import Scorecard, by_dataset, group_by


def differing_settings(cards: Sequence[Scorecard]) -> list[str]:
    """The settings, other than the search itself, that differ between the methods on some data set."""
    searching = _searching(cards)
    aspects: list[tuple[str, Sequence[Scorecard], Callable[[Scorecard], object]]] = [
        ("learner", cards, lambda card: (card.entry.learners, card.entry.settings.get("learner"))),
        ("scaling", cards, lambda card: card.entry.settings.get("scale") or "standard"),
        ("class weights", cards, lambda card: card.entry.settings.get("class_weight") or "none"),
        ("tuning", cards, lambda card: bool(card.entry.settings.get("tune"))),
        ("metric", searching, lambda card: card.entry.metric),
        ("objective", searching, _objective),
    ]
    return [
        name
        for name, among, value in aspects
        if any(value(card) != value(group[0]) for group in by_dataset(among) for card in group)
    ]


def comparability_notes(cards: Sequence[Scorecard]) -> list[str]:
    """Sentences on the settings that the methods share or differ in."""
    notes, searching = [], _searching(cards)
    if aspects := differing_settings(cards):
        notes.append(f"Besides how they select, the methods differ in: {', '.join(aspects)}.")
    elif len(learners := {card.learner for card in cards}) == 1 and len({card.title for card in cards}) > 1:
        notes.append(f"Every method is scored with {learner_title(*learners)}.")
    sampling = [card for card in searching if card.entry.settings.get("first_population")]
    starts = group_by(sampling, [card.entry.settings["first_population"] for card in sampling])
    if len(starts) > 1:  # on wide tables, the start can matter more than the algorithm does
        rules = (f"{rule} for {list_few(card.title for card in group)}" for rule, group in starts.items())
        notes.append(f"The searches differ in their first population: {'; '.join(rules)}.")
    budgets = {card.entry.settings.get("max_evaluations") for card in searching}
    if len(budgets) == 1 and (budget := budgets.pop()):
        notes.append(f"Each search may propose {budget:,} candidates.")
        spending = [card for card in searching if card.entry.kind != "filter"]
        short = [card.title for card in spending if (card.values("evaluations") < budget).any()]
        if short:
            notes.append(f"{list_few(short)} stopped sooner.")
        notes += dict.fromkeys(f"{card.title} {card.entry.remark}" for card in searching if card.entry.remark)
    return notes


def _searching(cards: Sequence[Scorecard]) -> list[Scorecard]:
    return [card for card in cards if card.selects and card.entry.kind != "reduct"]


def _objective(card: Scorecard) -> tuple[object, ...]:
    settings = card.entry.settings
    weighs = settings.get("objective") in ("weighted", "reciprocal")
    weights = [settings.get(key) for key in ("wa", "wf") if weighs]
    return settings.get("objective"), *weights, settings.get("costs") or None
