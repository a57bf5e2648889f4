"""Tables laid out like those of Ren et al. (2007), and the same searches on unseen rows."""

from collections.abc import Iterator, Sequence

from fsopt.report.published import Paper, source_of
from fsopt.report.study import SAW_TEST_ROWS, Run, Study, by_dataset, caveats, grouped, metric_title
from fsopt.report.table import Column, Table

WHY_THEY_DIFFER = (
    "The two differ because a selection that is scored on the test rows keeps whatever happens to fit those "
    "very rows, and that luck does not carry over to new ones."
)
_RATES = {"positive_hit_rate": "Pos.", "negative_hit_rate": "Neg.", "accuracy": "Overall"}


def hit_rates(study: Study) -> Iterator[Table]:
    """A row per data set; positive, negative and overall hit rate under each method."""
    source = source_of(study)
    for stem, runs in _as_published(study, "hit_rates"):
        methods, rows = _methods(source, runs), []
        quoted = {run.method for run in runs if source.cell(run, "accuracy", 4)}
        for own in by_dataset(runs):
            placed = {run.method: run for run in own}
            cells = [_beside(source, placed.get(method), rate) for method in methods for rate in _RATES]
            rows.append([own[0].dataset.title, *cells])
        columns = [
            Column(label, heading, pair=("ours", "publ.") if method in quoted else ())
            for method, heading in methods.items()
            for label in _RATES.values()
        ]
        notes = ["Each pair is our figure, then the published one."] if quoted else []
        notes.append(
            "Pos., Neg.: the hit rate on the positive and the negative class; NA with more than two classes."
        )
        notes += _notes(source, runs)
        notes += [
            source.notes[label] for label in source.notes if label in {run.entry.algorithm for run in runs}
        ]
        title = source.title("hit_rates", "Average hit rates")
        yield Table(stem, title, [Column("Data set"), *columns], rows, notes)


def feature_counts(study: Study) -> Iterator[Table]:
    """A row per data set; the mean number of selected features under each method."""
    source = source_of(study)
    for stem, all_runs in _as_published(study, "feature_counts"):
        if not (runs := [run for run in all_runs if run.selects]):
            continue
        methods = _methods(source, runs)
        quoted = {run.method for run in runs if source.cell(run, "n_features", 1)}
        keys = [
            (method, who) for method in methods for who in ("ours", "published")[: 1 + (method in quoted)]
        ]
        rows = []
        for own in by_dataset(runs):
            cells = {(run.method, "ours"): run.cell("n_features", 1) for run in own}
            cells |= {(run.method, "published"): source.cell(run, "n_features", 1) for run in own}
            dataset = own[0].dataset
            rows.append(
                [f"{dataset.title} ({len(dataset.features):,})", *(cells.get(key, "") for key in keys)]
            )
        columns = [
            Column(who, methods[method]) if quoted else Column(methods[method]) for method, who in keys
        ]
        title = source.title("feature_counts", "Average number of selected features")
        notes = ["In brackets, the number of all features.", *_notes(source, runs)]
        yield Table(stem, title, [Column("Data set"), *columns], rows, notes)


def unseen_rows(study: Study) -> Iterator[Table]:
    """Each method's score when selection saw the test rows, beside its score when it did not."""
    protocols = study.by_protocol()
    if "paper" not in protocols or len(protocols) == 1:
        return
    order = sorted(protocols, key=lambda protocol: protocol != "paper")
    runs = [run for protocol in order for run in protocols[protocol]]
    metrics = " or ".join(dict.fromkeys(metric_title(study.metric(run.dataset)) for run in runs))
    heading = metrics[0].upper() + metrics[1:]
    columns = [Column("Data set"), Column("Method")]
    for protocol in order:
        group = SAW_TEST_ROWS if protocol == "paper" else f"Unseen rows ({protocol})"
        columns += [Column(heading, group), Column("Features", group)]
    rows = []
    for own in by_dataset(runs):
        for method, same in grouped(own, [run.method for run in own]).items():
            metric = study.metric(own[0].dataset)
            cells: dict[str, list[str]] = {
                run.entry.protocol: [run.cell(metric, 4), run.cell("n_features", 1)] for run in same
            }
            rows.append([own[0].dataset.title, method, *(c for p in order for c in cells.get(p, ["", ""]))])
    notes = [WHY_THEY_DIFFER, *caveats(runs), *source_of(study).budget_notes(runs)]
    yield Table("unseen_rows", "The same methods on unseen rows", columns, rows, notes, stubs=2)


def _as_published(study: Study, name: str) -> list[tuple[str, list[Run]]]:
    """The file stem and runs of each table: those under `paper` if there are any, else of each protocol."""
    protocols = study.by_protocol()
    if "paper" in protocols:
        return [(name, protocols["paper"])]
    return [(study.stem(name, protocol), runs) for protocol, runs in protocols.items()]


def _methods(source: Paper, runs: Sequence[Run]) -> dict[str, str]:
    """Each method's heading."""
    short = {run.method for run in runs if source.falls_short(run)}
    return {run.method: run.method + " (smaller budget)" * (run.method in short) for run in runs}


def _beside(source: Paper, run: Run | None, rate: str) -> str:
    """Our rate and, if there is one, the published rate."""
    return "/".join(filter(None, [run.cell(rate, 4), source.cell(run, rate, 4)])) if run else ""


def _notes(source: Paper, runs: Sequence[Run]) -> list[str]:
    notes = caveats(runs)
    if any(source.cell(run, "accuracy", 4) for run in runs):
        unlike = ", where selection saw the test rows" if runs[0].unseen else ""
        notes.append(f"Published: {source.citation}{unlike}.")
    return notes + source.budget_notes(runs)
