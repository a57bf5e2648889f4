"""Narrows the parameters that name columns, or count on their positions, to a subset of the table."""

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
from fsopt.learners.own.boosters import booster_library
from fsopt.learners.parts import inner, is_estimator, library_of, parts

# Parameters that list some columns, by name, position or mask:
CATEGORIES = (
    *("categorical_features", "categorical"),
    *("categorical_feature", "cat_feature", "categorical_column", "cat_column", "cat_features"),
)
_SUBJECTS = ("variables", "cols", "columns", "features_to_drop")  # those that a step works on
LISTS = (*CATEGORIES, *_SUBJECTS, "text_features", "embedding_features", "ignored_features")
# that list groups of columns:
_GROUPS = ("interaction_constraints", "interaction_cst")
# and that hold a value for each column, in a list or by name:
_SUBJECT_VALUES = ("imputer_dict", "binning_dict", "max_capping_dict", "min_capping_dict")
_VALUES = (
    *("monotonic_cst", "categories", "min_categories", "n_bins", "drop"),
    *("monotone_constraints", "monotone_constraint", "mc", "feature_contri", "max_bin_by_feature"),
    *("cegb_penalty_feature_lazy", "cegb_penalty_feature_coupled", "feature_types", "feature_weights"),
    *("first_feature_use_penalties", "per_object_feature_penalties", "mapping", *_SUBJECT_VALUES),
)
_KEYS = frozenset((*LISTS, *_GROUPS, *_VALUES))
_SKIPPABLE = ("feature_engine", "category_encoders")  # their steps hand on the columns that they do not name
_BY_NAME = "name:"  # how LightGBM marks a text that lists names


@dataclass(frozen=True)
class View:
    """The columns that reach a step: with the whole table, and with the subset. None where unknown."""

    whole: Sequence[str] | None
    subset: Sequence[str] | None
    absent: Collection[str]  # the table's columns that the subset lacks
    rename: Callable[[str], str] = str

    def unknown(self) -> "View":
        return replace(self, whole=None, subset=None)

    def key(self, column: Any) -> Any:
        """A name or a position as the subset has it, or None if it lacks that column."""
        if isinstance(column, str):  # a ColumnTransformer puts its step's name in front
            gone = column in self.absent or column.partition("__")[2] in self.absent
            return None if gone else self.rename(column)
        if self.whole is None or self.subset is None or not isinstance(column, Integral):
            return column
        name = self.name(int(column))
        return self.subset.index(name) if name in self.subset else None

    def name(self, position: int) -> str:
        assert self.whole is not None
        if not -len(self.whole) <= position < len(self.whole):
            raise InputError(f"the learner asks for a missing column: {position}, of {len(self.whole)}.")
        return self.whole[position]

    def keys(self, columns: Any) -> list[Any]:
        return [key for key in map(self.key, self.listed(columns)) if key is not None]

    def names(self, columns: Any) -> list[str]:
        return [c if isinstance(c, str) else self.name(c) for c in self.listed(columns)]

    def listed(self, columns: Any) -> list[Any]:
        """The names or positions behind one column, a slice, a mask or a list."""
        if isinstance(columns, slice):
            assert self.whole is not None
            start, stop = columns.start, columns.stop
            start = self.whole.index(start) if isinstance(start, str) else start
            stop = self.whole.index(stop) + 1 if isinstance(stop, str) else stop  # it includes its end
            return list(range(len(self.whole)))[start : stop : columns.step]
        columns = [columns] if np.isscalar(columns) else list(columns)
        return np.flatnonzero(columns).tolist() if _is_mask(columns) else columns


def column_params(estimator: BaseEstimator) -> dict[str, Any]:
    """Those of its own parameters that are set, and speak of columns."""
    given = {key: value for key, value in estimator.get_params(deep=False).items() if key in _KEYS}
    return {key: value for key, value in given.items() if _speaks_of_columns(key, value)}


