"""Writes a results folder's CSV files, tables, figures and report.html from its records."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from fsopt.errors import InputError, suggestion
from fsopt.experiment import store
from fsopt.experiment.record import Manifest, Results
from fsopt.report.figures import canvas
from fsopt.report.page.html import html, sections
from fsopt.report.study import Study
from fsopt.report.table import Chart, RenderedChart, Table
from fsopt.report.tables import (
    comparison,
    convergence,
    formats,
    hit_rates,
    latex,
    multi_objective,
    ranks,
    reducts,
    summary,
    sweeps,
)
from fsopt.report.tables.frames import folds_frame, summary_frame
from fsopt.report.tables.spreadsheet import csv_text

# What a config may list under `tables`. A layout yields nothing where it does not apply.
TABLES: dict[str, Callable[[Study], Iterable[Table | Chart]]] = {
    "summary": summary.summary,
    "comparison": comparison.comparison,
    "differences": comparison.differences,
    "box_plots": comparison.box_plots,
    "metrics": comparison.metrics,
    "sizes": comparison.sizes,
    "fitness": comparison.fitness,
    "costs": comparison.costs,
    "ranks": ranks.ranks,
    "stability": comparison.stability,
    "hypervolume": multi_objective.hypervolume,
    "igd": multi_objective.igd,
    "fronts": multi_objective.fronts,
    "convergence": convergence.convergence,
    "evaluations_to_target": convergence.evaluations_to_target,
    "sweep": sweeps.sweep,
    "hit_rates": hit_rates.hit_rates,
    "feature_counts": hit_rates.feature_counts,
    "unseen_rows": hit_rates.unseen_rows,
    "reduct_sizes": reducts.reduct_sizes,
    "reducts": reducts.reducts,
    "accuracies": reducts.accuracies,
    "dependency_curve": sweeps.dependency_curve,
}
_FORMATS = {"md": formats.as_markdown, "tex": latex.as_latex, "csv": formats.as_csv}


def write_outputs(
    results: Results, folder: Path, *, page: bool = True, parts: Sequence[Manifest] = ()
) -> str:
    """Write the CSV files, the tables and, with `page`, the figures and report.html.

    Returns the text to print. `parts` are the manifests of the folders that `results` was joined from.
    """
    canvas.wait_for_preload()  # two threads that import one package can see it half initialised
    study = Study(results)
    items = lay_out(study)
    tables = [item for item in items if isinstance(item, Table)]
    files: dict[str, str | bytes] = {
        "folds.csv": csv_text(folds_frame(study)),
        "summary.csv": csv_text(summary_frame(study)),
    }
    files |= {f"tables/{t.name}.{suffix}": write(t) for t in tables for suffix, write in _FORMATS.items()}

    def save_chart(chart: Chart | RenderedChart) -> bytes:
        if isinstance(chart, RenderedChart):
            files.update({} if chart.small else {f"figures/details/{chart.name}.svg": chart.svg})
            return chart.svg.encode()
        subfolder = "figures" if chart in items else "figures/details"
        if chart.pdf or (chart in items and study.manifest.tables):
            files[f"{subfolder}/{chart.name}.pdf"] = canvas.pdf(chart)
        files[f"{subfolder}/{chart.name}.svg"] = content = canvas.svg(chart)
        return content

    try:
        if page:
            files["report.html"] = html(
                study, sections(study, items), save_chart, parts or [results.manifest]
            )
    finally:  # Ctrl-C while figures are drawn still leaves the tables
        _replace(folder, files)
    return "\n".join(map(formats.as_terminal, tables))


def lay_out(study: Study) -> list[Table | Chart]:
    """The tables and figures that the config asks for, or else those that suit the run."""
    names = list(study.manifest.tables) or _default(study)
    if study.manifest.metrics:
        names.append("metrics")
    if "hit_rates" in names:
        names.append("unseen_rows")  # always show the held-out scores beside the optimistic ones
    for name in names:
        if name not in TABLES:
            raise InputError(f"tables: unknown table {name!r}. {suggestion(name, TABLES)}")
    laid_out = (item for name in dict.fromkeys(names) for item in TABLES[name](study))
    items = [item for item in laid_out if isinstance(item, Chart) or item.rows]
    return items if any(isinstance(item, Table) for item in items) else [*summary.summary(study), *items]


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
    index = folder / store.INDEX
    earlier = (
        set(index.read_text(encoding="utf-8", errors="replace").splitlines()) if index.is_file() else set()
    )
    for path in [folder / "report.html", *folder.glob("tables/*"), *folder.glob("figures/**/*")]:
        if path.relative_to(folder).as_posix() in earlier.difference(files):
            path.unlink(missing_ok=True)
    store.write(index, "".join(f"{name}\n" for name in sorted(files)))  # first, in case of an interruption
    for name, content in files.items():
        store.write(folder / name, content)
