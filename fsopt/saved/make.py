"""Runs `select`, and saves the result in a folder that is never overwritten."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from pydantic import Field

from fsopt.algorithms.final_model import final_model, is_calibrated, model_notes
from fsopt.algorithms.resolve import Setup
from fsopt.config.layers import parse_keys
from fsopt.data.dataset import Dataset
from fsopt.data.source import Source
from fsopt.data.summary import describe
from fsopt.errors import InputError
from fsopt.experiment import runner, store
from fsopt.experiment.inspection.driver import inspect_model
from fsopt.experiment.inspection.guessing import best_guess
from fsopt.experiment.job import Assignment
from fsopt.experiment.plan import Plan, make_plan
from fsopt.experiment.record import Record, Results
from fsopt.hashing import seeded_rng
from fsopt.learners.calibration import threshold_of
from fsopt.report.figures import canvas
from fsopt.report.inspection.findings import Findings
from fsopt.report.outputs import write_outputs
from fsopt.report.study import Study
from fsopt.saved import model
from fsopt.saved.folder import SavedSelection, source_keys
from fsopt.saved.record import FILE, ModelInfo, SelectionRecord
from fsopt.saved.request import Request, model_settings
from fsopt.scoring.metrics import METRICS

_UNFINISHED = ".unfinished"  # the staging subfolder, from which an interrupted command resumes
_PENDING_RECORD = ".selection"  # the record's name while staged, since FILE would mark the folder finished
_FINAL_COST = 1.5  # relative to a fold, since the final search has more rows and also fits a model


class _FinalFit(Record):
    """The record of the final search on all rows, with its fitted model."""

    tuned: dict[str, Any] = Field(exclude=True)
    model: Any = Field(exclude=True)
    model_rows: int = Field(exclude=True)
    model_file: tuple[str, bytes] | None = Field(exclude=True)


@dataclass(frozen=True, eq=False)
class _FinalSearch(Assignment):
    """Searches all rows and fits the model. As an assignment it runs beside the folds and obeys Ctrl-C."""

    saving: bool = True

    def _run(self, setup: Setup, data: Dataset) -> list[Record]:
        (record,) = super()._run(setup, data)
        settings = setup.settings
        recipe = settings.recipe(data)
        ranges = settings.ranges(data, recipe)
        given = settings.learner.params.keys() - ranges.keys()
        tuned = {name: value for name, value in record.params.items() if name not in given}
        record.notes += model_notes(recipe, tuned)
        mask = np.isin(data.names, record.features)
        pipeline, rows = final_model(settings, data, mask, tuned, self.seed, named=True)
        if self.saving and (inspection := record.final_inspection):
            rng = seeded_rng(self.seed, "effects")
            names = sorted(inspection.importances, key=lambda name: -inspection.importances[name].value)
            inspection.partial_dependence = inspect_model(settings, data.columns(mask), pipeline, names, rng)
        try:
            content = model.dump(pipeline) if self.saving else None
        except model.ModelFileError as error:
            content = None
            record.notes.append(f"The model is not saved: {error}. `fsopt apply --refit TABLE` fits it anew.")
        if self.saving and settings.learner.to_config() is None:
            record.notes.append(
                f"{FILE} cannot describe the learner, which holds more than plain values and importable "
                "classes. To fit it again, pass it: `selection.refit(table, learner=...)`."
            )
        return [_FinalFit(**dict(record), tuned=tuned, model=pipeline, model_rows=rows, model_file=content)]


def check_free(folder: Path) -> None:
    if not _is_free(folder):
        what = "holds a selection, which is never overwritten" if (folder / FILE).exists() else "is taken"
        raise InputError(f"{folder} {what}. Give --out a new or empty folder.")


def free_folder(table: str) -> Path:
    """The first of `selections/NAME`, `selections/NAME-2` and so on that is free."""
    stem = store.folder_name(parse_keys(Source, source_keys(table)).title)
    return next(filter(_is_free, (Path("selections", stem if n == 1 else f"{stem}-{n}") for n in count(1))))


def make_selection(
    request: Request,
    folder: Path | None,
    watcher: runner.Watcher | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> SavedSelection:
    """Run the outer folds and the final search in one pool. Save the selection if there is a folder."""
    watcher = watcher or runner.Watcher()
    for line in (*describe(request.data), *request.setup.notes):
        watcher.notice(line)
    plan = make_plan(request.experiment, {request.data.name: request.data})
    first = plan.assignments[0]
    folds = [
        replace(a, diagnose=False, inspect=a.method is first.method, pool=True) for a in plan.assignments
    ]
    plan, cost = replace(plan, assignments=folds), _FINAL_COST * first.cost
    final = _FinalSearch(first.method, first.seed, (), cost, inspect=True, saving=bool(folder))
    with TemporaryDirectory(prefix="fsopt-") if folder is None else _staging_folder(folder) as place:
        stage = Path(place)
        results, (done,) = runner.execute(
            plan, stage, watcher, workers, scheduler, [final], meanwhile=canvas.preload if folder else None
        )
        if done.failure is not None:
            raise InputError(f"The search failed: {done.failure}")
        (fitted,) = done.records
        assert isinstance(fitted, _FinalFit)
        results.manifest.final = fitted
        _add_guesses(request, plan, fitted)
        record = _record(request, results, fitted)
        if folder is not None:
            store.save_manifest(stage, results.manifest)
            write_outputs(results, stage)
            if fitted.model_file is not None:
                store.write(stage / fitted.model_file[0], fitted.model_file[1])
            store.write(stage / _PENDING_RECORD, record.model_dump_json(indent=1, by_alias=True) + "\n")
    return SavedSelection(record, folder, fitted.model)


def _is_free(folder: Path) -> bool:
    return not folder.exists() or (folder.is_dir() and all(p.name == _UNFINISHED for p in folder.iterdir()))


@contextmanager
def _staging_folder(folder: Path) -> Iterator[Path]:
    """Yield a locked subfolder to work in. On success, its files move up into `folder`."""
    stage, existed = folder / _UNFINISHED, folder.exists()
    check_free(folder)
    with store.lock_folder(stage):
        try:
            check_free(folder)  # another run may have finished while this one waited for the lock
            yield stage
        except InputError:
            shutil.rmtree(stage, ignore_errors=True)
            if not existed:
                with suppress(OSError):
                    folder.rmdir()
            raise
        _move_up(stage)
    shutil.rmtree(stage, ignore_errors=True)


def _move_up(stage: Path) -> None:
    """Move the staged files up, all or none. The record goes last, since it marks the folder finished."""
    names = [path.name for path in stage.iterdir() if path.name not in (".lock", _PENDING_RECORD)]
    with ExitStack() as undo:
        for name in names:
            undo.callback((stage / name).rename(stage.parent / name).rename, stage / name)
        (stage / _PENDING_RECORD).rename(stage.parent / FILE)
        undo.pop_all()


def _add_guesses(request: Request, plan: Plan, final: Record) -> None:
    """Record how guessing scores in each outer fold, by the search's metric and by AUC."""
    data, (outer,) = request.data, plan.folds.values()
    splits = [(outer.training_rows(test), test) for test in outer.tests.values()]
    assert final.final_inspection is not None
    for metric in (request.setup.settings.find_metric(data), *[METRICS["roc_auc"]] * (data.n_classes == 2)):
        if guesses := best_guess(metric, data, splits, pool=True):
            final.final_inspection.guesses[metric.name] = dict(
                zip(plan.manifest.entries[0].jobs, guesses, strict=True)
            )


