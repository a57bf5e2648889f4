"""Carries out a request, and saves what comes of it in a folder that is never overwritten."""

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

from fsopt.algorithms.final import final_model, is_calibrated, model_notes
from fsopt.config.layers import checked
from fsopt.data.dataset import Dataset
from fsopt.data.source import Source
from fsopt.data.summary import describe
from fsopt.errors import InputError
from fsopt.experiment import runner, store
from fsopt.experiment.job import Assignment
from fsopt.experiment.plan import make_plan
from fsopt.experiment.questions import ask
from fsopt.experiment.record import Record, Results
from fsopt.hashing import seeded
from fsopt.learners.calibration import threshold_of
from fsopt.report.answers.selection import Answers
from fsopt.report.outputs import write_outputs
from fsopt.report.study import Study
from fsopt.saved import model
from fsopt.saved.folder import SavedSelection, origin
from fsopt.saved.record import FILE, Estimate, Model, SelectionRecord, table_hash
from fsopt.saved.request import Request, model_settings
from fsopt.saved.usual import usual_values

_UNFINISHED = ".unfinished"  # the work goes on in this subfolder, where the same command finds it again
_RECORD_TO_BE = ".selection"  # FILE would mark the subfolder as finished
_FINAL_COST = 1.5  # times that of a fold, as it has more rows and fits a model too


class _Fitted(Record):
    """The search of all rows, with its model."""

    tuned: dict[str, Any] = Field(exclude=True)
    model: Any = Field(exclude=True)
    model_rows: int = Field(exclude=True)
    model_file: bytes | None = Field(exclude=True)


@dataclass(frozen=True, eq=False)
class _FinalSearch(Assignment):
    """Searches all rows and fits the model in a worker, beside the folds and within reach of Ctrl-C."""

    saving: bool = True

    def run(self, data: Dataset) -> list[Record]:
        (found,) = super().run(data)
        settings = self.method.setup(data, self.seed).settings
        recipe = settings.recipe(data)
        ranges = settings.ranges(data, recipe)
        tuned = {name: value for name, value in found.params.items() if name in ranges or recipe.kind.blends}
        found.notes += model_notes(recipe, tuned)
        mask = np.isin(data.names, found.features)
        pipeline, rows = final_model(settings, data, mask, tuned, self.seed, named=True)
        if self.saving and (answers := found.final_answers):
            rng = seeded(self.seed, "effects")
            answers.effects = ask.of_model(settings, data, pipeline, list(answers.stand_ins), rng)
        try:
            content = model.dump(pipeline) if self.saving else None
        except model.Unusable as error:
            content = None
            found.notes.append(f"The model is not saved: {error}. `fsopt apply --refit TABLE` fits it anew.")
        if self.saving and settings.learner.recorded() is None:
            found.notes.append(
                f"{FILE} cannot describe the learner, which holds more than plain values and importable "
                "classes. To fit it again, pass it: `selection.refit(table, learner=...)`."
            )
        return [_Fitted(**dict(found), tuned=tuned, model=pipeline, model_rows=rows, model_file=content)]


def check_free(folder: Path) -> None:
    if not _is_free(folder):
        what = "holds a selection, which is never overwritten" if (folder / FILE).exists() else "is taken"
        raise InputError(f"{folder} {what}. Give --out a new or empty folder.")


def free_folder(table: str) -> Path:
    """The first of `selections/NAME`, `selections/NAME-2` and so on that is free."""
    stem = store.folder_name(checked(Source, origin(table)).title)
    return next(filter(_is_free, (Path("selections", stem if n == 1 else f"{stem}-{n}") for n in count(1))))


