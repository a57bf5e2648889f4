"""A config's dataset entry, and the ways in to a `Dataset`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, model_validator

from fsopt.data.catalog import BUNDLED, bundled_file
from fsopt.data.dataset import Dataset, Feature


class Source(BaseModel):
    """Where a table comes from and how to read it."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    name: str | None = None
    path: Path | None = None
    label: str | None = None
    target: str | None = None
    task: Literal["classification", "regression"] | None = None
    positive: str | None = None
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    group: str | None = None
    time: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if isinstance(value, str | Path):
            named = str(value) in BUNDLED or str(value).startswith(("uci:", "openml:"))
            return {"name" if named else "path": value}
        return value

    @property
    def title(self) -> str:
        """The name in result files: the label, else the set's name or the file's stem."""
        return self.label or self.name or Path(self.path or "").stem


def load(source: Source | str | Path) -> Dataset:
    """Read a source."""
    source = Source.model_validate(source)
    frame = pd.read_csv(source.path or bundled_file(source.name or ""))
    target = source.target or frame.columns[-1]
    entry = BUNDLED.get(source.name or "")
    X = frame.drop(columns=[target, *source.ignore])
    return from_arrays(
        X,
        frame[target],
        task=source.task,
        categorical=list(X.columns) if entry and entry.nominal else source.categorical,
        positive=source.positive or (entry.positive if entry else None),
        name=source.title,
    )


def from_arrays(
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    task: str | None = None,
    categorical: Sequence[str | int] = (),
    positive: Any = None,
    name: str = "X",
) -> Dataset:
    """A dataset from an array or DataFrame, with every row and column in place."""
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X).add_prefix("x")
    matrix, features = np.empty(frame.shape), []
    for i, (column, cells) in enumerate(frame.items()):
        if column in categorical or i in categorical or not pd.api.types.is_numeric_dtype(cells):
            codes, texts = pd.factorize(cells.map(str, na_action="ignore").astype(object), sort=True)
            matrix[:, i] = np.where(codes < 0, np.nan, codes)
            features.append(Feature(str(column), "categorical", tuple(texts)))
        else:
            matrix[:, i] = cells
            features.append(Feature(str(column)))
    y = np.asarray(y)
    groups = None if groups is None else np.unique(groups, return_inverse=True)[1]
    if task == "regression" or (task is None and y.dtype.kind == "f" and (y % 1).any()):
        return Dataset(name, matrix, y.astype(float), tuple(features), groups=groups)
    classes, codes = np.unique(y, return_inverse=True)
    position = 1 if positive is None else [str(c) for c in classes].index(str(positive))
    return Dataset(name, matrix, codes, tuple(features), classes=classes, positive=position, groups=groups)


def describe(dataset: Dataset) -> list[str]:
    """What was understood, in a few lines."""
    shape = f"{dataset.name}: {dataset.n_rows} rows, {dataset.n_features} features"
    return [shape, f"Target: {dataset.target} ({dataset.task})", *dataset.notes]