def _record(request: Request, results: Results, fitted: _FinalFit) -> SelectionRecord:
    data, settings, manifest, study = request.data, request.setup.settings, results.manifest, Study(results)
    kept, cause = (
        data.columns(np.isin(data.names, fitted.features)),
        next(iter(manifest.failures.values()), ""),
    )
    if (found := Findings.of(study)) is None:
        cause = cause or f"{manifest.entries[0].metric} needs more than one label among the test rows."
        raise InputError(f"No fold could be scored on unseen rows: {cause}")
    if n_lost := len(manifest.entries[0].jobs) - len(study.selection_cards()[0].records):
        found.notes.append(f"{n_lost} of the folds gave no score and are left out of the estimate: {cause}")
    learner, remapping = settings.learner.to_config(), settings.recipe(data).column_view
    calibrated = is_calibrated(settings, data) and hasattr(fitted.model, "predict_proba")
    record = SelectionRecord(
        **dict(found),
        params=fitted.params,
        task=data.task,
        target_notation=data.target_notation,
        classes=None if data.classes is None else data.classes.tolist(),
        positive=data.positive,
        threshold=threshold_of(fitted.model, data.positive) if calibrated else None,
        class_rows=list(manifest.datasets[0].classes.values()),
        columns=kept.features,
        split=data.split,
        split_by=list(data.split_by),
        n_rows=data.n_rows,
        n_columns=data.n_features + len(data.ignored) + 1,
        source=request.source,
        data_hash=manifest.datasets[0].data_hash,
        algorithm=manifest.entries[0].name,
        settings=request.changed,
        seed=manifest.seed,
        model=ModelInfo(
            settings=model_settings(settings, data) | ({"learner": learner} if learner else {}),
            tuned=fitted.tuned,
            rows=fitted.model_rows,
            table_hash="",
            sha256=None if fitted.model_file is None else hashlib.sha256(fitted.model_file[1]).hexdigest(),
            calibrated=calibrated,
            refittable=learner is not None,
            columns=list(remapping.whole or ()) if remapping else [],
        ),
        versions=manifest.versions,
    )
    record = record.model_copy(update=SavedSelection(record, None, fitted.model).describe_fit(kept))
    if fitted.model_file and fitted.model_file[0] == model.SKOPS_FILE:
        rows = model.probe_rows(record.columns, record.usual)
        with suppress(ValueError, IndexError):  # a model that refuses them needs the same scikit-learn
            record.model.probe_outputs = model.probe_outputs(fitted.model, record.columns, rows).tolist()
            record.model.probe_rows = rows.tolist()
    return record
