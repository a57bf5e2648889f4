"""Column remapping: rewrite the estimator parameters that refer to columns, so that they fit a subset."""

import ast
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline

from fsopt.errors import InputError
from fsopt.learners.external.boosters import booster_library
from fsopt.learners.introspection import is_estimator, library_of, sub_estimators, walk_estimators

# Parameters that list columns by name, index or boolean mask:
CATEGORICAL_PARAMS = (
    *("categorical_features", "categorical"),
    *("categorical_feature", "cat_feature", "categorical_column", "cat_column", "cat_features"),
)
_STEP_COLUMNS = ("variables", "cols", "columns", "features_to_drop")  # the columns that a step transforms
COLUMN_LIST_PARAMS = (
    *CATEGORICAL_PARAMS,
    *_STEP_COLUMNS,
    "text_features",
    "embedding_features",
    "ignored_features",
)
# Parameters that list groups of columns:
_GROUP_PARAMS = ("interaction_constraints", "interaction_cst")
# Parameters that hold one value per column, in a list or in a dict by name:
_STEP_COLUMN_DICTS = ("imputer_dict", "binning_dict", "max_capping_dict", "min_capping_dict")
_PER_COLUMN_PARAMS = (
    *("monotonic_cst", "categories", "min_categories", "n_bins", "drop"),
    *("monotone_constraints", "monotone_constraint", "mc", "feature_contri", "max_bin_by_feature"),
    *("cegb_penalty_feature_lazy", "cegb_penalty_feature_coupled", "feature_types", "feature_weights"),
    *("first_feature_use_penalties", "per_object_feature_penalties", "mapping", *_STEP_COLUMN_DICTS),
)
_ALL_PARAMS = frozenset((*COLUMN_LIST_PARAMS, *_GROUP_PARAMS, *_PER_COLUMN_PARAMS))
_SKIPPABLE = ("feature_engine", "category_encoders")  # their steps pass unnamed columns through
_BY_NAME = "name:"  # LightGBM's prefix for a string that lists column names


@dataclass(frozen=True)
class ColumnView:
    """A step's input columns when given the whole table, and when given the subset. None means unknown."""

    whole: Sequence[str] | None
    subset: Sequence[str] | None
    absent: Collection[str]  # the table's columns that are not in the subset
    rename: Callable[[str], str] = str

    def unknown(self) -> "ColumnView":
        return replace(self, whole=None, subset=None)

    def key(self, column: Any) -> Any:
        """Map a column name or index from the whole table to the subset. None if it is not in the subset."""
        if isinstance(column, str):  # a ColumnTransformer prefixes its output names with `step__`
            is_absent = column in self.absent or column.partition("__")[2] in self.absent
            return None if is_absent else self.rename(column)
        if self.whole is None or self.subset is None or not isinstance(column, Integral):
            return column
        name = self.name(int(column))
        return self.subset.index(name) if name in self.subset else None

    def name(self, position: int) -> str:
        assert self.whole is not None
        if not -len(self.whole) <= position < len(self.whole):
            raise InputError(
                f"the learner refers to column {position}, but there are only {len(self.whole)}."
            )
        return self.whole[position]

    def keys(self, columns: Any) -> list[Any]:
        return [key for key in map(self.key, self.listed(columns)) if key is not None]

    def names(self, columns: Any) -> list[str]:
        return [c if isinstance(c, str) else self.name(c) for c in self.listed(columns)]

    def listed(self, columns: Any) -> list[Any]:
        """Expand a single column, a slice, a boolean mask or a list into a list of names or indices."""
        if isinstance(columns, slice):
            assert self.whole is not None
            start, stop = columns.start, columns.stop
            start = self.whole.index(start) if isinstance(start, str) else start
            stop = self.whole.index(stop) + 1 if isinstance(stop, str) else stop  # as in `.loc`, inclusive
            return list(range(len(self.whole)))[start : stop : columns.step]
        columns = [columns] if np.isscalar(columns) else list(columns)
        return np.flatnonzero(columns).tolist() if _is_mask(columns) else columns


def column_params(estimator: BaseEstimator) -> dict[str, Any]:
    """The estimator's parameters that are set and refer to columns. Nested estimators are not searched."""
    params = {key: value for key, value in estimator.get_params(deep=False).items() if key in _ALL_PARAMS}
    return {key: value for key, value in params.items() if _refers_to_column(key, value)}


