"""A transformer that sets DataFrame dtypes, for estimators with native support for categorical features."""

import re
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, clone

_UNSAFE = re.compile(r'[\[\]{}<>":,\s\\]')  # LightGBM or XGBoost rejects or rewrites these in names
_MISSING = "(missing)"


def safe_name(name: str) -> str:
    """Percent-encode the characters that some boosting library does not accept in a column name."""
    return _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", name)


class TypedFrame(TransformerMixin, BaseEstimator):
    """Converts the columns of `Dataset.frame()` to the dtypes by which an estimator detects categories.

    Parameters
    ----------
    categorical : names of the columns that get pandas' category dtype. Unseen categories become missing.
    numeric : a transformer for the other columns that preserves their number and order, or None.
    most : the maximum number of categories per column. Less frequent ones become missing.
    as_text : whether to give categories as strings, with one for missing values, as CatBoost requires.
    rename : whether to rename the columns with `safe_name`.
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
        self.categories_ = {name: sorted(count.index[: self.most].tolist()) for name, count in counts.items()}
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
        return column.map(str, na_action="ignore").astype(object).fillna(_MISSING) if self.as_text else column
