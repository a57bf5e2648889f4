"""The failures and warnings of a study's jobs, without repeats."""

from collections import Counter, defaultdict

from fsopt.report.formatting import list_few
from fsopt.report.study import Scorecard, Study
from fsopt.report.tables.sweeps import on_dependency_curve


def failures(study: Study) -> list[str]:
    """Each distinct cause of a failed job, with its algorithm and data set."""
    jobs, failed = ((e, key) for e in study.manifest.entries for key in e.jobs), study.manifest.failures
    causes = Counter((entry.algorithm, entry.dataset, failed[key]) for entry, key in jobs if key in failed)
    return [f"{who} on {where}, {count} failed: {cause}" for (who, where, cause), count in causes.items()]


def job_notes(study: Study) -> list[str]:
    """Each distinct note, prefixed with the methods and data sets whose jobs raised it.

    A dependency curve widens the radius until reducts are meaningless, so its warnings are left out.
    """
    noted: dict[str, list[Scorecard]] = defaultdict(list)
    for card in study.cards:
        if not on_dependency_curve(study, card):
            for note in dict.fromkeys(note for record in card.records for note in record.notes):
                noted[note].append(card)
    return [
        f"{list_few(card.title for card in cards)} on "
        f"{list_few(card.dataset.title for card in cards)}: {note}"
        for note, cards in noted.items()
    ]