def make_selection(
    request: Request,
    folder: Path | None,
    watcher: runner.Watcher | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> SavedSelection:
    """Run the folds and the search of all rows in one pool and, if there is a folder, save the selection."""
    watcher = watcher or runner.Watcher()
    for line in (*describe(request.data), *request.setup.notes):
        watcher.notice(line)
    plan = make_plan(request.experiment, {request.data.name: request.data})
    first = plan.assignments[0]
    folds = [replace(fold, diagnose=False, asks=fold.method is first.method) for fold in plan.assignments]
    plan, cost = replace(plan, assignments=folds), _FINAL_COST * first.cost
    final = _FinalSearch(first.method, first.seed, (), cost, asks=True, saving=bool(folder))
    with TemporaryDirectory(prefix="fsopt-") if folder is None else _staged(folder) as place:
        stage = Path(place)
        results, (done,) = runner.execute(plan, stage, watcher, workers, scheduler, extra=[final])
        if done.failure is not None:
            raise InputError(f"The search failed: {done.failure}")
        (fitted,) = done.records
        assert isinstance(fitted, _Fitted)
        results.manifest.final = fitted
        record = _record(request, results, fitted)
        if folder is not None:
            store.save_manifest(stage, results.manifest)
            write_outputs(results, stage)
            if fitted.model_file is not None:
                store.write(stage / model.FILE, fitted.model_file)
            store.write(stage / _RECORD_TO_BE, record.model_dump_json(indent=1) + "\n")
    return SavedSelection(record, folder, fitted.model)


def _is_free(folder: Path) -> bool:
    return not folder.exists() or (folder.is_dir() and all(p.name == _UNFINISHED for p in folder.iterdir()))


@contextmanager
def _staged(folder: Path) -> Iterator[Path]:
    """A place to work in. Its files then move into `folder`."""
    stage, existed = folder / _UNFINISHED, folder.exists()
    check_free(folder)
    with store.claim(stage):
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
    """Move the stage's files to the folder above, all or none. The record is last: it marks the end."""
    names = [path.name for path in stage.iterdir() if path.name not in (".lock", _RECORD_TO_BE)]
    with ExitStack() as undo:
        for name in names:
            undo.callback((stage / name).rename(stage.parent / name).rename, stage / name)
        (stage / _RECORD_TO_BE).rename(stage.parent / FILE)
        undo.pop_all()


def _record(request: Request, results: Results, fitted: _Fitted) -> SelectionRecord:
    data, settings, manifest = request.data, request.setup.settings, results.manifest
    kept = data.columns(np.isin(data.names, fitted.features))
    folds = [record for record in results.records if record.algorithm == fitted.algorithm]
    estimate, answers = _estimate(results, fitted), Answers.of(Study(results))
    chosen = Counter(name for record in folds for name in record.features)
    notes = [*fitted.notes, *(note for record in folds for note in record.notes)]
    if (lost := len(manifest.entries[0].jobs) - len(estimate.folds)) > 0:
        notes.append(
            f"{lost} of the folds gave no score and are left out of the estimate: {_why_lost(results)}"
        )
    learner, counted = settings.learner.recorded(), settings.recipe(data).whole
    calibrated = is_calibrated(settings, data) and hasattr(fitted.model, "predict_proba")
    return SelectionRecord(
        name=data.name,
        features=fitted.features,
        params=fitted.params,
        estimate=estimate,
        frequency={name: round(times / len(folds), 4) for name, times in chosen.most_common()},
        sizes=list(answers.curve.sizes) if answers else [],
        stand_ins=answers.stand_ins if answers else {},
        importance=answers.importance if answers else {},
        target=data.target,
        task=data.task,
        target_notation=data.target_notation,
        classes=None if data.classes is None else data.classes.tolist(),
        positive=data.positive,
        threshold=threshold_of(fitted.model, data.positive) if calibrated else None,
        class_rows=list(manifest.datasets[0].classes.values()),
        leaks=list(data.leaks),
        columns=kept.features,
        usual=usual_values(kept),
        n_rows=data.n_rows,
        n_features=data.n_features,
        n_columns=data.n_features + len(data.ignored) + 1,
        source=request.source,
        data_hash=manifest.datasets[0].data_hash,
        algorithm=manifest.entries[0].name,
        settings=request.changed,
        seed=manifest.seed,
        model=Model(
            settings=model_settings(settings, data) | ({"learner": learner} if learner else {}),
            tuned=fitted.tuned,
            rows=fitted.model_rows,
            table_hash=table_hash(kept.X),
            sha256=None if fitted.model_file is None else hashlib.sha256(fitted.model_file).hexdigest(),
            calibrated=calibrated,
            refittable=learner is not None,
            columns=list(counted.whole or ()) if counted else [],
        ),
        notes=list(dict.fromkeys(notes)),
        versions=manifest.versions,
    )


def _estimate(results: Results, final: Record) -> Estimate:
    """The scores over the folds in which both the method and all features have one."""
    entries, by_key = results.manifest.entries, {record.key: record for record in results.records}
    metric, (learner,) = entries[0].metric, entries[0].learners
    keys = zip(entries[0].jobs, entries[-1].jobs, strict=True)
    pairs = [(by_key[own], by_key[full]) for own, full in keys if own in by_key and full in by_key]

    def scores(name: str) -> np.ndarray:
        """(folds, 2), without the folds that do not define this metric."""
        found = np.array([[record.scores[learner][name] for record in pair] for pair in pairs], dtype=float)
        return found.reshape(-1, 2)[~np.isnan(found.reshape(-1, 2)).any(axis=1)]

    if not len(paired := scores(metric)):
        raise InputError(f"No fold could be scored on unseen rows: {_why_lost(results)}")
    others = {name: scores(name) for name in pairs[0][0].scores[learner] if name != metric}
    return Estimate(
        metric=metric,
        score=paired[:, 0].mean(),
        all_features=paired[:, 1].mean(),
        guessing=results.manifest.datasets[0].guessing.get(metric),
        search_score=final.search_score,
        folds=paired[:, 0].tolist(),
        all_features_folds=paired[:, 1].tolist(),
        fold_rows=float(np.mean([own.n_test for own, _ in pairs])),
        others={name: found.mean(axis=0).tolist() for name, found in others.items() if len(found)},
    )


def _why_lost(results: Results) -> str:
    metric = results.manifest.entries[0].metric
    undefined = (
        f"{metric} needs more than one label among a fold's test rows. Lower `folds`, or set `metric`."
    )
    return next(iter(results.manifest.failures.values()), undefined)
