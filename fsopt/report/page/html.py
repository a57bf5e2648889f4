"""report.html: one file that needs no network and runs no script."""

from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from fsopt.experiment.record import Manifest
from fsopt.experiment.rerun import config_text
from fsopt.report.formatting import slug
from fsopt.report.inspection.findings import Findings
from fsopt.report.inspection.summary import leading_columns
from fsopt.report.notices import failures, job_notes
from fsopt.report.page import details, selection
from fsopt.report.page.conclusion import conclude, conclude_selection
from fsopt.report.page.details import Focus
from fsopt.report.study import Study, by_dataset, partial_results_note
from fsopt.report.table import Best, Chart, Section, Table
from fsopt.report.tables.formats import plain

_MAX_NOTES = 20
_MAX_DATASETS = 12  # only this many get a section each


def html(
    study: Study, laid_out: Sequence[Table | Chart], svg: Callable[[Chart], bytes], parts: Sequence[Manifest]
) -> str:
    """The page of a study, which starts with the `laid_out` items, or that of a selection.

    `parts` are the manifests of the folders that the study was read from.
    """
    notes = [f"{dataset.title}: {note}" for dataset in study.manifest.datasets for note in dataset.notes]
    if found := Findings.of(study):
        body = selection.sections(study, found)
    else:
        body = [Section("results", "Results", "", laid_out), *_datasets(study)]
    notes += found.notes if found else job_notes(study)
    loader = FileSystemLoader(Path(__file__).parent)
    jinja = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    jinja.tests["best"] = lambda cell: isinstance(cell, Best)
    jinja.filters |= {"plain": plain, "yaml": config_text}
    jinja.filters["embedded"] = lambda chart: f"data:image/svg+xml;base64,{b64encode(svg(chart)).decode()}"
    return jinja.get_template("page.html.jinja").render(
        manifest=study.manifest,
        conclusion=conclude_selection(found) if found else conclude(study),
        chosen=leading_columns(found) if found else [],
        missing=partial_results_note(study.cards),
        failures=failures(study)[:_MAX_NOTES],
        sections=[section for section in body if section.items],
        notes=list(dict.fromkeys(notes))[:_MAX_NOTES],
        parts=parts,
    )


def _datasets(study: Study) -> Iterator[Section]:
    datasets = by_dataset(study.headline_cards())
    for i, group in enumerate(datasets[:_MAX_DATASETS], 1):
        if (focus := Focus.of(study, group)) is None:
            continue
        dataset, stem = group[0].dataset, slug(i, group[0].dataset.label)
        items = list(details.closer_look(study, group, focus, stem))
        protocol = group[0].entry.protocol
        intro = f"{dataset.rows:,} rows, {len(dataset.features):,} features; protocol: {protocol}."
        if len({card.title for card in group if card.selects}) > 1:
            intro += f" Of the selection methods, {focus.card.title} scores best here."
        if i == _MAX_DATASETS < len(datasets):
            intro += f" The other {len(datasets) - i} data sets appear in the tables only."
        yield Section(f"set_{stem}", dataset.title, intro, items, folded=i > 1)
