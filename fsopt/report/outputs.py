"""Writes a results folder's CSV files, tables, figures and report.html from its records."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from fsopt.errors import InputError, suggestion
from fsopt.experiment import store
from fsopt.experiment.record import Manifest, Results
from fsopt.learners.registry import LEARNERS
from fsopt.report.check import check
from fsopt.report.figures import canvas
from fsopt.report.formatting import learner_title, slug
from fsopt.report.page.html import html
from fsopt.report.study import Study, by_learner
from fsopt.report.table import Chart, Table
from fsopt.report.tables import comparison, convergence, hit_rates, multi_objective, ranks, reducts, sweeps
from fsopt.report.tables.formats import as_csv, as_markdown, as_terminal, csv_text
from fsopt.report.tables.frames import folds_frame, summary_frame
from fsopt.report.tables.latex import as_latex

Layout = Callable[[Study], Iterable[Table | Chart]]


def _per_protocol(layout: Layout) -> Layout:
    def each_protocol(study: Study) -> Iterator[Table | Chart]:
        for name, cards in (groups := study.by_protocol()).items():
            yield from layout(study.part(cards, f"_{name}" if len(groups) > 1 else ""))

    return each_protocol


def _per_search(layout: Layout) -> Layout:
    """For what does not depend on the evaluating learner: once per protocol, with one scorecard per entry."""
    return _per_protocol(
        lambda study: layout(study.part([card.without_learner() for card in study.cards if card.is_primary]))
    )


def _per_learner(layout: Layout) -> Layout:
    """For what compares test scores: once per protocol and evaluating learner."""

    def each_learner(study: Study) -> Iterator[Table | Chart]:
        for i, (learner, cards) in enumerate(by_learner(study.cards).items(), 1):
            suffix = learner and "_" + (learner if learner in LEARNERS else slug(i, learner))
            for item in layout(study.part([card.without_learner() for card in cards], suffix)):
                yield replace(item, title=f"{item.title}, with {learner_title(learner)}") if learner else item

    return _per_protocol(each_learner)


def _as_published(layout: Layout) -> Layout:
    """For a paper's table: under the protocol `paper` if it was run, else once per protocol."""
    return lambda study: _per_protocol(layout)(study.part(study.by_protocol().get("paper", study.cards)))


# What a config may list under `tables`. A layout yields nothing where it does not apply.
TABLES: dict[str, Layout] = {
    "summary": _per_protocol(comparison.summary),
    "comparison": _per_learner(comparison.comparison),
    "differences": _per_learner(comparison.differences),
    "box_plots": _per_learner(comparison.box_plots),
    "metrics": _per_learner(comparison.metrics),
    "sizes": _per_search(comparison.sizes),
    "fitness": _per_search(comparison.fitness),
    "costs": _per_learner(comparison.costs),
    "ranks": _per_learner(ranks.ranks),
    "stability": _per_search(comparison.stability),
    "hypervolume": _per_search(multi_objective.hypervolume),
    "igd": _per_search(multi_objective.igd),
    "fronts": _per_search(multi_objective.fronts),
    "convergence": _per_search(convergence.convergence),
    "evaluations_to_target": _per_search(convergence.evaluations_to_target),
    "sweep": sweeps.sweep,
    "published": lambda study: [check(study).table],
    "hit_rates": _as_published(hit_rates.hit_rates),
    "feature_counts": _as_published(hit_rates.feature_counts),
    "unseen_rows": hit_rates.unseen_rows,
    "reduct_sizes": reducts.reduct_sizes,
    "reducts": reducts.reducts,
    "accuracies": reducts.accuracies,
    "dependency_curve": sweeps.dependency_curve,
}


def write_outputs(
    results: Results, folder: Path, *, page: bool = True, parts: Sequence[Manifest] = ()
) -> str:
    """Write the CSV files, the tables and, with `page`, the figures and report.html.

    Returns the text to print. `parts` are the manifests of the folders that `results` was joined from.
    """
    study = Study(results)
    items = lay_out(study)
    tables = [item for item in items if isinstance(item, Table)]
    frames = {"folds.csv": folds_frame(study), "summary.csv": summary_frame(study)}
    files: dict[str, str | bytes] = {name: csv_text(frame) for name, frame in frames.items()}
    for table in tables:
        files[f"tables/{table.name}.md"] = as_markdown(table)
        files[f"tables/{table.name}.tex"] = as_latex(table, study.manifest.name)
        files[f"tables/{table.name}.csv"] = as_csv(table)

    def save_chart(chart: Chart) -> bytes:
        subfolder = "figures" if chart in items else "figures/details"
        if chart.pdf or (chart in items and study.manifest.tables):
            files[f"{subfolder}/{chart.name}.pdf"] = canvas.pdf(chart)
        files[f"{subfolder}/{chart.name}.svg"] = content = canvas.svg(chart)
        return content

    if page:
        files["report.html"] = html(study, items, save_chart, parts or [results.manifest])
    _replace(folder, files)
    return "\n".join(map(as_terminal, tables))


def lay_out(study: Study) -> list[Table | Chart]:
    """The tables and figures that the config asks for, or else those that suit the run."""
    names = list(study.manifest.tables) or _default(study)
    if study.manifest.metrics:
        names.append("metrics")
    if study.manifest.paper:
        names.append("published")
    if "hit_rates" in names:
        names.append("unseen_rows")  # always show the held-out scores beside the optimistic ones
    for name in names:
        if name not in TABLES:
            raise InputError(f"tables: unknown table {name!r}. {suggestion(name, TABLES)}")
    laid_out = (item for name in dict.fromkeys(names) for item in TABLES[name](study))
    items = [item for item in laid_out if isinstance(item, Chart) or item.rows]
    return items if any(isinstance(item, Table) for item in items) else [*TABLES["summary"](study), *items]


def check_target(folder: Path) -> None:
    """Refuse an output folder in which a merged report would overwrite other files."""
    if (folder / "manifest.json").exists() or (folder / "jobs").exists():
        raise InputError(f"{folder} holds a run's results. To keep its tables, give --out a new folder.")
    if not (folder / store.INDEX).is_file():
        store.check_usable(folder)


def _default(study: Study) -> list[str]:
    names = ["summary", "unseen_rows", "sweep"]
    if len({card.title for card in study.cards}) > 1 and not study.manifest.final:
        names += ["comparison", "differences", "stability"]
        if len(study.manifest.datasets) > 1:
            names.append("ranks")
    return names


def _replace(folder: Path, files: dict[str, str | bytes]) -> None:
    """Write the files, and remove those of the last call that are now stale."""
    stale = store.indexed_outputs(folder).difference(files)
    for path in [folder / "report.html", *folder.glob("tables/*"), *folder.glob("figures/**/*")]:
        if path.relative_to(folder).as_posix() in stale:
            path.unlink(missing_ok=True)
    index = "".join(f"{name}\n" for name in sorted(files))
    store.write(folder / store.INDEX, index)  # first, in case of an interruption
    for name, content in files.items():
        store.write(folder / name, content)
