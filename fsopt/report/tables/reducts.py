"""Tables laid out like those of Zhang, Wang and Qiu (2011). Swept entries are left to `sweeps`."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from fsopt.report.published import source_of
from fsopt.report.study import (
    SAW_TEST_ROWS,
    Run,
    Study,
    by_dataset,
    caveats,
    grouped,
    learner_title,
    metric_title,
    number,
)
from fsopt.report.table import Column, Table
from fsopt.report.tables.hit_rates import WHY_THEY_DIFFER

_MAX_LISTED = 100


def reduct_sizes(study: Study) -> Iterator[Table]:
    """A row per data set and their mean; the number of attributes under each method."""
    source, runs = source_of(study), _first_protocol(study)
    methods = grouped(runs, [run.title for run in runs])
    rows, datasets = [], by_dataset(runs)
    for own in datasets:
        cells = {run.title: _size(run) for run in own}
        rows.append([own[0].dataset.title, f"{own[0].dataset.rows:,}", *(cells.get(m, "") for m in methods)])
    means = [
        number(float(np.mean([run.mean("n_features") for run in own])), 2)
        if len(own) == len(datasets) and all(run.complete for run in own)
        else "NA"
        for own in methods.values()
    ]
    rows.append(["Mean", "", *means])
    notes = caveats(runs)
    published = [source.value(own[0].entry.algorithm, "mean", "n_features") for own in methods.values()]
    if any(published) and set(source.mean_of) == {run.entry.dataset for run in runs}:
        rows.append(
            ["Published mean", "", *("" if value is None else number(value, 2) for value in published)]
        )
        notes.append(f"Published: {source.citation}.")
    if proofs := {run.title for run in runs if any("proven" in record.details for record in run.records)}:
        unproven = ", except where <= shows that the proof ran out of time" * any(map(_unproven, runs))
        notes.append(f"{', '.join(sorted(proofs))}: the proven minimum{unproven}.")
    columns = [Column(label) for label in ("Data set", "Rows", *methods)]
    yield Table("reduct_sizes", source.title("reduct_sizes", "Number of attributes"), columns, rows, notes)


def reducts(study: Study) -> Iterator[Table]:
    """The attributes that each method chose, numbered from 1."""
    runs = [run for own in by_dataset(_first_protocol(study)) for run in own if run.selects]
    rows, varies = [], False
    for run in runs:
        subsets = Counter(tuple(record.features) for record in run.records)
        subset, count = subsets.most_common(1)[0] if subsets else ((), 0)
        positions = {name: i for i, name in enumerate(run.dataset.features, 1)}
        listed = ", ".join(map(str, sorted(positions[name] for name in subset)[:_MAX_LISTED]))
        listed += f" and {len(subset) - _MAX_LISTED:,} more" if len(subset) > _MAX_LISTED else ""
        listed += f" (in {count} of {len(run.records)} folds)" if len(subsets) > 1 else ""
        varies |= len(subsets) > 1
        rows.append([run.dataset.title, run.title, f"{run.dataset.rows:,}", run.marked(listed)])
    columns = [Column("Data set"), Column("Method"), Column("Rows"), Column("Attributes", text=True)]
    notes = [
        "Attributes are numbered from 1." + " Where folds differ, the commonest subset is shown." * varies
    ]
    title = source_of(study).title("reducts", "The selected attributes")
    yield Table("reducts", title, columns, rows, notes + caveats(runs), stubs=2)


def accuracies(study: Study) -> Iterator[Table]:
    """A row per data set and method; each learner's score under each protocol."""
    source, protocols = source_of(study), study.by_protocol(sweeps=False)
    runs = [run for protocol in sorted(protocols, key=lambda p: p != "paper") for run in protocols[protocol]]
    keys = list(dict.fromkeys((run.entry.protocol, run.learner) for run in runs))
    quoted = any(source.cell(run, "accuracy", 4) for run in runs)
    rows = []
    for own in by_dataset(runs):
        dataset = own[0].dataset
        for title, same in grouped(own, [run.title for run in own]).items():
            cells = {(run.entry.protocol, run.learner): run.cell(study.metric(dataset), 4) for run in same}
            stubs = [f"{dataset.title} ({dataset.rows:,} rows)", title]
            rows.append(
                [
                    *stubs,
                    *[source.cell(same[0], "accuracy", 4)] * quoted,
                    *(cells.get(key, "") for key in keys),
                ]
            )
    columns = [Column("Data set"), Column("Method"), *[Column("Published")] * quoted]
    for protocol, learner in keys:
        group = SAW_TEST_ROWS if protocol == "paper" else f"Unseen rows ({protocol})"
        columns.append(Column(learner_title(learner), group))
    notes = [WHY_THEY_DIFFER] * ("paper" in protocols and len(protocols) > 1) + caveats(runs)
    notes += [f"Published, for each learner: {source.citation}."] * quoted
    if any(run.learner == "bayes" for run in runs):
        notes.append("Naive Bayes is scikit-learn's GaussianNB, whose figures differ from Weka's.")
    metrics = " or ".join(dict.fromkeys(metric_title(study.metric(run.dataset)) for run in runs))
    yield Table("accuracies", source.title("accuracies", f"Mean {metrics}"), columns, rows, notes, stubs=2)


def _first_protocol(study: Study) -> Sequence[Run]:
    """One run per entry, under `paper` if that was run."""
    protocols = study.by_protocol(sweeps=False)
    return [run for run in protocols.get("paper") or next(iter(protocols.values())) if run.leading]


def _unproven(run: Run) -> bool:
    return not all(record.details.get("proven", True) for record in run.records)


def _size(run: Run) -> str:
    return "<= " * _unproven(run) + run.cell("n_features", 0 if run.mean("n_features").is_integer() else 1)
