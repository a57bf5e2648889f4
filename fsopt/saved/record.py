"""selection.json: the permanent record of a selection. It holds plain values only."""

import hashlib
import json
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ValidationError, model_validator

from fsopt.data.dataset import Dataset, Feature, Notation
from fsopt.errors import InputError
from fsopt.report.inspection.estimate import Estimate, Score
from fsopt.report.inspection.findings import Findings
from fsopt.report.verdict import SampleSizes
from fsopt.saved.data_drift import ReferenceProfile

FORMAT = 2
FILE = "selection.json"


class ModelInfo(BaseModel):
    """How the final model was fitted and saved."""

    settings: dict[str, Any]  # learner, scale, class_weight, max_rows and threshold, as in a config
    tuned: dict[str, Any]  # the parameters that the search set
    rows: int  # the number of training rows
    table_hash: str  # of the kept columns of the table that it was fitted to
    sha256: str | None  # of its file; None if it could not be saved
    calibrated: bool | None = None  # whether its probabilities are calibrated; None in records of 0.1.0
    max_slope: float | None = None  # the bound on the calibration's slope, which allows for the selection
    refittable: bool = True  # False if `settings` cannot fully describe the learner
    columns: list[str] = []  # the columns that positions in its parameters refer to, if it has any
    probe_rows: list[list[float]] = []  # made-up rows, as in `Dataset.X`; only for model.skops
    probe_outputs: list[list[float]] = []  # the model's outputs for them when it was saved


class SelectionRecord(Findings, BaseModel):
    format: int = FORMAT
    params: dict[str, Any]  # the learner's set and tuned parameters, by scikit-learn's names
    task: Literal["classification", "regression"]
    target_notation: Notation | None = None  # how a regression target's numbers were written
    classes: list[bool | int | float | str] | None
    positive: int  # with two classes, the position of the positive one
    # For a calibrated model: the probability above which the positive class is predicted. With more classes
    # there is one each, and the class whose probability is the largest multiple of its threshold is
    # predicted.
    threshold: float | list[float] | None = None
    class_rows: list[int] = []  # the rows of each class
    columns: tuple[Feature, ...]  # the kept columns' kinds, notation and frequent categories
    usual: dict[str, ReferenceProfile] = {}  # each kept column's reference profile, for detecting data drift
    usual_predictions: ReferenceProfile | None = None  # the same for the model's outputs
    split_by: list[str] = []  # the columns that decide `split`
    n_rows: int
    n_columns: int | None = None  # of the table, with the target and those left out
    source: dict[str, Any]  # the table, and the keys that it was read with
    data_hash: str
    algorithm: str
    settings: dict[str, Any]  # the algorithm's settings that differ from its defaults
    seed: int
    model: ModelInfo
    versions: dict[str, str]

    @model_validator(mode="after")
    def _columns_agree(self) -> Self:
        if not self.features or self.features != [column.name for column in self.columns]:
            fix = "to change the columns, select again with `keep`"
            raise ValueError(f"`features` and `columns` disagree; {fix}")
        if self.sizes and self.features not in (size.features for size in self.sizes):
            raise ValueError("`sizes` lacks the kept columns")
        return self

    @model_validator(mode="after")
    def _judge_format_1(self) -> Self:
        """Format 1 stored the folds' scores, but no interval or verdict."""
        if self.format == 1 and len((old := self.estimate).folds) == len(old.all_features_folds) > 0:
            others = {"all_features": np.array(old.all_features_folds)}
            others |= {} if old.guessing is None else {"guessing": np.full(len(old.folds), old.guessing)}
            sizes = SampleSizes(self.n_rows, old.fold_rows, self.class_rows)
            score = Score.of(old.metric, np.array(old.folds), others, sizes)
            self.estimate = Estimate(**dict(old) | dict(score))
        return self


def read_record(folder: Path) -> SelectionRecord:
    path = folder / FILE
    if not path.is_file():
        cause = f"it is no folder that holds a {FILE}" if folder.exists() else "there is no such folder"
        raise InputError(f"{folder} is not a saved selection: {cause}. `fsopt select` makes one.")
    try:
        content = json.loads(path.read_bytes())
        if content["format"] <= FORMAT:
            return SelectionRecord.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"{step}: " for step in first["loc"])
        raise InputError(f"{path} is damaged: {place}{first['msg']}.") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is damaged or not fsopt's.") from error
    newer = f"{folder} has format {content['format']}, from a newer fsopt"
    raise InputError(f"{newer}; this one reads up to {FORMAT}. Upgrade fsopt.")


def table_hash(data: Dataset, *, by_code: bool = False) -> str:
    """A hash of the cells. Categories are numbered as they first occur; format 1 took them `by_code`."""
    X = data.X.copy()
    for j in () if by_code else data.categorical.nonzero()[0]:
        X[:, j] = pd.factorize(X[:, j])[0]
    return hashlib.sha256(np.ascontiguousarray(np.nan_to_num(X, nan=np.inf)).data).hexdigest()
