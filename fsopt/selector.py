"""`FeatureSelector`, the scikit-learn transformer."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import Tags
from sklearn.utils._set_output import _get_output_config
from sklearn.utils.validation import check_is_fitted, validate_data

from fsopt.algorithms import driver
from fsopt.algorithms.final_model import final_model, model_notes
from fsopt.algorithms.registry import find_algorithm
from fsopt.config.arguments import read_arguments
from fsopt.config.layers import keys_of, parse_keys, sort_keys
from fsopt.data.arrays import as_table, check_size, column_names
from fsopt.data.dataset import Dataset, Feature, as_frame
from fsopt.data.frames import as_array, as_frame_like, as_pandas
from fsopt.data.match import to_matrix
from fsopt.data.read_options import CellOptions, ReadOptions
from fsopt.data.splits import Split
from fsopt.data.table import format_list
from fsopt.errors import InputError
from fsopt.learners.global_config import default_sklearn_config
from fsopt.learners.introspection import safe_clone
from fsopt.learners.recipe import Recipe
from fsopt.report.verdict import leak_warning
from fsopt.scoring.problem import Selection


class FeatureSelector(SelectorMixin, BaseEstimator):
    """Feature selector that searches for the subset of columns on which a learner scores best.

    Parameters
    ----------
    algorithm : str or function, default="auto"
        A name that `fsopt algorithms` lists, or a function `(problem, settings, rng) -> Selection`.
    settings : dict, optional
        Keys as in a config, such as `max_features`; also the dataset keys, such as `task`, `ignore`, `group`
        and `missing`. `fit` warns if it sets a column aside, such as an identifier, or keeps a likely leak.
    estimator : estimator or pipeline, optional
        The learner that scores subsets; by default the algorithm's. It receives the columns of `X` unscaled.
        Missing values are imputed and categories encoded only if it cannot handle them.
    scoring : str or callable, optional
        A metric's name, or a scorer. By default accuracy; balanced accuracy if a class is rare; R2 for
        regression.
    cv : int, "loo", splitter or iterable of (train, test), optional
        The inner cross-validation folds; by default five, shuffled and stratified (three for
        `auto` on over 600 rows).
    n_jobs : int, optional
        The number of cores that score candidates. It changes no result.
    random_state : int, generator or None, default=0
        Seeds the folds and the search.

    Attributes
    ----------
    support_ : ndarray of bool
        The mask of the selected columns.
    ranking_ : ndarray of int
        A rank for every column: 1 for those selected, as in `RFE`, and the last for those set aside.
    estimator_ : Pipeline
        The tuned learner, fitted to the kept columns. It takes the output of `transform`. Unless you gave
        an `estimator`, its probabilities are calibrated.
    best_params_ : dict
        The tuned parameters, by scikit-learn's names.
    search_score_ : float
        The kept columns' score on the inner folds. It is optimistic: to estimate the score on unseen
        rows, cross-validate a pipeline that holds this selector.
    metric_ : str
        The metric of that score.
    fitness_ : float
        The objective's value, which combines the score and the size of the subset.
    history_ : History
        The search's improvements (`steps`), and the Pareto `front` of score against size.
    n_evaluations_ : int
        Candidates proposed, repeats included.
    details_ : dict
        Algorithm-specific results, such as a filter's weights.
    notes_ : list of str
        The notes about the data and the search that `fsopt select` would print.
    """

    __metadata_request__fit: ClassVar = {"groups": True, "times": True, "sample_weight": True}

    def __init__(
        self,
        algorithm: str | Callable[..., Selection] = "auto",
        *,
        settings: Mapping[str, Any] | None = None,
        estimator: BaseEstimator | None = None,
        scoring: str | Callable[..., float] | None = None,
        cv: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.algorithm = algorithm
        self.settings = settings
        self.estimator = estimator
        self.scoring = scoring
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None, times: Any = None, **params: Any) -> Self:
        """Search for the columns to keep.

        Rows that share a value of `groups` stay on one side of each split. With `times`, one for each row, a
        fold is trained only on rows that come before its test rows. `sample_weight`, the only other
        parameter, weights the rows in both fitting and scoring.
        """
        if unknown := min(params.keys() - {"sample_weight"}, default=None):
            raise TypeError(f"FeatureSelector.fit takes groups, times and sample_weight, not {unknown!r}.")
        if y is None:
            raise InputError("FeatureSelector requires y to be passed, but the target y is None.")
        check_size(X)
        algorithm, seed = find_algorithm(self.algorithm), _seed(self.random_state)
        by_row = {"groups": groups, "times": times, "weights": params.get("sample_weight")}
        keys, given = self._merged_settings(), self._splits_given
        self._missing = parse_keys(CellOptions, sort_keys(keys, keys_of(CellOptions))[0]).missing
        with default_sklearn_config():
            X = self._validate_input(as_pandas(X), reset=True)
            data, setup = read_arguments(X, y, algorithm, keys, seed, splits_given=given, **by_row)
            if data.set_aside:
                reasons = [note for note in data.notes if any(repr(name) in note for name in data.set_aside)]
                aside = format_list(map(repr, data.set_aside))
                warnings.warn(" ".join([f"FeatureSelector sets aside {aside}.", *reasons[:8]]), stacklevel=2)
            settings = setup.settings
            splits = self._splits(data, X, groups) if given else setup.inner_splits(data)
            outcome = driver.search(algorithm, settings, data, splits, setup.search_rng(), self.n_jobs)
            model, _ = final_model(settings, data, outcome.mask, outcome.params, seed)
        chosen, recipe = data.columns(outcome.mask), settings.recipe(data)
        for sentence in leak_warning([name for name in data.leaks if name in chosen.names], scores=False):
            warnings.warn(sentence, stacklevel=2)
        self.estimator_ = Pipeline([("read", _input_step(recipe, chosen, self._missing)), *model.steps])
        for _, step in self.estimator_.steps[:-1]:
            if hasattr(step, "set_output"):  # pinned, so that a later `set_config` cannot change it
                step.set_output(transform="default")
        ranks = dict(zip(data.names, np.asarray(outcome.ranking).tolist(), strict=True))
        last = max(ranks.values()) + 1
        self.ranking_ = np.array([ranks.get(name, last) for name in column_names(X)])
        self.support_, self.best_params_ = np.isin(column_names(X), chosen.names), outcome.params
        self.search_score_, self.fitness_ = outcome.score, outcome.fitness
        self.metric_ = settings.find_metric(data).name
        self.history_, self.n_evaluations_ = outcome.history, outcome.evaluations
        self.details_, self.notes_ = dict(outcome.details), [*data.notes, *setup.notes, *outcome.notes]
        self.notes_ += model_notes(recipe, outcome.params)
        return self

    def transform(self, X: Any) -> Any:
        """Reduce X to the selected columns, leaving their values unchanged."""
        check_is_fitted(self)
        output_type = _get_output_config("transform", self)["dense"]
        if output_type == "polars" and type(X).__module__.startswith("polars."):
            self._validate_input(as_pandas(X.head(0)), reset=False)
            return X[:, self.get_support(indices=True).tolist()]
        X = self._validate_input(as_pandas(X), reset=False)
        if not isinstance(X, pd.DataFrame):
            return X[:, self.support_]
        kept = X.iloc[:, self.support_]
        return as_array(kept) if output_type == "default" else kept

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A name such as `settings__max_features` changes one setting, for a grid search."""
        nested = {key: params.pop(key) for key in list(params) if key.startswith("settings__")}
        super().set_params(**params)
        for key, value in nested.items():
            self.settings = _with_value(self.settings, key.split("__")[1:], value)
        return self

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the selected columns, as they were given to `fit`; as text for polars output."""
        check_is_fitted(self)
        if input_features is not None or self._odd_names is None:
            return super().get_feature_names_out(input_features)
        is_polars = _get_output_config("transform", self)["dense"] == "polars"
        names = self._odd_names.map(str) if is_polars else self._odd_names
        return names.to_numpy(dtype=object)[self.support_]

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def _validate_input(self, X: Any, *, reset: bool) -> Any:
        """Return X as a frame, array or sparse matrix, after recording (`reset`) or checking its columns."""
        # scikit-learn tracks feature names only if they are unique strings.
        is_frame = isinstance(X, pd.DataFrame)
        odd_names = is_frame and not (X.columns.is_unique and X.columns.inferred_type == "string")
        if reset:
            self._odd_names: pd.Index | None = X.columns if odd_names else None
        if not isinstance(X, pd.DataFrame):
            if isinstance(X, np.ndarray) and X.dtype.kind == "O" and X.ndim == 2:
                X = as_array(pd.DataFrame(X, dtype=object))
            finite = False if self._missing else "allow-nan"  # `missing` may list infinity
            options = {"dtype": None, "accept_sparse": "csr", "ensure_all_finite": finite}
            return validate_data(self, X, reset=reset, ensure_min_samples=2 if reset else 1, **options)
        validate_data(self, np.empty((1, X.shape[1])) if odd_names else X, reset=reset, skip_check_array=True)
        if self._odd_names is not None and not X.columns.equals(self._odd_names):
            raise InputError("X must have the columns that it had in fit, in the same order.")
        return X

    def _merged_settings(self) -> dict[str, Any]:
        """`settings`, merged with the equivalent parameters `estimator`, `scoring` and `cv`."""
        if not isinstance(self.settings or {}, Mapping):
            example = "such as {'max_features': 5}"
            raise InputError(f"settings must be a dict, {example}; got {self.settings!r}.")
        (given,) = sort_keys(self.settings or {})
        for parameter, key, value in (
            ("estimator", "learner", self.estimator),
            ("scoring", "metric", self.scoring),
            ("cv", "inner_folds", None if self._splits_given else self.cv),
        ):
            if value is not None and given.setdefault(key, value) is not value:
                raise InputError(f"`{parameter}` and settings[{key!r}] set the same thing. Give only one.")
        return given

    @property
    def _splits_given(self) -> bool:
        return not (self.cv is None or isinstance(self.cv, Integral | str))

    def _splits(self, data: Dataset, X: Any, groups: Any) -> list[Split]:
        if data.times is not None:
            raise InputError("`times` needs `cv` to be a number of folds: given splits would ignore it.")
        self._materialize_cv()
        rows = np.arange(data.n_rows)
        try:
            return [(rows[a], rows[b]) for a, b in check_cv(self.cv).split(X, data.labels, groups)]
        except IndexError as error:
            raise InputError(f"the splits of `cv` do not fit the {data.n_rows} rows of X: {error}") from error

    def _materialize_cv(self) -> None:
        """Replace a generator of splits with a list, as a generator can be neither reused nor cloned."""
        if isinstance(self.cv, Iterator):
            self.cv = list(self.cv)

    def __sklearn_clone__(self) -> Self:
        self._materialize_cv()
        return super().__sklearn_clone__()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.input_tags.string = tags.input_tags.categorical = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _seed(random_state: Any) -> int:
    """Convert `random_state` to a seed. None draws fresh entropy, never NumPy's global generator."""
    if isinstance(random_state, Integral):
        return int(random_state)
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    return int(np.random.default_rng(random_state).integers(2**31))


