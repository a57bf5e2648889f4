"""report.html: one file that needs no network and runs no script."""

from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from fsopt.experiment.record import Manifest
from fsopt.report import details
from fsopt.report.check import check
from fsopt.report.conclusion import conclude, leading_runs
from fsopt.report.convergence import MAX_DATASETS
from fsopt.report.details import Focus
from fsopt.report.formats import plain
from fsopt.report.study import Study, by_dataset, missing, slug
from fsopt.report.table import Best, Chart, Table

_MAX_CHOSEN = 100  # rows of the table that leads a selection's page
_MAX_NOTES = 20


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    intro: str
    items: list[Table | Chart]
    folded: bool = False


def sections(study: Study, laid_out: Sequence[Table | Chart]) -> list[Section]:
    """The body of the page: a selection's columns, the config's tables, then each data set."""
    runs, found = leading_runs(study), []
    if study.manifest.final and (focus := Focus.of(study, runs)):
        tables = [details.chosen_features(focus, "chosen", _MAX_CHOSEN), *details.add_one(focus, "add_one")]
        found.append(Section("columns", "The columns to keep", "", list(tables)))
    found.append(Section("results", "Results", "", [*laid_out, *details.search_against_unseen(study, runs)]))
    datasets = by_dataset(runs)
    for i, own in enumerate(datasets[:MAX_DATASETS], 1):
        dataset, stem = own[0].dataset, slug(i, own[0].dataset.label)
        items: list[Table | Chart] = list(details.charts(study, own, stem))
        intro = (
            f"{dataset.rows:,} rows, {len(dataset.features):,} features; protocol: {own[0].entry.protocol}."
        )
        if (focus := Focus.of(study, own)) and not study.manifest.final:
            items += [
                details.chosen_features(focus, f"{stem}_chosen"),
                *details.add_one(focus, f"{stem}_add_one"),
            ]
            if len({run.title for run in own if run.selects}) > 1:
                intro += f" Of the methods that select, {focus.run.title} scores best here."
        if i == MAX_DATASETS < len(datasets):
            intro += f" The other {len(datasets) - i} data sets appear in the tables only."
        title = "A closer look" if study.manifest.final else dataset.title
        found.append(Section(f"set_{stem}", title, intro, items, folded=i > 1))
    if study.manifest.published and (checked := check(study)).findings:
        found.append(Section("check", "Published cells", checked.summary, [checked.table], folded=True))
    return [section for section in found if section.items]


def failures(study: Study) -> list[str]:
    """Each distinct cause of a failed job, with where it struck."""
    manifest = study.manifest
    causes = Counter(
        (entry.algorithm, entry.dataset, manifest.failures[key])
        for entry in manifest.entries
        for key in entry.jobs
        if key in manifest.failures
    )
    return [f"{who} on {where}, {count} failed: {cause}" for (who, where, cause), count in causes.items()]


def html(study: Study, body: list[Section], svg: Callable[[Chart], bytes], parts: Sequence[Manifest]) -> str:
    """`parts` are the manifests of the folders behind the study."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["best"] = lambda cell: isinstance(cell, Best)
    environment.filters["plain"] = plain
    environment.filters["embedded"] = lambda chart: (
        "data:image/svg+xml;base64," + b64encode(svg(chart)).decode()
    )
    environment.filters["yaml"] = lambda config: yaml.safe_dump(
        config, sort_keys=False, allow_unicode=True, default_flow_style=None
    )
    final = study.manifest.final
    notes = [f"{dataset.title}: {note}" for dataset in study.manifest.datasets for note in dataset.notes]
    for run in study.runs:
        notes += [f"{run.title} on {run.dataset.title}: {n}" for record in run.records for n in record.notes]
    notes += final.notes if final else []
    return environment.get_template("page.html.jinja").render(
        manifest=study.manifest,
        conclusion=conclude(study),
        chosen=final.features if final else [],
        missing=missing(study.runs),
        failures=failures(study)[:_MAX_NOTES],
        sections=body,
        notes=list(dict.fromkeys(notes))[:_MAX_NOTES],
        parts=parts,
    )
