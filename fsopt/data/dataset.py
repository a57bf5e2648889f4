"""A table as the rest of fsopt sees it."""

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
    separator: str | None = None  # of the text file in which that was the decimal mark
    dates: Literal["dmy", "mdy", "ymd"] | None = None  # where the spelling leaves the order open


@dataclass(frozen=True)
class Feature:
    """One column of the user's table."""

    name: str
    kind: Literal["numeric", "categorical", "date"] = "numeric"
    categories: tuple[str, ...] = ()  # sorted; a cell of X holds a position in this tuple
    notation: Notation | None = field(default=None, compare=False)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows to learn from. Nothing in it has been imputed, scaled or otherwise fitted."""

    name: str
    X: np.ndarray  # (rows, features) float64: numbers, category codes or days since 1970; NaN is missing
    y: np.ndarray  # (rows,) int64 positions in `classes`, or float64 values for regression
    features: tuple[Feature, ...]
    target: str = "class"
    classes: np.ndarray | None = None  # the labels as `np.unique` orders them; None for regression
    positive: int = 1  # with two classes, the position of the positive one
    groups: np.ndarray | None = None  # (rows,) int64: rows of one group stay on one side of a split
    times: np.ndarray | None = None  # (rows,) float64: training rows come before test rows
    weights: np.ndarray | None = None  # (rows,) float64: how much each row counts, in fitting and scoring
    ignored: tuple[str, ...] = ()  # columns of the table that are not features
    leaks: tuple[str, ...] = ()  # features that probably give the target away
    notes: tuple[str, ...] = ()  # sentences for the user on what reading found and did
    target_notation: Notation | None = None  # how a quantity was written
    given: Any = None  # the same rows and features as a caller passed them, if their own estimator is fitted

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
    def labels(self) -> np.ndarray:
        """The target as the user wrote it."""
        return self.y if self.classes is None else self.classes[self.y]

    @cached_property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @cached_property
    def categorical(self) -> np.ndarray:
        """The mask of categorical features."""
        return np.array([feature.kind == "categorical" for feature in self.features], dtype=bool)

    def rows(self, index: np.ndarray) -> Self:
        """The table with these rows only."""
        return replace(
            self,
            X=self.X[index],
            y=self.y[index],
            groups=None if self.groups is None else self.groups[index],
            times=None if self.times is None else self.times[index],
            weights=None if self.weights is None else self.weights[index],
            given=None if self.given is None else rows_of(self.given, index),
        )

    def columns(self, mask: np.ndarray) -> Self:
        """The table with the features of this boolean mask only."""
        if mask.all():
            return self
        positions = mask.nonzero()[0]
        return replace(
            self,
            X=self.X[:, mask],
            features=tuple(self.features[i] for i in positions),
            given=None if self.given is None else columns_of(self.given, positions),
        )

    def frame(self) -> pd.DataFrame:
        """The features under their names, with categories as text."""
        return as_frame(self.X, self.features)


def rows_of(X: Any, index: np.ndarray) -> Any:
    """Some rows of a frame, an array or a sparse matrix."""
    return X.iloc[index] if isinstance(X, pd.DataFrame) else X[index]


def columns_of(X: Any, positions: np.ndarray) -> Any:
    """Some columns of a frame, an array or a sparse matrix."""
    return X.take(positions, axis=1) if isinstance(X, pd.DataFrame | np.ndarray) else X[:, positions]


def as_frame(X: np.ndarray, features: tuple[Feature, ...]) -> pd.DataFrame:
    """A matrix in the form of `Dataset.X` under its features' names, with categories as text."""
    frame = pd.DataFrame(X, columns=[feature.name for feature in features])
    for i, feature in enumerate(features):
        if feature.kind == "categorical":
            texts = np.array([*feature.categories, np.nan], dtype=object)
            codes = np.nan_to_num(X[:, i], nan=-1).astype(np.int64)
            frame.isetitem(i, pd.Series(texts[codes], dtype=object))
    return frame
