"""Fits the blend's three members to one set of training rows, on any subset of its features."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from fsopt.data.splits import systematic_sample
from fsopt.learners.blend.model import (
    Blend,
    BoostedTrees,
    KernelModel,
    LinearModel,
    Member,
    TargetScale,
    fourier_features,
)
from fsopt.learners.boosting.bins import Bins
from fsopt.learners.boosting.booster import Booster, BoostingResult
from fsopt.learners.encoding import (
    MIN_CATEGORY_ROWS,
    MIN_FOLD_CATEGORY_ROWS,
    Encoded,
    fit_encoder,
    round_outwards,
    supported_range,
)
from fsopt.learners.fold import Fold
from fsopt.learners.linear.solvers import logistic_solver, ridge_solver

STAGE = 10  # boosting keeps its predictions for the test rows after every so many trees
_MIN_LEAF_ROWS = (5, 20)  # a leaf needs a thirtieth of the rows, within these limits
_ROWS_PER_RANDOM_FEATURE = 8  # the kernel model gains little from more, and learns from a sample
_PENALTY_ROWS = 800  # above this many rows the kernel's penalty grows in step with them
_POSITIVE_FLOOR = 1e-3  # times its mean: the least prediction of a target that is never negative


class EncodedFold:
    """A fold, encoded once. The methods take a mask over its features, and the blend's parameters."""

    def __init__(self, fold: Fold, seed: Any) -> None:
        X, y, groups, weights = fold.X_train, fold.y_train, fold.groups, np.ones(len(fold.y_train))
        if fold.weights is not None:
            used = fold.weights > 0
            X, y, weights = X[used], y[used], fold.weights[used] / fold.weights[used].mean()
            groups = None if groups is None else groups[used]
        self.y, self.weights, self.classes, self.seed = y, weights, fold.classes, seed
        self.target_scale = cache(partial(_fit_target_scale, y, weights))  # for a `log_offset`
        self._sample = cache(partial(systematic_sample, y, seed=seed))  # of a size
        targets = self.targets(0)
        self.prior = np.zeros(1) if self.classes is None else weights @ targets / len(y)
        categorical = np.zeros(X.shape[1], bool) if fold.categorical is None else fold.categorical
        min_rows = MIN_FOLD_CATEGORY_ROWS if len(fold.X_test) else MIN_CATEGORY_ROWS
        self.encoder, self.X = fit_encoder(X, categorical, targets, weights, groups, min_rows)
        self.X_test = self.encoder.transform(fold.X_test)

    def fit(self, mask: np.ndarray, params: Mapping[str, Any]) -> Blend:
        """The blend, for a value of each parameter. It takes the encoded `columns(mask)`."""
        offset, members = params["log_offset"], dict[str, Member]()
        if params["linear"]:
            members["linear"] = self.linear(mask, params["linear_arcsinh"], offset)(params["linear_penalty"])
        if params["boosted"]:
            result = self.boost(mask, params["trees"], params["leaves"], offset, keep_trees=True)
            members["boosted"] = self._trees(mask, result)
        if params["kernel"]:
            solve = self.kernel(mask, params["kernel_gamma"], params["kernel_features"], offset)
            model = solve(params["kernel_penalty"])
            members["kernel"] = self._with_logits(model, params["kernel_slope"], params["kernel_shift"])
        weights = np.array([params[name] for name in members], float)
        weights *= (1 - params["shrinkage"]) / weights.sum()
        scale = self.target_scale(offset) if self.classes is None else None
        return Blend(list(members.values()), weights, self.prior, scale, params["smearing"])

    def columns(self, mask: np.ndarray) -> np.ndarray:
        """The mask of the encoded columns of these features."""
        return np.asarray(mask[self.encoder.feature_of])

    def test_rows(self, mask: np.ndarray) -> Encoded:
        return self.X_test.take(self.columns(mask))

    def targets(self, log_offset: float, y: np.ndarray | None = None) -> np.ndarray:
        """What the members should predict for `y`, by default that of the training rows."""
        y = self.y if y is None else y
        if self.classes is None:
            return self.target_scale(log_offset).transform(y)[:, None]
        return np.eye(len(self.classes))[y]

    def linear(self, mask: np.ndarray, arcsinh: bool, log_offset: float) -> Callable[[float], LinearModel]:
        """Ridge or logistic regression, as a function of its penalty."""
        X = (self.X.compressed if arcsinh else self.X.standardised)[:, self.columns(mask)].astype(float)
        bounds = None
        if log_offset:
            limits = self.encoder.scaling.limits().take(self.columns(mask))
            ranges = round_outwards(X.min(axis=0), X.max(axis=0))
            bounds = np.array([*(limits.compressed if arcsinh else limits.standardised), *ranges])
        if self.classes is None:
            solve = ridge_solver(X, self.targets(log_offset), self.weights)
        else:
            solve = logistic_solver(X, self.y, len(self.classes), self.weights)
        return cache(lambda penalty: LinearModel(*solve(penalty), arcsinh, bounds))

    def kernel(
        self, mask: np.ndarray, gamma: float, n_random: int, log_offset: float
    ) -> Callable[[float], KernelModel]:
        """Kernel ridge regression on the targets or the classes' indicators, as a function of its penalty."""
        rows, half = self._sample(_ROWS_PER_RANDOM_FEATURE * n_random), n_random // 2
        X = self.X.compressed[:, self.columns(mask)][rows]
        variance = float(X.var(axis=0).sum()) or 1
        frequencies = _normal_draws(X.shape[1], half, self.seed) * np.float32(np.sqrt(2 * gamma / variance))
        features = fourier_features(X, frequencies)
        solve = ridge_solver(features, self.targets(log_offset)[rows], self.weights[rows])
        # The features' inner product is the kernel multiplied by the number of frequencies.
        factor = half * max(1, len(X) / _PENALTY_ROWS)
        ceiling = self.target_scale(log_offset).largest if log_offset and self.classes is None else np.inf
        return lambda penalty: KernelModel(frequencies, *solve(penalty * factor), ceiling)

    def _with_logits(self, model: KernelModel, slope: float, shift: float) -> KernelModel:
        """For classes, the model whose logits are `slope * (fit - prior) + shift * log(prior)`."""
        if self.classes is None:
            return model
        intercept = slope * (model.intercept - self.prior) + shift * log_shares(self.prior)
        return replace(model, coef=np.float32(slope) * model.coef, intercept=intercept)

    def boost(
        self, mask: np.ndarray, trees: int, leaves: int, log_offset: float, *, keep_trees: bool = False
    ) -> BoostingResult:
        """Gradient boosting, with the test rows' staged predictions and each encoded column's gain."""
        y = self.targets(log_offset)[:, 0] if self.classes is None else self.y
        kind = HistGradientBoostingRegressor if self.classes is None else HistGradientBoostingClassifier
        estimator = kind(
            learning_rate=0.1 if len(self.prior) <= 2 else 0.2,  # each class needs a tree per iteration
            max_iter=trees,
            max_leaf_nodes=leaves,
            min_samples_leaf=int(np.clip(len(y) // 30, *_MIN_LEAF_ROWS)),
            l2_regularization=1.0,
            max_features=0.5,  # so that correlated columns all get a turn
            early_stopping=False,
            random_state=self.seed,
        )
        fold = Fold(self.X.binned, y, self.X_test.binned, self.classes, self.weights)
        booster, (bins, _) = Booster(estimator, fold), self._bins
        return booster.fit(self.columns(mask), every=STAGE, bins=bins, keep_trees=keep_trees)

    @cached_property
    def _bins(self) -> tuple[Bins, np.ndarray]:
        """The bins for boosting, without those that no training row is in; and each bin's new number.

        That makes a column of few values cheap. An empty bin joins the nearest one that has rows.
        """
        binned = np.concatenate([self.X.binned, self.X_test.binned]).T
        columns, numbers = np.arange(len(binned))[:, None], np.arange(1 + int(self.encoder.scaling.n_bins[0]))
        is_used = np.zeros((len(binned), len(numbers)), bool)
        is_used[columns, self.X.binned.T] = True
        is_used[:, 0] = False  # the bin for missing values keeps its number
        below = np.maximum.accumulate(np.where(is_used, numbers, -len(numbers)), axis=1)
        above = np.minimum.accumulate(np.where(is_used, numbers, 3 * len(numbers))[:, ::-1], axis=1)[:, ::-1]
        renumbered = (is_used.cumsum(axis=1) + (above - numbers < numbers - below)).clip(1).astype(np.uint8)
        renumbered[:, 0] = 0
        codes = np.ascontiguousarray(renumbered[columns, binned])
        return Bins(codes, len(self.y), np.zeros(len(codes), bool)), renumbered

    def _trees(self, mask: np.ndarray, result: BoostingResult) -> BoostedTrees:
        parent, column, last_left, missing_goes_left, is_left = np.moveaxis(result.splits, -1, 0)
        threshold = np.count_nonzero(self._bins[1][column] <= last_left[..., None], axis=-1) - 1
        return BoostedTrees(
            baseline=result.baseline,
            output=np.resize(result.tree_outputs, len(parent)),
            parent=parent.astype(np.min_scalar_type(-parent.shape[1] - 1)),
            column=(self.columns(mask).cumsum() - 1)[column].clip(0),
            threshold=threshold.clip(0).astype(np.uint8),
            missing_goes_left=missing_goes_left > 0,
            is_left=is_left > 0,
            value=result.leaf_values,
        )


def log_shares(shares: np.ndarray) -> np.ndarray:
    """Their logarithms. That of a class without training rows is finite, but gives it no probability."""
    return np.asarray(np.log(shares.clip(1e-300)))


def _fit_target_scale(y: np.ndarray, weights: np.ndarray, log_offset: float) -> TargetScale:
    """The logarithm is that of `y + log_offset * mean`, after a shift if `y` has negative values."""
    origin, floor = np.nan, _POSITIVE_FLOOR * y.mean() if y.min() >= 0 else -np.inf
    if log_offset and np.ptp(y):
        zero = 0 if y.min() >= 0 else y.mean() - _round_up((y.mean() - y.min()) / y.std()) * y.std()
        origin = zero - log_offset * (y.mean() - zero)
        y = np.log(y - origin)
    (low,), (high,) = supported_range(np.sort(y)[None])
    if low == high:  # nearly all rows have one value, so the others are what there is to learn
        low, high = y.min(), y.max()
    y = y.clip(low, high)
    mean = np.average(y, weights=weights)
    std = np.sqrt(np.average((y - mean) ** 2, weights=weights)) or 1
    below, above, largest = (_round_up(abs(end - mean) / std) for end in (low, high, y.max()))
    return TargetScale(origin, mean, std, -below, above, largest, floor)


def _round_up(deviations: float) -> float:
    """To the next hundredth, so that a stored number does not give a row's target away."""
    return float(np.rint(100 * deviations + 1) / 100)


@lru_cache(4)
def _normal_draws(n_columns: int, count: int, seed: Any) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal((n_columns, count), np.float32)
