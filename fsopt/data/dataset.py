"""`Dataset`: the encoded feature matrix and target that the rest of fsopt works with."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Notation:
    """How a column's numbers or dates were written, so that a later table can be read in the same way."""

    unit: str = ""  # such as %, $ or kg; h:mm or m:ss for a time
    decimal: Literal[".", ","] | None = None
    separator: str | None = None  # the field separator, if the column came from a delimited text file
    dates: Literal["dmy", "mdy", "ymd"] | None = None  # set only for ambiguous formats, such as 01/02/2024
    words: bool = False  # whether some cells were words, and were read as missing


@dataclass(frozen=True)
class Feature:
    """One column of the user's table."""

    name: str
    kind: Literal["numeric", "categorical", "date"] = "numeric"
    categories: tuple[str, ...] = ()  # sorted; a cell of X holds an index into this tuple
    notation: Notation | None = field(default=None, compare=False)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Features and target. Nothing has been imputed, scaled or otherwise fitted."""

    name: str
    X: np.ndarray  # (rows, features) float64: numbers, category codes or days since 1970; NaN is missing
    y: np.ndarray  # (rows,) int64 indices into `classes`, or float64 values for regression
    features: tuple[Feature, ...]
    target: str = "class"
    classes: np.ndarray | None = None  # the labels as `np.unique` orders them; None for regression
    positive: int = 1  # with two classes, the index of the positive class
    groups: np.ndarray | None = None  # (rows,) int64: rows of one group stay on one side of a split
    times: np.ndarray | None = None  # (rows,) float64: training rows come before test rows
    weights: np.ndarray | None = None  # (rows,) float64: sample weights of mean 1, for fitting and scoring
    blocks: bool = False  # whether the groups are blocks of consecutive rows
    given_roles: tuple[tuple[str, str], ...] = ()  # each of `time`, `group` and `weight`, with its column
    split_by: tuple[str, ...] = ()  # the columns that give the times and the groups
    ignored: tuple[str, ...] = ()  # columns of the table that are not features
    set_aside: tuple[str, ...] = ()  # those of them that fsopt left out unasked
    leaks: tuple[str, ...] = ()  # features that copy the target
    notes: tuple[str, ...] = ()  # messages for the user on how the table was read
    target_notation: Notation | None = None  # how a regression target was written
    original_X: Any = None  # X as the caller passed it, kept only for fitting an external estimator

    @property
    def n_rows(self) -> int:
        return len(self.y)

    @property
    def n_features(self) -> int:
        return len(self.features)

    @property
    def n_classes(self) -> int:
        """The number of classes, 0 for regression."""
        return 0 if self.classes is None else len(self.classes)

    @property
    def task(self) -> Literal["classification", "regression"]:
        return "regression" if self.classes is None else "classification"

    @property
    def split(self) -> Literal["shuffled", "groups", "time", "blocks"]:
        """How the rows are divided into folds. Rows in time order may have groups too."""
        if self.times is not None:
            return "time"
        return "shuffled" if self.groups is None else "blocks" if self.blocks else "groups"

    @property
    def labels(self) -> np.ndarray:
        """The target, with the original class labels instead of their indices."""
        return self.y if self.classes is None else self.classes[self.y]

    @property
    def strata(self) -> np.ndarray:
        """Each row's class index; 0 for regression."""
        return self.y if self.n_classes else np.zeros(self.n_rows, dtype=np.int64)

    @cached_property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @cached_property
    def categorical(self) -> np.ndarray:
        """The mask of categorical features."""
        return np.array([feature.kind == "categorical" for feature in self.features], dtype=bool)

    def rows(self, index: np.ndarray) -> Self:
        """The dataset restricted to these rows."""
        return replace(
            self,
            X=self.X[index],
            y=self.y[index],
            groups=None if self.groups is None else self.groups[index],
            times=None if self.times is None else self.times[index],
            weights=None if self.weights is None else self.weights[index],
            original_X=None if self.original_X is None else take_rows(self.original_X, index),
        )

    def columns(self, mask: np.ndarray) -> Self:
        """The dataset restricted to the features in this boolean mask."""
        if mask.all():
            return self
        positions = mask.nonzero()[0]
        return replace(
            self,
            X=self.X[:, mask],
            features=tuple(self.features[i] for i in positions),
            original_X=None if self.original_X is None else take_columns(self.original_X, positions),
        )

    def frame(self) -> pd.DataFrame:
        """The features as a DataFrame, with categories as text."""
        return as_frame(self.X, self.features)


def take_rows(X: Any, index: np.ndarray) -> Any:
    """Some rows of a frame, an array or a sparse matrix."""
    return X.iloc[index] if isinstance(X, pd.DataFrame) else X[index]


def take_columns(X: Any, positions: np.ndarray) -> Any:
    """Some columns of a frame, an array or a sparse matrix."""
    return X.take(positions, axis=1) if isinstance(X, pd.DataFrame | np.ndarray) else X[:, positions]


def as_frame(X: np.ndarray, features: tuple[Feature, ...]) -> pd.DataFrame:
    """A matrix encoded like `Dataset.X` as a DataFrame with named columns, and categories as text."""
    frame = pd.DataFrame(X, columns=[feature.name for feature in features])
    for i, feature in enumerate(features):
        if feature.kind == "categorical":
            texts = np.array([*feature.categories, np.nan], dtype=object)
            codes = np.nan_to_num(X[:, i], nan=-1).astype(np.int64)
            frame.isetitem(i, pd.Series(texts[codes], dtype=object))
    return frame