def names_columns(estimator: BaseEstimator) -> bool:
    """Whether any part of the estimator counts on certain columns."""
    return any(isinstance(part, ColumnTransformer) or column_params(part) for part in parts(estimator))


def listed_columns(estimator: BaseEstimator, keys: Collection[str], columns: Sequence[str]) -> list[str]:
    """The `columns` that these parameters list: by name anywhere, or by position in a lone estimator."""
    view, found = View(columns, columns, ()), []
    for part in parts(estimator):
        lists = [_parsed(value)[0] for key, value in column_params(part).items() if key in keys]
        if "cols" in keys and isinstance(part, ColumnTransformer):
            lists += [c for *_, c in part.transformers if not (callable(c) or isinstance(c, slice))]
        for listed in map(view.listed, lists):
            found += view.names(listed) if part is estimator else [c for c in listed if isinstance(c, str)]
    return [name for name in dict.fromkeys(found) if name in columns]


def narrow(estimator: BaseEstimator, view: View) -> View:
    """Rewrite the estimator, in place, for the subset. Gives the columns that leave it."""
    if isinstance(estimator, Pipeline):
        steps = []
        for name, step in estimator.steps:
            busy = is_estimator(step) and library_of(step) in _SKIPPABLE and _has_subjects(step)
            view = narrow(step, view) if is_estimator(step) else view
            steps.append((name, "passthrough" if busy and not _has_subjects(step) else step))
        estimator.steps = steps
        return view
    if isinstance(estimator, ColumnTransformer):
        return _narrow_transformer(estimator, view)
    given = column_params(estimator)
    leaving = _leaving(estimator, given, view)
    if given:
        found = {key: _narrowed(key, value, view) for key, value in given.items()}
        if booster_library(estimator) != "catboost":  # which alone wants an empty list, and no None
            found = {k: v if k in _SUBJECTS or len(v) else None for k, v in found.items()}
        estimator.set_params(**found)
    for part in inner(estimator, downstream=False):
        narrow(part, view)
    return leaving


def pin_choices(estimator: BaseEstimator, fitted: BaseEstimator, columns: Collection[str]) -> None:
    """Write into a pipeline the columns that its steps chose by type, when it was `fitted` to them all.

    A step that finds no column of its type in a subset would fail, where it should be skipped.
    """
    if isinstance(estimator, Pipeline):
        for (_, step), (_, done) in zip(estimator.steps, fitted.steps, strict=True):
            pin_choices(step, done, columns)
    elif isinstance(estimator, ColumnTransformer):
        chosen = {name: found for name, _, found in fitted.transformers_}
        estimator.transformers = [
            (name, step, chosen[name] if callable(c) and _all_among(chosen[name], columns) else c)
            for name, step, c in estimator.transformers
        ]
    elif getattr(estimator, "variables", ...) is None:
        variables = getattr(fitted, "variables_", None)
        if variables and _all_among(variables, columns) and not _has_subjects(estimator):
            estimator.set_params(variables=list(variables))


def _all_among(chosen: Any, columns: Collection[str]) -> bool:
    return isinstance(chosen, list) and all(isinstance(name, str) and name in columns for name in chosen)


def _speaks_of_columns(key: str, value: Any) -> bool:
    if isinstance(value, str):  # but for the likes of "auto", "first" and "pairwise"
        return _parsed(value)[0] is not value or (key in _SUBJECTS and value not in ("all", "auto"))
    return isinstance(value, Collection) and len(value) > 0 and not is_estimator(value)


def _has_subjects(step: BaseEstimator) -> bool:
    return not column_params(step).keys().isdisjoint((*_SUBJECTS, *_SUBJECT_VALUES))


def _is_mask(columns: Any) -> bool:
    return isinstance(columns, Collection) and isinstance(next(iter(columns), None), bool | np.bool_)