def _with_value(settings: Any, path: list[str], value: Any) -> Any:
    """A copy of nested settings with one value changed. The path may pass through a learner."""
    if not path:
        return value
    if hasattr(settings, "set_params"):
        return safe_clone(settings).set_params(**{"__".join(path): value})
    known = {"name": settings} if isinstance(settings, str) else dict(settings or {})
    return known | {path[0]: _with_value(known.get(path[0]), path[1:], value)}


def _input_step(recipe: Recipe, chosen: Dataset, missing: tuple[str, ...]) -> FunctionTransformer:
    """The pipeline step that converts the output of `transform` to the format the learner was fitted on."""
    if recipe.inputs(empty := chosen.rows(np.arange(0))) is empty.original_X:
        return FunctionTransformer(_as_given, kw_args={"example": empty.original_X})
    form = {"features": chosen.features, "named": recipe.encoding == "native", "missing": missing}
    return FunctionTransformer(_as_fitted, kw_args=form)


def _as_given(X: Any, example: Any) -> Any:
    _check_width(X := as_pandas(X), example.shape[1])
    if isinstance(example, pd.DataFrame):
        return as_frame_like(X, example)
    return as_array(X) if isinstance(X, pd.DataFrame) else X


def _as_fitted(X: Any, features: tuple[Feature, ...], named: bool, missing: tuple[str, ...]) -> Any:
    """Encode the selected columns, matched by position, like `Dataset.X` or (if `named`) its DataFrame."""
    _check_width(X, len(features))
    table = as_table(X)
    table.header = [feature.name for feature in features]
    table.options = ReadOptions(case="keep", missing=missing)
    matrix, _ = to_matrix(table, features)
    return as_frame(matrix, features) if named else matrix


def _check_width(X: Any, kept: int) -> None:
    if len(shape := np.shape(X)) == 2 and shape[1] != kept:
        raise InputError(f"X has {shape[1]} columns; estimator_ takes the {kept} that transform keeps.")
