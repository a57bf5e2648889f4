"""Using a saved selection on new rows."""

import warnings
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from fsopt.algorithms.final_model import final_model
from fsopt.algorithms.resolve import with_input_formats
from fsopt.config.layers import parse_keys
from fsopt.data.arrays import as_table
from fsopt.data.dataset import Dataset, as_frame
from fsopt.data.match import check_has_columns, to_matrix, to_target
from fsopt.data.read_options import ReadOptions
from fsopt.data.source import Source, name_or_path, read_table
from fsopt.data.table import RawTable, format_list
from fsopt.errors import InputError
from fsopt.experiment import code
from fsopt.learners.calibration import threshold_of
from fsopt.report import notebook
from fsopt.saved import model, text
from fsopt.saved.data_drift import detect_drift, reference_profiles
from fsopt.saved.record import FILE, SelectionRecord, read_record, table_hash
from fsopt.saved.training import training_rows
from fsopt.scoring.settings import Settings

# The reading keys that say what cells mean, and so also apply to new files with the same columns.
_REUSED_READING_KEYS = ("missing", "not_missing", "case", "dates")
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
        self.table_hash, self._reference = record.model.table_hash, record.usual
        self.threshold = record.threshold
        if fitted is not None:
            self.model = fitted

    def __repr__(self) -> str:
        return text.summary(self.record)

    def _repr_html_(self) -> str:
        return notebook.as_html(text.tables(self.record))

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

    def predict(self, table: Any) -> np.ndarray:
        """A prediction for each row. Warns if a column has clearly drifted since training."""
        return self.outputs(self._checked_matrix(table), "predict").ravel()

    def predict_proba(self, table: Any) -> np.ndarray:
        """Each row's probability of each class, in the order of `record.classes`. Warns as `predict` does."""
        if not hasattr(self.model, "predict_proba"):
            cause = (
                "its learner has none; select with a named one"
                if self.record.classes
                else "it is a regression"
            )
            raise InputError(f"This selection's model gives no probabilities: {cause}.")
        return self.outputs(self._checked_matrix(table), "predict_proba")

    def outputs(self, X: np.ndarray, method: str) -> np.ndarray:
        """Call one of the model's methods, such as "predict", on the rows of `X` in batches."""
        blocks = (X[start : start + _ROWS_AT_ONCE] for start in range(0, max(len(X), 1), _ROWS_AT_ONCE))
        return np.concatenate([getattr(self.model, method)(as_frame(b, self.record.columns)) for b in blocks])

    def _checked_matrix(self, table: Any) -> np.ndarray:
        X, _ = self.matrix(self.read(table))
        for message in self.drift_warnings(X):
            warnings.warn(message, stacklevel=3)
        return X

    def refit(self, table: Any, *, trust: bool = False, learner: Any = None) -> Self:
        """Refit `model` on a table with the same columns. The saved folder is not changed.

        A learner that the record names by its import path is imported only if you `trust` the folder. One
        that the record could not describe must be passed as `learner`.
        """
        record, settings = self.record, self._model_settings(trust, learner)
        data = self._training_rows(table, whole=settings.learner.is_external)
        settings = with_input_formats(settings, data, record.model.columns or data.names)
        mask = np.isin(data.names, self.features)
        kept = data.columns(mask)
        if kept.names != self.features:  # the file has them in another order
            positions = [kept.names.index(name) for name in self.features]
            data = replace(kept, X=kept.X[:, positions], features=tuple(kept.features[i] for i in positions))
            mask = np.ones(data.n_features, dtype=bool)
        calibrated = bool(record.model.calibrated)
        self.model, _ = final_model(
            settings, data, mask, record.model.tuned, record.seed, named=True, calibrated=calibrated
        )
        self.threshold = threshold_of(self.model, record.positive) if calibrated else None
        self.table_hash, self._reference = (
            table_hash(data.columns(mask).X),
            reference_profiles(data.columns(mask)),
        )
        return self

    def _model_settings(self, trust: bool, learner: Any) -> Settings:
        record, given = self.record.model, self.record.model.settings
        if learner is not None:
            return parse_keys(Settings, given | {"learner": learner})
        if not record.refittable:
            raise InputError(
                f"{FILE} could not describe the estimator that this selection was made with. To fit it "
                "again, pass it in Python: `selection.refit(table, learner=...)`."
            )
        if names_a_class(given):
            if not trust:
                raise InputError(
                    f"To refit, fsopt must import and run the learner that {FILE} names: "
                    f"{given['learner']!r}. If you trust it, add --trust (`trust=True` in Python)."
                )
            code.add_import_path(Path.cwd())
            is_bare = not isinstance(
                parse_keys(Settings, given).learner.estimator(self.record.task), Pipeline
            )
            if record.calibrated is None and is_bare:  # version 0.1.0 standardised its input
                given = {"scale": "standard"} | given
        return parse_keys(Settings, given)

    def read(self, table: Any, reading: dict[str, Any] | None = None) -> RawTable:
        """Read a table, and check that it has the kept columns. `reading` has keys such as `sheet`."""
        known = {key: value for key, value in self.record.source.items() if key in _REUSED_READING_KEYS}
        if not isinstance(table, str | PathLike):
            cells = replace(as_table(table, "the table"), options=parse_keys(ReadOptions, known))
        else:
            given = parse_keys(ReadOptions, known | (reading or {})).model_dump(exclude_unset=True)
            expected = [*self.features, self.record.target]
            cells = read_table(parse_keys(Source, source_keys(table) | given), expected)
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

    def matrix(self, cells: RawTable) -> tuple[np.ndarray, list[str]]:
        """The kept columns in the form of `Dataset.X`, and notes."""
        X, notes = to_matrix(cells, self.record.columns)
        if empty := list(compress(self.features, np.isnan(X).all(axis=0))):
            notes.append(f"These kept columns have no value that the model can use: {format_list(empty)}.")
        return X, notes

    def drift_warnings(self, X: np.ndarray) -> list[str]:
        """A sentence for each column of `X` that has drifted from its reference profile."""
        return detect_drift(self._reference, self.record.columns, X)

    def labelled_rows(self, cells: RawTable, X: np.ndarray) -> tuple[Dataset, list[str]]:
        """The rows of `X` that have a label in `cells`, and notes. Unknown labels are coded `n_classes`."""
        record = self.record
        y, notes = to_target(cells, record.target, record.classes, record.target_notation)
        rows = ~np.isnan(y)
        classes = None if record.classes is None else np.array(record.classes)
        y = y[rows] if classes is None else y[rows].astype(np.int64)
        return Dataset(
            cells.place, X[rows], y, record.columns, record.target, classes, record.positive
        ), notes

    def _training_rows(self, table: Any, *, whole: bool) -> Dataset:
        keys = {key: value for key, value in self.record.source.items() if key not in ("name", "path")}
        reading = {key: value for key, value in keys.items() if key in ReadOptions.model_fields}
        keys |= source_keys(table) if isinstance(table, str | PathLike) else {"path": "the table"}
        return training_rows(self.record, partial(self.read, table, reading), keys, whole=whole)


def open_selection(folder: str | PathLike[str]) -> SavedSelection:
    """Open a folder that `fsopt select` wrote. This runs and imports nothing that the folder names."""
    path = Path(folder).expanduser()
    return SavedSelection(read_record(path), path)


def source_keys(table: str | PathLike[str]) -> dict[str, str]:
    """The dataset key for a file or, if there is no such file, for a name such as `sonar`."""
    return {"path": str(table)} if Path(table).is_file() else name_or_path(str(table))


def names_a_class(value: Any) -> bool:
    """Whether there is an import path anywhere in these settings."""
    if isinstance(value, dict):
        return bool({"class", "path"} & value.keys()) or any(map(names_a_class, value.values()))
    return isinstance(value, list) and any(map(names_a_class, value))