def _parsed(value: Any) -> tuple[Any, Callable[[Any], Any]]:
    """A value that the boosters also take as text, such as "(1,0,-1)"; and the way back to its form."""
    if not isinstance(value, str):
        return value, lambda found: tuple(found) if isinstance(value, tuple) else found
    if value.startswith(_BY_NAME):
        return value.removeprefix(_BY_NAME).split(","), lambda names: _BY_NAME + ",".join(names)
    try:
        if ":" in value:  # CatBoost's "age:1,2:-1"
            pairs = (pair.rsplit(":", 1) for pair in value.split(","))
            return {int(k) if k.isdecimal() else k: ast.literal_eval(v) for k, v in pairs}, dict
        found = ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return value, lambda names: names
    return found if isinstance(found, list | tuple) else [found], _nested_lists if "[" in value else tuple


def _nested_lists(values: Any) -> str:
    return str(list(values))


def _narrowed(key: str, value: Any, view: View) -> Any:
    """One parameter's value for the subset."""
    is_text, (value, restore) = isinstance(value, str), _parsed(value)
    found: Any
    if key in _GROUPS:
        found = [keys for keys in map(view.keys, value) if keys]
    elif key in LISTS and not _is_mask(value):
        found = view.keys(value)
    elif isinstance(value, Mapping):
        found = {new: item for column, item in value.items() if (new := view.key(column)) is not None}
    elif key == "mapping":  # an entry for each column, which names it
        found = [entry for entry in value if not isinstance(entry, Mapping) or view.key(entry["col"])]
    elif view.whole is None or view.subset is None:
        found = value
    elif len(value) != len(view.whole):
        raise InputError(
            f"the learner's {key} has {len(value)} values, but the table has {len(view.whole)} columns to "
            "select from. Give one for each, or give them by name."
        )
    else:
        by_name = dict(zip(view.whole, value, strict=True))
        found = [by_name[name] for name in view.subset]
    return found if is_text and not found else restore(found)


def _leaving(step: BaseEstimator, given: Mapping[str, Any], view: View) -> View:
    """The columns after a step. Other libraries' steps, and functions, mostly leave each in its place."""
    kind = type(step).__name__
    if view.whole is None or view.subset is None or isinstance(step, FeatureUnion):
        return view.unknown()
    if "features_to_drop" in given:
        dropped = view.names(given["features_to_drop"])
        whole, subset = ([name for name in side if name not in dropped] for side in (view.whole, view.subset))
        return replace(view, whole=whole, subset=subset)
    if library_of(step) == "sklearn":
        in_place = isinstance(step, OneToOneFeatureMixin) or kind.endswith(("Imputer", "FunctionTransformer"))
    else:
        in_place = not any(
            word in kind for word in ("OneHot", "Binary", "BaseN", "Hashing", "Drop", "Select")
        )
    return view if in_place else view.unknown()


def _narrow_transformer(transformer: ColumnTransformer, view: View) -> View:
    entries, leaving, used = [], [], set[str]()
    for name, step, columns in transformer.transformers:
        by_position = isinstance(columns, slice) or _is_mask(columns)
        if callable(columns) or (view.whole is None and by_position):
            part = view.unknown()
        else:
            part, keys = _part_of(view, columns), view.keys(columns)
            columns = keys[0] if np.isscalar(columns) and keys else keys
            used.update(part.whole or ())
        entries.append((name, step, columns))
        if step != "drop":
            leaving.append(narrow(step, part) if is_estimator(step) else part)
    transformer.transformers = entries
    if transformer.remainder != "drop":
        rest = _part_of(view, [name for name in view.whole or () if name not in used])
        leaving.append(narrow(transformer.remainder, rest) if is_estimator(transformer.remainder) else rest)
    if any(part.whole is None for part in leaving):
        return view.unknown()
    whole = [name for part in leaving for name in part.whole or ()]
    return replace(view, whole=whole, subset=[name for part in leaving for name in part.subset or ()])


def _part_of(view: View, columns: Any) -> View:
    if view.whole is None or view.subset is None:
        return view
    names = view.names(columns)
    if not set(names) <= {*view.whole, *view.absent}:  # an earlier step made them
        return view.unknown()
    return replace(view, whole=names, subset=[name for name in names if name in view.subset])
