"""Runs `select`, and saves the result in a folder that is never overwritten."""

import hashlib
import shutil
from collections import Counter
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
from fsopt.experiment.job import Assignment
from fsopt.experiment.plan import make_plan
from fsopt.experiment.record import Record, Results
from fsopt.hashing import seeded_rng
from fsopt.learners.calibration import threshold_of
from fsopt.report.inspection.selection import Inspection
from fsopt.report.outputs import write_outputs
from fsopt.report.study import Study
from fsopt.saved import model
from fsopt.saved.data_drift import reference_profiles
from fsopt.saved.folder import SavedSelection, source_keys
from fsopt.saved.record import FILE, Estimate, ModelInfo, SelectionRecord, table_hash
from fsopt.saved.request import Request, model_settings

_UNFINISHED = ".unfinished"  # the staging subfolder, from which an interrupted command resumes
_PENDING_RECORD = ".selection"  # the record's name while staged, since FILE would mark the folder finished
_FINAL_COST = 1.5  # relative to a fold, since the final search has more rows and also fits a model


class _FinalFit(Record):
    """The record of the final search on all rows, with its fitted model."""

    tuned: dict[str, Any] = Field(exclude=True)
    model: Any = Field(exclude=True)
    model_rows: int = Field(exclude=True)
    model_file: bytes | None = Field(exclude=True)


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
            names = list(inspection.substitutes)
            inspection.partial_dependence = inspect_model(settings, data, pipeline, names, rng)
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
    folds = [replace(fold, diagnose=False, inspect=fold.method is first.method) for fold in plan.assignments]
    plan, cost = replace(plan, assignments=folds), _FINAL_COST * first.cost
    final = _FinalSearch(first.method, first.seed, (), cost, inspect=True, saving=bool(folder))
    with TemporaryDirectory(prefix="fsopt-") if folder is None else _staging_folder(folder) as place:
        stage = Path(place)
        results, (done,) = runner.execute(plan, stage, watcher, workers, scheduler, extra=[final])
        if done.failure is not None:
            raise InputError(f"The search failed: {done.failure}")
        (fitted,) = done.records
        assert isinstance(fitted, _FinalFit)
        results.manifest.final = fitted
        record = _record(request, results, fitted)
        if folder is not None:
            store.save_manifest(stage, results.manifest)
            write_outputs(results, stage)
            if fitted.model_file is not None:
                store.write(stage / model.FILE, fitted.model_file)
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


def _record(request: Request, results: Results, fitted: _FinalFit) -> SelectionRecord:
    data, settings, manifest = request.data, request.setup.settings, results.manifest
    kept = data.columns(np.isin(data.names, fitted.features))
    folds = [record for record in results.records if record.algorithm == fitted.algorithm]
    estimate, inspection = _estimate(results, fitted), Inspection.of(Study(results))
    chosen = Counter(name for record in folds for name in record.features)
    notes = [*fitted.notes, *(note for record in folds for note in record.notes)]
    if (n_lost := len(manifest.entries[0].jobs) - len(estimate.folds)) > 0:
        notes.append(
            f"{n_lost} of the folds gave no score and are left out of the estimate: {_why_no_score(results)}"
        )
    learner, remapping = settings.learner.to_config(), settings.recipe(data).column_view
    calibrated = is_calibrated(settings, data) and hasattr(fitted.model, "predict_proba")
    return SelectionRecord(
        name=data.name,
        features=fitted.features,
        params=fitted.params,
        estimate=estimate,
        frequency={name: round(times / len(folds), 4) for name, times in chosen.most_common()},
        sizes=list(inspection.curve.sizes) if inspection else [],
        stand_ins=inspection.substitutes if inspection else {},
        importance=inspection.importance if inspection else {},
        target=data.target,
        task=data.task,
        target_notation=data.target_notation,
        classes=None if data.classes is None else data.classes.tolist(),
        positive=data.positive,
        threshold=threshold_of(fitted.model, data.positive) if calibrated else None,
        class_rows=list(manifest.datasets[0].classes.values()),
        leaks=list(data.leaks),
        columns=kept.features,
        usual=reference_profiles(kept),
        n_rows=data.n_rows,
        n_features=data.n_features,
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
            table_hash=table_hash(kept.X),
            sha256=None if fitted.model_file is None else hashlib.sha256(fitted.model_file).hexdigest(),
            calibrated=calibrated,
            refittable=learner is not None,
            columns=list(remapping.whole or ()) if remapping else [],
        ),
        notes=list(dict.fromkeys(notes)),
        versions=manifest.versions,
    )


def _estimate(results: Results, final: Record) -> Estimate:
    """The scores over the folds in which both the method and all features have one."""
    entries, by_key = results.manifest.entries, {record.key: record for record in results.records}
    metric, (learner,) = entries[0].metric, entries[0].learners
    keys = zip(entries[0].jobs, entries[-1].jobs, strict=True)
    pairs = [(by_key[ours], by_key[full]) for ours, full in keys if ours in by_key and full in by_key]

    def scores(name: str) -> np.ndarray:
        """The scores with shape (folds, 2), leaving out the folds in which this metric is undefined."""
        values = np.array([[record.scores[learner][name] for record in pair] for pair in pairs], dtype=float)
        return values.reshape(-1, 2)[~np.isnan(values.reshape(-1, 2)).any(axis=1)]

    if not len(paired := scores(metric)):
        raise InputError(f"No fold could be scored on unseen rows: {_why_no_score(results)}")
    others = {name: scores(name) for name in pairs[0][0].scores[learner] if name != metric}
    return Estimate(
        metric=metric,
        score=paired[:, 0].mean(),
        all_features=paired[:, 1].mean(),
        guessing=results.manifest.datasets[0].guessing.get(metric),
        search_score=final.search_score,
        folds=paired[:, 0].tolist(),
        all_features_folds=paired[:, 1].tolist(),
        fold_rows=float(np.mean([ours.n_test for ours, _ in pairs])),
        others={name: values.mean(axis=0).tolist() for name, values in others.items() if len(values)},
    )


def _why_no_score(results: Results) -> str:
    metric = results.manifest.entries[0].metric
    undefined = (
        f"{metric} needs more than one label among a fold's test rows. Lower `folds`, or set `metric`."
    )
    return next(iter(results.manifest.failures.values()), undefined)
