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

from fsopt.algorithms import driver
from fsopt.algorithms.final_model import final_model, is_calibrated, model_notes
from fsopt.config.layers import parse_keys
from fsopt.data.dataset import Dataset
from fsopt.data.source import Source
from fsopt.data.summary import describe
from fsopt.errors import InputError
from fsopt.experiment import runner, store
from fsopt.experiment.inspection.driver import inspect_final_search, inspect_model
from fsopt.experiment.inspection.guessing import best_guess
from fsopt.experiment.job import Assignment, to_jsonable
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
from fsopt.saved.record import FILE, ModelInfo, SelectionRecord, table_hash
from fsopt.saved.request import Request, model_settings
from fsopt.scoring.metrics import METRICS

_UNFINISHED = ".unfinished"  # the staging subfolder, from which an interrupted command resumes
_PENDING_RECORD = ".selection"  # the record's name while staged, since FILE would mark the folder finished
_FINAL_COST = 1.5  # relative to a fold, since the final search has more rows and also fits a model
_REFIT = "`fsopt apply --refit TABLE` fits it anew."


class _FinalFit(Record):
    """The record of the final search on all rows, with its fitted model."""

    model: Any = Field(exclude=True)
    model_info: ModelInfo = Field(exclude=True)
    model_files: dict[str, bytes] = Field(exclude=True)  # by name; none if it is not saved


@dataclass(frozen=True, eq=False)
class _FinalSearch(Assignment):
    """Searches all rows and fits the model. As an assignment it runs beside the folds and obeys Ctrl-C."""

    saving: bool = True

    def run(self, data: Dataset) -> list[Record]:
        setup = self.method.setup(data, self.seed)
        settings, recipe = setup.settings, setup.settings.recipe(data)
        outcome = driver.search(setup.algorithm, settings, data, setup.inner_splits(data), setup.search_rng())
        record, tuned = self.search_record(settings, data, outcome), to_jsonable(outcome.params)
        inspection = inspect_final_search(settings, data, outcome, seeded_rng(self.seed, "questions"))
        pipeline, rows = final_model(settings, data, outcome.mask, tuned, self.seed, named=True)
        learner, kept, files = settings.learner.to_config(), data.columns(outcome.mask), {}
        if self.saving:
            rng = seeded_rng(self.seed, "effects")
            inspection.partial_dependence = inspect_model(settings, kept, pipeline, inspection, rng)
            try:
                files = dict([model.dump(pipeline)])
            except model.ModelFileError as error:
                record.notes.append(f"The model is not saved: {error}. {_REFIT}")
            if learner is None:
                record.notes.append(
                    f"{FILE} cannot describe the learner, which holds more than plain values and importable "
                    "classes. To fit it again, pass it: `selection.refit(table, learner=...)`."
                )
        info = ModelInfo(
            settings=model_settings(settings, data) | ({"learner": learner} if learner else {}),
            tuned=tuned,
            rows=rows,
            table_hash=table_hash(kept),
            sha256=hashlib.sha256(*files.values()).hexdigest() if files else None,
            calibrated=is_calibrated(settings, data) and hasattr(pipeline, "predict_proba"),
            max_slope=getattr(pipeline, "max_slope_", None),
            refittable=learner is not None,
            columns=list(recipe.column_view.whole or ()) if recipe.column_view else [],
        )
        record.final_inspection = inspection
        return [_FinalFit(**dict(record), model=pipeline, model_info=info, model_files=files)]


def check_free(folder: Path) -> None:
    if not _is_free(folder):
        what = "holds a selection, which is never overwritten" if (folder / FILE).exists() else "is taken"
        raise InputError(f"{folder} {what}. Give --out a new or empty folder.")


def free_folder(table: str) -> Path:
    """The first of `selections/NAME`, `selections/NAME-2` and so on that is free."""
    stem = store.folder_name(parse_keys(Source, source_keys(table)).title)
    return next(filter(_is_free, (Path("selections", stem if n == 1 else f"{stem}-{n}") for n in count(1))))