def refers_to_columns(estimator: BaseEstimator) -> bool:
    """Whether the estimator, or any estimator nested in it, refers to particular columns."""
    return any(
        isinstance(part, ColumnTransformer) or column_params(part) for part in walk_estimators(estimator)
    )


def listed_columns(estimator: BaseEstimator, keys: Collection[str], columns: Sequence[str]) -> list[str]:
    """The `columns` that the parameters `keys` list. Indices count only in the outermost estimator."""
    view, names = ColumnView(columns, columns, ()), []
    for part in walk_estimators(estimator):
        lists = [_parse_value(value)[0] for key, value in column_params(part).items() if key in keys]
        if "cols" in keys and isinstance(part, ColumnTransformer):
            lists += [c for *_, c in part.transformers if not (callable(c) or isinstance(c, slice))]
        for listed in map(view.listed, lists):
            names += view.names(listed) if part is estimator else [c for c in listed if isinstance(c, str)]
    return [name for name in dict.fromkeys(names) if name in columns]


def remap_columns(estimator: BaseEstimator, view: ColumnView) -> ColumnView:
    """Rewrite the estimator's parameters in place for the subset, and return its output columns."""
    if isinstance(estimator, Pipeline):
        steps = []
        for name, step in estimator.steps:
            had_columns = is_estimator(step) and library_of(step) in _SKIPPABLE and _has_step_columns(step)
            view = remap_columns(step, view) if is_estimator(step) else view
            steps.append((name, "passthrough" if had_columns and not _has_step_columns(step) else step))
        estimator.steps = steps
        return view
    if isinstance(estimator, ColumnTransformer):
        return _remap_transformer(estimator, view)
    params = column_params(estimator)
    output = _output_view(estimator, params, view)
    if params:
        remapped = {key: _remap_value(key, value, view) for key, value in params.items()}
        if booster_library(estimator) != "catboost":  # the others need None for an empty list
            remapped = {k: v if k in _STEP_COLUMNS or len(v) else None for k, v in remapped.items()}
        estimator.set_params(**remapped)
    for part in sub_estimators(estimator, downstream=False):
        remap_columns(part, view)
    return output


def freeze_column_selectors(
    estimator: BaseEstimator, fitted: BaseEstimator, columns: Collection[str]
) -> None:
    """Replace selection by dtype with the column names that it gave in `fitted`, a fit on all columns.

    Otherwise a step that finds no column of its dtype in a subset would fail instead of being skipped.
    """
    if isinstance(estimator, Pipeline):
        for (_, step), (_, fitted_step) in zip(estimator.steps, fitted.steps, strict=True):
            freeze_column_selectors(step, fitted_step, columns)
    elif isinstance(estimator, ColumnTransformer):
        chosen = {name: selected for name, _, selected in fitted.transformers_}
        estimator.transformers = [
            (name, step, chosen[name] if callable(c) and _all_names_in(chosen[name], columns) else c)
            for name, step, c in estimator.transformers
        ]
    elif getattr(estimator, "variables", ...) is None:
        variables = getattr(fitted, "variables_", None)
        if variables and _all_names_in(variables, columns) and not _has_step_columns(estimator):
            estimator.set_params(variables=list(variables))


def _all_names_in(chosen: Any, columns: Collection[str]) -> bool:
    return isinstance(chosen, list) and all(isinstance(name, str) and name in columns for name in chosen)


def _refers_to_column(key: str, value: Any) -> bool:
    if isinstance(value, str):  # most strings are options, such as "auto", "first" or "pairwise"
        return _parse_value(value)[0] is not value or (key in _STEP_COLUMNS and value not in ("all", "auto"))
    return isinstance(value, Collection) and len(value) > 0 and not is_estimator(value)


def _has_step_columns(step: BaseEstimator) -> bool:
    return not column_params(step).keys().isdisjoint((*_STEP_COLUMNS, *_STEP_COLUMN_DICTS))


def _is_mask(columns: Any) -> bool:
    return isinstance(columns, Collection) and isinstance(next(iter(columns), None), bool | np.bool_)


