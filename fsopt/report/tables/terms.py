"""Whether the methods of a table competed on equal terms."""

from collections.abc import Callable, Sequence

from fsopt.report.study import Run, by_dataset, learner_title

_AUTO = (
    "{} orders the features with a kernel model of its own, which counts as no evaluation, and asks more of "
    "each feature than the objective does."
)


def terms(runs: Sequence[Run]) -> list[str]:
    """Sentences on the settings, other than the search itself, that the methods share or differ in."""
    selecting = [run for run in runs if run.selects]
    searching = [run for run in selecting if run.entry.kind != "reduct"]
    aspects: list[tuple[str, Sequence[Run], Callable[[Run], object]]] = [
        ("learner", runs, lambda run: (run.entry.learners, run.entry.settings.get("learner"))),
        ("scaling", runs, lambda run: run.entry.settings.get("scale") or "standard"),
        ("class weights", runs, lambda run: run.entry.settings.get("class_weight") or "none"),
        ("tuning", runs, lambda run: bool(run.entry.settings.get("tune"))),
        ("metric", searching, lambda run: run.entry.metric),
        ("objective", searching, _objective),
    ]
    differing = [
        name
        for name, among, value in aspects
        if any(value(run) != value(own[0]) for own in by_dataset(among) for run in own)
    ]
    notes = []
    if differing:
        notes.append(f"Besides how they select, the methods differ in: {', '.join(differing)}.")
    elif len(learners := {run.learner for run in runs}) == 1 and len({run.title for run in runs}) > 1:
        notes.append(f"Every method is scored with {learner_title(*learners)}.")
    budgets = {run.entry.settings.get("max_evaluations") for run in searching}
    if len(budgets) == 1 and (budget := budgets.pop()):
        notes.append(f"Each search may propose {budget:,} candidates; some stop sooner.")
        notes += dict.fromkeys(_AUTO.format(run.title) for run in searching if run.entry.name == "auto")
    return notes


def _objective(run: Run) -> tuple[object, ...]:
    settings = run.entry.settings
    weighs = settings.get("objective") in ("weighted", "reciprocal")
    return settings.get("objective"), *(settings.get(key) for key in ("wa", "wf") if weighs)