def make_selection(
    request: Request, folder: Path | None, watcher: runner.Watcher, workers: int | None, scheduler: str | None
) -> SavedSelection:
    """Run the outer folds and the final search in one pool. Save the selection if there is a folder."""
    for line in (*describe(request.data), *request.setup.notes):
        watcher.notice(line)
    plan = make_plan(request.experiment, {request.data.name: request.data})
    first = plan.assignments[0]
    folds = [replace(fold, diagnose=False, pool=True) for fold in plan.assignments]
    plan = replace(plan, assignments=[replace(fold, inspect=fold.method is first.method) for fold in folds])
    final = _FinalSearch(first.method, first.seed, (), _FINAL_COST * first.cost, saving=bool(folder))
    with TemporaryDirectory(prefix="fsopt-") if folder is None else _staging_folder(folder) as place:
        stage, preload = Path(place), canvas.preload if folder else lambda: None
        results, (done,) = runner.execute(plan, stage, watcher, workers, scheduler, [final], preload)
        if done.failure is not None:
            raise InputError(f"The search failed: {done.failure}")
        (fitted,) = done.records
        assert isinstance(fitted, _FinalFit)
        results.manifest.final = fitted
        _add_guesses(request, plan, fitted)
        saved = SavedSelection(_record(request, results, fitted), folder, fitted.model)
        saved.profile(request.data.columns(np.isin(request.data.names, fitted.features)))
        if model.SKOPS_FILE in fitted.model_files:
            model.add_probe(fitted.model, saved.record)
        if folder is not None:
            store.save_manifest(stage, results.manifest)
            write_outputs(results, stage)
            for name, content in fitted.model_files.items():
                store.write(stage / name, content)
            store.write(stage / _PENDING_RECORD, saved.record.model_dump_json(indent=1, by_alias=True) + "\n")
    return saved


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
    data, keys, (outer,) = request.data, plan.manifest.entries[0].jobs, plan.folds.values()
    splits = [(outer.training_rows(test), test) for test in outer.tests.values()]
    assert final.final_inspection is not None
    for metric in (request.setup.settings.find_metric(data), *[METRICS["roc_auc"]] * (data.n_classes == 2)):
        if guesses := best_guess(metric, data, splits, pool=True):
            final.final_inspection.guessing_scores[metric.name] = dict(zip(keys, guesses, strict=True))


def _record(request: Request, results: Results, fitted: _FinalFit) -> SelectionRecord:
    data, manifest, study = request.data, results.manifest, Study(results)
    cause = next(iter(manifest.failures.values()), "")
    if (found := Findings.of(study)) is None:
        cause = cause or f"{manifest.entries[0].metric} needs more than one label among the test rows."
        raise InputError(f"No fold could be scored on unseen rows: {cause}")
    if n_lost := len(manifest.entries[0].jobs) - len(study.selection_cards()[0].records):
        found.notes.append(f"{n_lost} of the folds gave no score and are left out of the estimate: {cause}")
    if found.estimate.is_promising:  # how a useless model is made up is of no interest
        description = model_notes(request.setup.settings.recipe(data), fitted.model_info.tuned)
        found.notes += description
        fitted.notes += description  # for the page
    return SelectionRecord(
        **dict(found),
        params=fitted.params,
        task=data.task,
        target_notation=data.target_notation,
        classes=None if data.classes is None else data.classes.tolist(),
        positive=data.positive,
        threshold=threshold_of(fitted.model, data.positive) if fitted.model_info.calibrated else None,
        class_rows=list(manifest.datasets[0].classes.values()),
        columns=tuple(feature for feature in data.features if feature.name in fitted.features),
        split_by=list(data.split_by),
        n_rows=data.n_rows,
        n_columns=data.n_features + len(data.ignored) + 1,
        source=request.source,
        data_hash=manifest.datasets[0].data_hash,
        algorithm=manifest.entries[0].name,
        settings=request.changed,
        seed=manifest.seed,
        model=fitted.model_info,
        versions=manifest.versions,
    )
