"""selection.json: the permanent record of a selection. It holds plain values only."""

import hashlib
import json
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, ValidationError, model_validator

from fsopt.data.dataset import Feature, Notation
from fsopt.errors import InputError
from fsopt.report.inspection.permutation_importance import Importance
from fsopt.report.inspection.size_curve import SizeScore
from fsopt.saved.data_drift import ReferenceProfile

FORMAT = 1
FILE = "selection.json"


class Estimate(BaseModel):
    """The nested cross-validation estimate: means over the outer folds, each of which ran its own search."""

    metric: str
    score: float
    all_features: float  # the same learner, tuned in the same way, on the same folds
    guessing: float | None = None  # the chance level: the score of a constant prediction, if defined
    search_score: float  # the final search's score on its inner folds, which is optimistic
    folds: list[float] = Field(min_length=1)
    all_features_folds: list[float]
    fold_rows: float = Field(gt=0)  # test rows in a fold, on average
    others: dict[str, tuple[float, float]] = {}  # by metric: the score, and that of all features


class ModelInfo(BaseModel):
    """How the final model was fitted and saved."""

    settings: dict[str, Any]  # learner, scale, class_weight and max_rows, as in a config
    tuned: dict[str, Any]  # the parameters that the search set
    rows: int  # the number of training rows
    table_hash: str  # of the kept columns of the table that it was fitted to
    sha256: str | None  # of its file; None if it could not be saved
    calibrated: bool | None = None  # whether its probabilities are calibrated; None in records of 0.1.0
    refittable: bool = True  # False if `settings` cannot fully describe the learner
    columns: list[str] = []  # the columns that positions in its parameters refer to, if it has any


class SelectionRecord(BaseModel):
    format: int = FORMAT
    name: str
    features: list[str] = Field(min_length=1)  # the kept columns, in the table's order
    params: dict[str, Any]  # the learner's set and tuned parameters, by scikit-learn's names
    estimate: Estimate
    frequency: dict[str, float]  # the share of the outer folds that chose each column, if any did
    sizes: list[SizeScore] = []  # the smallest or cheapest first, and last all columns
    stand_ins: dict[str, list[str]] = {}  # each kept column's substitutes, the most similar first
    importance: dict[str, Importance] = {}  # the permutation importance of the measured kept columns
    target: str
    task: Literal["classification", "regression"]
    target_notation: Notation | None = None  # how a regression target's numbers were written
    classes: list[bool | int | float | str] | None
    positive: int  # with two classes, the position of the positive one
    # For a calibrated model: the probability above which the positive class is predicted. With more classes
    # there is one each, and the class whose probability is the largest multiple of its threshold is
    # predicted.
    threshold: float | list[float] | None = None
    class_rows: list[int] = []  # the rows of each class
    leaks: list[str] = []  # columns that probably leak the target
    columns: tuple[Feature, ...]  # the kept columns' kinds, categories and notation
    usual: dict[str, ReferenceProfile] = {}  # each kept column's reference profile, for detecting data drift
    n_rows: int
    n_features: int  # of the table
    n_columns: int | None = None  # of the table, with the target and those left out
    source: dict[str, Any]  # the table, and the keys that it was read with
    data_hash: str
    algorithm: str
    settings: dict[str, Any]  # the algorithm's settings that differ from its defaults
    seed: int
    model: ModelInfo
    notes: list[str] = []
    versions: dict[str, str]

    @model_validator(mode="after")
    def _columns_agree(self) -> Self:
        if self.features != [column.name for column in self.columns]:
            raise ValueError(
                "`features` and `columns` disagree; to change the columns, select again with `keep`"
            )
        if self.sizes and self.features not in (size.features for size in self.sizes):
            raise ValueError("`sizes` lacks the kept columns")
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
    raise InputError(
        f"{folder} has format {content['format']}, from a newer fsopt; this one reads up to {FORMAT}. "
        "Upgrade fsopt."
    )


def table_hash(X: np.ndarray) -> str:
    """A hash that is equal for two matrices with the same values."""
    return hashlib.sha256(np.ascontiguousarray(np.nan_to_num(X, nan=np.inf)).data).hexdigest()
