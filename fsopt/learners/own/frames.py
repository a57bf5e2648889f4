"""A frame for an estimator that takes categories, but not the table as it came."""

import re
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, clone

_UNSAFE = re.compile(r'[\[\]{}<>":,\s\\]')  # LightGBM or XGBoost refuses these in a name, or rewrites them
_GAP = "(missing)"


def safe_name(name: str) -> str:
    """A name that every booster takes."""
    return _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", name)


class TypedFrame(TransformerMixin, BaseEstimator):
    """Gives the columns of `Dataset.frame()` the types that an estimator knows categories by.

    Parameters
    ----------
    categorical : the names of the columns to get pandas' category type. A new value becomes a gap.
    numeric : a transformer for the other columns, which keeps their number and order; or None.
    most : the most categories in a column; rarer ones become gaps.
    as_text : whether every category is text, and a gap is one of them, as CatBoost demands.
    rename : whether the columns get their `safe_name`.
    """

    def __init__(
        self,
        categorical: list[str],
        numeric: BaseEstimator | None = None,
        most: int | None = None,
        as_text: bool = False,
        rename: bool = False,
    ) -> None:
        self.categorical = categorical
        self.numeric = numeric
        self.most = most
        self.as_text = as_text
        self.rename = rename

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        counts = {name: self._values(X[name]).value_counts() for name in self.categorical}
        self.categories_ = {name: sorted(found.index[: self.most].tolist()) for name, found in counts.items()}
        self.names_ = X.columns.tolist()
        numbers = X.drop(columns=self.categorical).to_numpy()
        self.numeric_ = clone(self.numeric).fit(numbers) if self.numeric and numbers.size else None
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        X = X[self.names_].copy()
        if self.numeric_ is not None:
            others = X.columns.drop(self.categorical)
            X[others] = np.asarray(self.numeric_.transform(X[others].to_numpy()))
        for name, known in self.categories_.items():
            values = self._values(X[name])
            codes = pd.Index(known).get_indexer(values)
            X[name] = values if self.as_text else pd.Categorical.from_codes(codes, known)
        return X.rename(columns=safe_name) if self.rename else X

    def _values(self, column: pd.Series) -> pd.Series:
        return column.map(str, na_action="ignore").astype(object).fillna(_GAP) if self.as_text else column
