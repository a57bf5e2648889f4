"""Using a saved selection on new rows."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from fsopt.config.layers import only, parse_keys
from fsopt.data.arrays import as_table
from fsopt.data.dataset import Dataset, Feature
from fsopt.data.match import check_has_columns, encode, to_target, without_new_categories
from fsopt.data.read_options import ReadOptions
from fsopt.data.source import Source, name_or_path, read_table
from fsopt.data.table import RawTable, format_list
from fsopt.errors import InputError
from fsopt.learners.global_config import default_sklearn_config
from fsopt.report.inspection.summary import verdict
from fsopt.report.tables.formats import as_notebook_html
from fsopt.saved import model, text
from fsopt.saved.data_drift import Drift, detect_drift, reference_profiles, without_rare_categories
from fsopt.saved.record import FORMAT, SelectionRecord, read_record, table_hash

# The reading keys that say what cells mean, and so also apply to new files with the same columns.
_REUSED_READING_KEYS = ("missing", "not_missing", "case", "dates")
_PROFILED_ROWS = 10_000  # the most training rows whose predictions are profiled
_ROWS_AT_ONCE = 10_000  # a model may expand each row into thousands of features


class ModelUnavailableError(InputError):
    """The saved model cannot be used; the message says how to fit it again."""


class SavedSelection:
    """The result of `select`, and its model. A `table` argument is a DataFrame or a file's path."""

    def __init__(self, record: SelectionRecord, folder: Path | None, fitted: Pipeline | None = None) -> None:
        self.record, self.folder = record, folder
        self.features, self.params, self.estimate = record.features, record.params, record.estimate
        self.sizes = [size.model_dump(exclude={"folds"}) for size in record.sizes]
        self.stand_ins = record.stand_ins
        self.importance = {name: item.model_dump() for name, item in record.importance.items()}
        self.discoveries, self.threshold = record.discoveries, record.threshold
        self._fit = record  # what describes the model in use, which `refit` replaces
        if fitted is not None:
            self.model = fitted

    def __repr__(self) -> str:
        return text.summary(self.record)

    def _repr_html_(self) -> str:
        return as_notebook_html(text.tables(self.record), verdict(self.record))

    @cached_property
    def model(self) -> Pipeline:
        """The fitted scikit-learn pipeline. It takes the kept columns, with dates as days since 1970."""
        assert self.folder is not None
        try:
            return model.load(self.folder, self.record)
        except model.ModelFileError as error:
            raise ModelUnavailableError(
                f"The model in {self.folder} cannot be used: {error}. To fit it again with the saved "
                "columns and parameters, give the training table to `fsopt apply --refit TABLE`, or to "
                "`refit` in Python."
            ) from error

    def transform(self, table: Any) -> Any:
        """The kept columns, found by name, with their cells unchanged. A polars frame stays one."""
        cells = self.read(table)
        positions = [cells.position(name) for name in self.features]
        if isinstance(table, pd.DataFrame):
            return table.iloc[:, positions]
        if type(table).__module__.startswith("polars."):
            return table[:, positions]
        return cells.raw_frame(self.features)

    def predict(self, table: Any, *, threshold: float | None = None) -> np.ndarray:
        """A prediction for each row. Warns if a column looks broken. `threshold` replaces the saved one."""
        return self.predictions(self._checked_rows(table), threshold)

    def predict_proba(self, table: Any) -> np.ndarray:
        """Each row's probability of each class, in the order of `record.classes`. Warns as `predict` does."""
        return self.outputs(self._checked_rows(table), "predict_proba")

    def predictions(self, rows: Dataset, threshold: float | None) -> np.ndarray:
        if threshold is None:
            return self.outputs(rows, "predict").ravel()
        if rows.classes is None or rows.n_classes != 2:
            raise InputError("threshold needs two classes, which this selection does not have. Remove it.")
        if not (isinstance(threshold, Real) and 0 < float(threshold) < 1):
            raise InputError(f"threshold: give a probability between 0 and 1; got {threshold!r}.")
        is_positive = self.outputs(rows, "predict_proba")[:, rows.positive] > threshold
        return rows.classes[np.where(is_positive, rows.positive, 1 - rows.positive)]

    @default_sklearn_config()
    def outputs(self, rows: Dataset, method: str) -> np.ndarray:
        """Call one of the model's methods, such as "predict", on the rows in batches."""
        if not hasattr(self.model, method):
            cause = "its learner has none; select with a named one"
            cause = cause if rows.n_classes else "it is a regression"
            raise InputError(f"This selection's model gives no probabilities: {cause}.")
        batches = np.array_split(np.arange(rows.n_rows), rows.n_rows // _ROWS_AT_ONCE + 1)
        return np.concatenate([getattr(self.model, method)(self.inputs(rows.rows(part))) for part in batches])

    def inputs(self, rows: Dataset) -> pd.DataFrame:
        """The rows as the model takes them. One of format 1 takes a new category as a missing value."""
        X = without_new_categories(rows.X, self._fit.columns) if self._fit.format == 1 else rows.X
        return replace(rows, X=X).frame()

    def drift(self, rows: Dataset, *, of_predictions: bool = False) -> list[Drift]:
        """The columns, and if asked the model's outputs, whose distribution differs from that in training."""
        drifts = detect_drift(self._fit.usual, self._fit.columns, rows.X)
        explained = any(drift.broken for drift in drifts)  # a broken column shifts the predictions too
        if of_predictions and not explained and (profile := self._fit.usual_predictions):
            outputs = self.outputs_as_column(rows)
            found = detect_drift({outputs.names[0]: profile}, outputs.features, outputs.X)
            # Some models are much surer of their training rows, so only frozen outputs count as a fault.
            drifts += [Drift(f"The model's {drift.message}", drift.frozen, drift.frozen) for drift in found]
        return drifts

    def outputs_as_column(self, rows: Dataset) -> Dataset:
        """The rows with one column: the probability of one of two classes, or else the prediction."""
        if rows.n_classes == 2 and hasattr(self.model, "predict_proba"):
            feature, values = Feature("probability"), self.outputs(rows, "predict_proba")[:, rows.positive]
        elif rows.classes is None:
            feature, values = Feature("prediction"), self.predictions(rows, None)
        else:
            feature = Feature("prediction", "categorical", tuple(map(str, rows.classes)))
            values = np.searchsorted(rows.classes, self.predictions(rows, None))
        return replace(rows, X=values[:, None].astype(float), features=(feature,))

    def profile(self, kept: Dataset) -> None:
        """Take the categories and the reference profiles from `kept`, the rows that `model` was fitted to."""
        step = kept.n_rows // _PROFILED_ROWS + 1
        outputs = self.outputs_as_column(kept.rows(np.arange(0, kept.n_rows, step)))
        self._fit.columns, self._fit.usual = without_rare_categories(kept), reference_profiles(kept)
        (self._fit.usual_predictions,) = reference_profiles(outputs).values()

    def was_fitted_on(self, rows: Dataset) -> bool:
        return self._fit.model.table_hash == table_hash(rows, by_code=self._fit.format == 1)

    def _checked_rows(self, table: Any) -> Dataset:
        rows, _ = self.rows(self.read(table))
        for drift in self.drift(rows):
            if drift.broken:
                warnings.warn(drift.message, stacklevel=3)
        return rows

    @default_sklearn_config()
    def refit(self, table: Any, *, trust: bool = False, learner: Any = None) -> Self:
        """Refit `model` on a table with the same columns. The saved folder is not changed.

        A learner that the record names by its import path is imported only if you `trust` the folder. One
        that the record could not describe must be passed as `learner`.
        """
        from fsopt.saved import training  # slow to import, and not needed to predict

        record, settings = self.record, training.saved_settings(self.record, trust, learner)
        reading = only(record.source, ReadOptions.model_fields)
        cells = self.read(table, reading, columns=training.needed_columns(record))
        data = training.training_rows(record, cells, source_keys(table))
        self.model, self.threshold, kept = training.fit_again(record, settings, data)
        self._fit = record.model_copy(update={"format": FORMAT}, deep=True)
        self._fit.model.table_hash = table_hash(kept)
        self.profile(kept)
        return self

    def read(
        self, table: Any, reading: dict[str, Any] | None = None, columns: Sequence[str] = ()
    ) -> RawTable:
        """Read a table, and check that it has the kept columns. `reading` has keys such as `sheet`.

        If `columns` are named, the others may be left empty.
        """
        known = only(self.record.source, _REUSED_READING_KEYS)
        if not isinstance(table, str | PathLike):
            cells = replace(as_table(table, "the table"), options=parse_keys(ReadOptions, known))
        else:
            given = parse_keys(ReadOptions, known | (reading or {})).model_dump(exclude_unset=True)
            expected = [*self.features, self.record.target]
            cells = read_table(parse_keys(Source, source_keys(table) | given), expected, columns)
        check_has_columns(cells, self.features)
        width, original = len(cells.header), self.record.n_columns
        unlabelled = self.record.target == f"column_{width + 1}" and width + 1 == original
        if not any(cells.header) and original not in (None, width) and not unlabelled:
            raise InputError(
                f"{cells.place} has no header, so its {width} columns cannot be matched with the {original} "
                "that the selection was made from. Give it the same columns, or a header that names "
                f"{format_list(self.features)}."
            )
        return cells

    def rows(self, cells: RawTable) -> tuple[Dataset, list[str]]:
        """The kept columns, without labels, and notes."""
        record, known = self.record, self._fit.columns
        X, features = encode(cells, known)
        notes = [
            f"Categories in {feature.name!r} that were rare or absent in training: {format_list(new)}."
            for feature, found in zip(known, features, strict=True)
            if (new := found.categories[len(feature.categories) :])
        ]
        if empty := list(compress(self.features, np.isnan(X).all(axis=0))):
            notes.append(f"These kept columns have no value that the model can use: {format_list(empty)}.")
        y, classes = np.zeros(len(X)), None if record.classes is None else np.array(record.classes)
        return Dataset(cells.place, X, y, features, record.target, classes, record.positive), notes

    def labelled(self, cells: RawTable, rows: Dataset) -> tuple[Dataset, list[str]]:
        """Those of `rows` that have a label in `cells`, and notes. Unknown labels are coded `n_classes`."""
        y, notes = to_target(cells, rows.target, self.record.classes, self.record.target_notation)
        if (weight := self.record.source.get("weight")) and weight in cells:
            rows = replace(rows, weights=np.nan_to_num(encode(cells, [Feature(weight)])[0][:, 0]).clip(0))
        labelled = replace(rows, y=y).rows(np.flatnonzero(~np.isnan(y)))
        return replace(labelled, y=labelled.y.astype(np.int64 if rows.n_classes else float)), notes


def open_selection(folder: str | PathLike[str]) -> SavedSelection:
    """Open a folder that `fsopt select` wrote. This runs and imports nothing that the folder names."""
    path = Path(folder).expanduser()
    return SavedSelection(read_record(path), path)


def source_keys(table: Any) -> dict[str, str]:
    """The dataset key for a file, for a name such as `sonar` if there is no such file, or for a frame."""
    if not isinstance(table, str | PathLike):
        return {"path": "table"}
    return {"path": str(table)} if Path(table).is_file() else name_or_path(str(table))