def _parse_value(value: Any) -> tuple[Any, Callable[[Any], Any]]:
    """Parse a booster's string value, such as "(1,0,-1)". Also returns a function that converts it back."""
    if not isinstance(value, str):
        return value, lambda parsed: tuple(parsed) if isinstance(value, tuple) else parsed
    if value.startswith(_BY_NAME):
        return value.removeprefix(_BY_NAME).split(","), lambda names: _BY_NAME + ",".join(names)
    try:
        if ":" in value:  # CatBoost's "age:1,2:-1"
            pairs = (pair.rsplit(":", 1) for pair in value.split(","))
            return {int(k) if k.isdecimal() else k: ast.literal_eval(v) for k, v in pairs}, dict
        parsed = ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return value, lambda names: names
    restore = (lambda values: str(list(values))) if "[" in value else tuple
    return parsed if isinstance(parsed, list | tuple) else [parsed], restore


def _remap_value(key: str, value: Any, view: ColumnView) -> Any:
    """Convert one parameter's value from the whole table to the subset."""
    is_text, (value, restore) = isinstance(value, str), _parse_value(value)
    remapped: Any
    if key in _GROUP_PARAMS:
        remapped = [keys for keys in map(view.keys, value) if keys]
    elif key in COLUMN_LIST_PARAMS and not _is_mask(value):
        remapped = view.keys(value)
    elif isinstance(value, Mapping):
        remapped = {new: item for column, item in value.items() if (new := view.key(column)) is not None}
    elif key == "mapping":  # category_encoders: one dict per column, with its name under "col"
        remapped = [entry for entry in value if not isinstance(entry, Mapping) or view.key(entry["col"])]
    elif view.whole is None or view.subset is None:
        remapped = value
    elif len(value) != len(view.whole):
        raise InputError(
            f"the learner's {key} has {len(value)} values, but the table has {len(view.whole)} columns to "
            "select from. Give one for each, or give them by name."
        )
    else:
        by_name = dict(zip(view.whole, value, strict=True))
        remapped = [by_name[name] for name in view.subset]
    return remapped if is_text and not remapped else restore(remapped)


def _output_view(step: BaseEstimator, params: Mapping[str, Any], view: ColumnView) -> ColumnView:
    """A step's output columns. Third-party steps and functions are mostly assumed to keep their positions."""
    cls = type(step).__name__
    if view.whole is None or view.subset is None or isinstance(step, FeatureUnion):
        return view.unknown()
    if "features_to_drop" in params:
        dropped = view.names(params["features_to_drop"])
        whole, subset = ([name for name in side if name not in dropped] for side in (view.whole, view.subset))
        return replace(view, whole=whole, subset=subset)
    if library_of(step) == "sklearn":
        in_place = isinstance(step, OneToOneFeatureMixin) or cls.endswith(("Imputer", "FunctionTransformer"))
    else:
        in_place = not any(word in cls for word in ("OneHot", "Binary", "BaseN", "Hashing", "Drop", "Select"))
    return view if in_place else view.unknown()


def _remap_transformer(transformer: ColumnTransformer, view: ColumnView) -> ColumnView:
    entries, outputs, used = [], [], set[str]()
    for name, step, columns in transformer.transformers:
        by_position = isinstance(columns, slice) or _is_mask(columns)
        if callable(columns) or (view.whole is None and by_position):
            part = view.unknown()
        else:
            part, keys = _subview(view, columns), view.keys(columns)
            columns = keys[0] if np.isscalar(columns) and keys else keys
            used.update(part.whole or ())
        entries.append((name, step, columns))
        if step != "drop":
            outputs.append(remap_columns(step, part) if is_estimator(step) else part)
    transformer.transformers = entries
    if transformer.remainder != "drop":
        rest = _subview(view, [name for name in view.whole or () if name not in used])
        outputs.append(
            remap_columns(transformer.remainder, rest) if is_estimator(transformer.remainder) else rest
        )
    if any(part.whole is None for part in outputs):
        return view.unknown()
    whole = [name for part in outputs for name in part.whole or ()]
    return replace(view, whole=whole, subset=[name for part in outputs for name in part.subset or ()])


def _subview(view: ColumnView, columns: Any) -> ColumnView:
    if view.whole is None or view.subset is None:
        return view
    names = view.names(columns)
    if not set(names) <= {*view.whole, *view.absent}:  # an earlier step created these columns
        return view.unknown()
    return replace(view, whole=names, subset=[name for name in names if name in view.subset])
