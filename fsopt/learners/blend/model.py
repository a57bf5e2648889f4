"""The blend as an estimator. Fitting it assembles a model of scikit-learn's own parts."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, LabelEncoder, OneHotEncoder, StandardScaler
from sklearn.utils import Bunch, Tags
from sklearn.utils._param_validation import Interval, StrOptions

from fsopt.data.splits import systematic_sample
from fsopt.errors import InputError
from fsopt.learners.blend import rules
from fsopt.learners.calibration import with_thresholds
from fsopt.learners.introspection import convert_c_to_alpha
from fsopt.learners.recipe import MAX_CATEGORIES, MIN_OBSERVED_SHARE

# Random features stand in for the kernel, so that the model holds no row. More of them come closer to it; a
# long table gets fewer, as the work grows with the rows times their square.
_FEWEST_FEATURES, _MOST_FEATURES, _FEATURE_CELLS = 500, 4_000, 8_000_000
_MOST_KERNEL_ROWS = 20_000
_SINGLE_RANGE = 1e15  # scikit-learn's boosting holds gradients in single precision
_ITERATIONS = 2_000  # of logistic regression: a light penalty on correlated columns takes many

_AT_LEAST_0, _ABOVE_0 = Interval(Real, 0, None, closed="left"), Interval(Real, 0, None, closed="neither")


class _Blend(BaseEstimator):
    """A weighted mean of a linear model, boosted trees and a kernel model.

    A parameter left at None is chosen on a search's inner folds or, with no search, is that of `DEFAULTS`.
    After `fit`, `plain_` is the same model with nothing of fsopt's in it.
    """

    max_bins = rules.MOST_BINS  # tells the preparation how many categories a column may keep
    _parameter_constraints: ClassVar = {
        **{member: [_AT_LEAST_0, None] for member in rules.MEMBERS},
        **{name: [_ABOVE_0, None] for name in ("linear_penalty", "kernel_penalty", "kernel_gamma")},
        "trees": [Interval(Integral, 1, None, closed="left"), None],
        "leaves": [Interval(Integral, 2, None, closed="left"), None],
        "class_weight": [StrOptions({"balanced"}), None],
    }

    def __init__(
        self,
        *,
        linear: float | None = None,  # each member's weight
        boosted: float | None = None,
        kernel: float | None = None,
        linear_penalty: float | None = None,
        trees: int | None = None,
        leaves: int | None = None,
        kernel_penalty: float | None = None,
        kernel_gamma: float | None = None,  # times the columns' summed variance
        kernel_slope: float | None = None,  # with the shift, it turns the kernel's fit into probabilities
        kernel_shift: float | None = None,
        class_weight: str | None = None,  # "balanced" moves the thresholds, and leaves the fit alone
        categorical: list[bool] | None = None,
        random_state: int | None = None,
    ) -> None:
        self.linear, self.boosted, self.kernel = linear, boosted, kernel
        self.linear_penalty, self.trees, self.leaves = linear_penalty, trees, leaves
        self.kernel_penalty, self.kernel_gamma = kernel_penalty, kernel_gamma
        self.kernel_slope, self.kernel_shift = kernel_slope, kernel_shift
        self.class_weight, self.categorical, self.random_state = class_weight, categorical, random_state

    def _validate_params(self) -> None:
        super()._validate_params()
        if all(getattr(self, member) == 0 for member in rules.MEMBERS):
            raise InputError(f"blend needs a weight above 0 for one of {', '.join(rules.MEMBERS)}.")

    def fit(self, X: Any, y: Any, sample_weight: np.ndarray | None = None) -> Self:
        self._validate_params()
        X, y, weights = np.asarray(X, dtype=float), np.asarray(y), sample_weight
        if weights is not None:
            X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0] / weights[weights > 0].mean()
        params = rules.settled(self.get_params(), *X.shape)
        fitters = {"linear": self._linear, "boosted": self._boosted, "kernel": self._kernel}
        members = {name: fit(X, y, weights, params) for name, fit in fitters.items() if params[name]}
        self.plain_ = _voting(members, [params[name] for name in members])
        if is_classifier(self):
            self.classes_, codes = np.unique(y, return_inverse=True)
            if self.class_weight == "balanced":
                counts = np.bincount(codes, weights)
                self.plain_ = with_thresholds(self.plain_, counts / counts.sum())
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self.plain_.predict(np.asarray(X, dtype=float))

    def _codes(self, X: np.ndarray) -> np.ndarray:
        """The mask of the columns that hold categories' codes."""
        return np.zeros(X.shape[1], bool) if self.categorical is None else np.array(self.categorical, bool)

    def _design(self, X: np.ndarray) -> BaseEstimator:
        """The unfitted transformer to standardised numbers and an indicator for each category."""
        numbers = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(copy=False))
        if not (codes := self._codes(X)).any():
            return numbers
        indicators = OneHotEncoder(
            handle_unknown="infrequent_if_exist", max_categories=MAX_CATEGORIES, sparse_output=False
        )
        parts = [("numbers", numbers, ~codes), ("indicators", indicators, codes)]
        return ColumnTransformer([(name, step, mask.nonzero()[0].tolist()) for name, step, mask in parts])

    def _linear(self, X: np.ndarray, y: np.ndarray, weights: Any, params: dict[str, Any]) -> BaseEstimator:
        steps, penalty = [("design", self._design(X))], params["linear_penalty"]
        if is_classifier(self):
            steps += [("tame", FunctionTransformer(np.arcsinh)), ("model", _logistic(penalty))]
        else:
            steps += [("model", Ridge(penalty))]
        return Pipeline(steps).fit(X, y, model__sample_weight=weights)

    def _boosted(self, X: np.ndarray, y: np.ndarray, weights: Any, params: dict[str, Any]) -> BaseEstimator:
        valued = (~np.isnan(X)).mean(axis=0) >= MIN_OBSERVED_SHARE  # scikit-learn cannot bin the others
        if not valued.any():
            return self._linear(X, y, weights, params)
        model = rules.boosting(X, self._codes(X), is_classifier(self), self.random_state)
        model.set_params(max_iter=params["trees"], max_leaf_nodes=params["leaves"])
        if not valued.all():
            model.set_params(categorical_features=self._codes(X)[valued].tolist())
        if not is_classifier(self) and not 1 / _SINGLE_RANGE < y.std() < _SINGLE_RANGE:
            model = TransformedTargetRegressor(model, transformer=StandardScaler(), check_inverse=False)
        if valued.all():
            return model.fit(X, y, sample_weight=weights)
        columns = ColumnTransformer([("valued", "passthrough", valued.nonzero()[0].tolist())])
        return Pipeline([("columns", columns), ("model", model)]).fit(X, y, model__sample_weight=weights)

    def _kernel(self, X: np.ndarray, y: np.ndarray, weights: Any, params: dict[str, Any]) -> BaseEstimator:
        """Ridge regression on random Fourier features (Rahimi and Recht 2007)."""
        design = self._design(X).fit(X)
        classes, targets = np.unique(y, return_inverse=True) if is_classifier(self) else (None, y)
        rows = systematic_sample(targets, _MOST_KERNEL_ROWS, self.random_state)
        tame = FunctionTransformer(np.arcsinh, kw_args={"dtype": "float32"})
        tamed = tame.fit_transform(design.transform(X[rows]))
        sampler = RBFSampler(
            gamma=params["kernel_gamma"] / (float(tamed.var(axis=0).sum()) or 1),
            n_components=int(np.clip(_FEATURE_CELLS // len(rows), _FEWEST_FEATURES, _MOST_FEATURES)),
            random_state=self.random_state,
        )
        features = sampler.fit_transform(tamed).astype(float)
        head = Ridge(params["kernel_penalty"] * max(1, len(rows) / rules.KERNEL_ROWS), copy_X=False)
        fitted = targets[rows] if classes is None else targets[rows, None] == np.arange(len(classes))
        head.fit(features, fitted.astype(float), sample_weight=None if weights is None else weights[rows])
        if classes is not None:
            counts = np.bincount(targets, weights)
            head = _linked(head, classes, counts / counts.sum(), params)
        return Pipeline([("design", design), ("tame", tame), ("features", sampler), ("model", head)])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class BlendClassifier(ClassifierMixin, _Blend):
    def predict_proba(self, X: Any) -> np.ndarray:
        return self.plain_.predict_proba(np.asarray(X, dtype=float))


class BlendRegressor(RegressorMixin, _Blend):
    pass


def _logistic(penalty: float) -> LogisticRegression:
    model = LogisticRegression(C=1 / penalty, max_iter=_ITERATIONS)
    convert_c_to_alpha(model)
    return model


def _linked(ridge: Ridge, classes: np.ndarray, shares: np.ndarray, params: dict[str, Any]) -> BaseEstimator:
    """The logistic model whose logits are `slope * (ridge's fit - shares) + shift * log(shares)`."""
    slope, shift = params["kernel_slope"], params["kernel_shift"]
    coefficients, intercepts = (
        slope * ridge.coef_,
        slope * (ridge.intercept_ - shares) + shift * np.log(shares),
    )
    if len(classes) == 2:
        coefficients, intercepts = np.diff(coefficients, axis=0), np.diff(intercepts)
    model = _logistic(ridge.alpha)
    model.coef_, model.intercept_ = coefficients, intercepts
    model.classes_, model.n_features_in_ = classes, ridge.n_features_in_
    return model


def _voting(members: dict[str, BaseEstimator], weights: list[float]) -> BaseEstimator:
    """The weighted mean of fitted members. Its own `fit` could not hand row weights to a pipeline."""
    first, *others = members.values()
    if not others:
        return first
    if is_classifier(first):
        voting = VotingClassifier(list(members.items()), voting="soft", weights=weights)
        voting.le_, voting.classes_ = LabelEncoder().fit(first.classes_), first.classes_
    else:
        voting = VotingRegressor(list(members.items()), weights=weights)
    voting.estimators_, voting.named_estimators_ = list(members.values()), Bunch(**members)
    return voting
