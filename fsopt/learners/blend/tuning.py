"""Chooses the blend's parameters and weights by the members' out-of-fold predictions (stacking)."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import cycle, product
from typing import Any

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import kl_div, log_softmax

from fsopt.learners.blend.members import STAGE, EncodedFold, log_shares
from fsopt.learners.blend.model import link
from fsopt.learners.blend.params import DEFAULTS, MEMBERS, given_params, useful_members

# The values that each parameter steps through, for as long as the loss falls.
_GRIDS: dict[str, list[Any]] = {
    "log_offset": [0.001, 0.1, 1.0],
    "linear_penalty": [float(f"{10 ** (half / 2):.3g}") for half in range(-12, 11)],
    "kernel_penalty": [float(f"{10 ** (half / 2):.3g}") for half in range(-6, 3)],
    "kernel_gamma": [2.0**power for power in range(-5, 3)],
    "leaves": [5, 12, 30],
}
_WEAK_PENALTY = 1e-4  # lets the linear model use the small difference between two collinear columns
_ROWS_PER_COLUMN = 10  # that such a penalty needs
_MIN_SKEWNESS = 0.5  # a less skewed target is never fitted as a logarithm
_MIN_TREES = 40  # the best number on a few folds is a noisy guess, and too few cost more than too many
_MAX_TREES, _MAX_TREES_IN_ALL = 150, 600  # per class and for all classes, while subsets are compared
_MAX_FEATURES_TO_TUNE_LEAVES = 200
# Random features while subsets are compared, and for the chosen one. A short table can afford more.
_RANDOM_FEATURE_CELLS, _RANDOM_FEATURES = np.array([100_000, 1_000_000]), ([256, 512], [768, 2048])

# Losses are squared errors, as a share of the target's variance.
_MIN_GAIN = 1e-4  # of a step on a grid
_TREES_TOLERANCE = 1e-3  # fewer trees are preferred if they lose less than this
_WEIGHTS_PRIOR = 4  # the precision of a Gaussian prior that pulls the weights towards equal ones
_MIN_WEIGHT = 0.05  # a member with less is dropped
_LUCK = 6  # the likelihood-ratio statistic that choosing and tuning reach on about one noise table in ten
_MAX_SHRINKAGE = 0.95  # below 1, so that the members still rank the rows
_LINK_PRIOR = np.array([0.03, 1])  # the same for the kernel's slope and shift; separable classes need it

Params = dict[str, Any]


class Tuner:
    """Tunes the parameters that are not given, on folds that may each have their own subset of features.

    If each subset was chosen on its fold's training rows, the tuning allows for the optimism of choosing.
    Each call starts from the values that the last one found.
    """

    def __init__(
        self,
        folds: Sequence[EncodedFold],
        y_tests: Sequence[np.ndarray],
        test_weights: np.ndarray,
        given: Mapping[str, Any],
    ) -> None:
        self._folds, self._y_tests, self._given = folds, y_tests, given_params(given)
        self._row_weights = test_weights / (test_weights.mean() or 1)
        self._priors = np.repeat([fold.prior for fold in folds], [len(y) for y in y_tests], axis=0)
        self._params = DEFAULTS | self._given
        self._max_trees = min(_MAX_TREES, max(2, _MAX_TREES_IN_ALL // STAGE // len(folds[0].prior)) * STAGE)
        self._kernel_moves = cycle(product(["kernel_gamma", "kernel_penalty"], [1, -1]))
        self._idle: set[str] = set()  # the members that the last call fitted in vain; they skip a call
        self._has_tuned_kernel = self._has_tuned_scale = False

    def __call__(
        self, masks: np.ndarray, *, thorough: bool, start: Params | None = None
    ) -> tuple[Params, list[np.ndarray]]:
        """The best parameters for a mask per fold, and each fold's predictions with them."""
        self._params = dict(start or self._params)
        allowed = [member for member in MEMBERS if self._given.get(member, 1)]
        useful = useful_members(len(self._folds[-1].y), int(masks[-1].sum()))
        members = [
            member
            for member in allowed
            if member in self._given or (member in useful and (thorough or member not in self._idle))
        ] or allowed[:1]
        linear = self._tune_linear(masks, thorough)  # it also chooses the target's scale
        rounds = {
            "linear": iter([linear]),
            "boosted": self._tune_boosted(masks, thorough),
            "kernel": self._tune_kernel(masks, thorough),
        }
        predictions = {member: next(rounds[member]) for member in members}
        mean = self._tune_weights(predictions)
        if thorough:  # the second round is costly, so it is only for the members that have earned a weight
            earned = [member for member in members if self._params[member]]
            mean = self._tune_weights({name: next(rounds[name], predictions[name]) for name in earned})
        params, blended = self._params, self._by_fold(mean)
        self._idle = {member for member in members if member != "linear" and not params[member]}
        if self._folds[0].classes is None:
            params |= {"smearing": self._smearing(blended, params["log_offset"])} | self._given
            blended = self._in_target_units(blended, params["log_offset"], params["smearing"])
        return dict(params), blended

    def _tune_linear(self, masks: np.ndarray, thorough: bool) -> np.ndarray:
        tests = [fold.test_rows(mask) for fold, mask in zip(self._folds, masks, strict=True)]

        @cache
        def solvers(arcsinh: bool, log_offset: float) -> list[Any]:
            pairs = zip(self._folds, masks, strict=True)
            return [fold.linear(mask, arcsinh, log_offset) for fold, mask in pairs]

        def predict(params: Params) -> np.ndarray:
            fits = zip(solvers(params["linear_arcsinh"], params["log_offset"]), tests, strict=True)
            return np.concatenate([solve(params["linear_penalty"]).predict(test) for solve, test in fits])

        def deviance(params: Params) -> float:
            """Poisson's: it compares scales in the target's units, and a few large values do not rule it."""
            fits, offset = self._by_fold(predict(params)), params["log_offset"]
            y = np.concatenate(self._y_tests)
            predicted = np.concatenate(self._in_target_units(fits, offset, self._smearing(fits, offset)))
            y, predicted = (np.array([y, predicted]) - min(0, y.min())) / (y.std() or 1)
            return float(np.average(kl_div(y, predicted.clip(y.mean() / 100)), weights=self._row_weights))

        def loss(params: Params) -> float:
            return float(self._loss(predict(params)))

        self._set_targets()
        steps = [("linear_penalty", 1), ("linear_penalty", -1)]
        self._descend(loss, steps)
        start = self._params["linear_penalty"]
        changes: list[Params] = [{"linear_arcsinh": not self._params["linear_arcsinh"]}]
        if _ROWS_PER_COLUMN * tests[-1].binned.shape[1] <= len(self._folds[-1].y):
            changes.append({"linear_arcsinh": False, "linear_penalty": _WEAK_PENALTY})
        changes.append({"linear_penalty": max(1.0, start)})
        if self._try(loss, changes):
            self._descend(loss, steps)
        if self._is_skewed and (thorough or not self._has_tuned_scale):
            self._has_tuned_scale = True
            # The more zeros, the milder the logarithm must be, or they would be a far cluster on its scale.
            offsets = [offset for offset in _GRIDS["log_offset"] if offset >= np.mean(self._folds[-1].y == 0)]
            self._try(deviance, [{"log_offset": offset} for offset in (0.0, *offsets)])
            self._set_targets()
        return predict(self._params)

    def _tune_boosted(self, masks: np.ndarray, thorough: bool) -> Iterator[np.ndarray]:
        """The predictions with the best number of trees, and then with the best number of leaves too."""
        trees = self._params["trees"]
        if "trees" not in self._given:
            trees = min(trees, self._max_trees)
            trees = 2 * trees if thorough else min(self._max_trees, trees + 3 * STAGE)

        @cache
        def staged(leaves: int) -> tuple[np.ndarray, np.ndarray]:
            pairs = zip(self._folds, masks, strict=True)
            raw = [fold.boost(mask, trees, leaves, self._params["log_offset"]).stages for fold, mask in pairs]
            stages = link(np.atleast_3d(np.concatenate(raw, axis=1)))
            return stages, self._loss(stages)

        def best_stage() -> np.ndarray:
            stages, losses = staged(self._params["leaves"])
            enough = STAGE * (1 + int(np.argmax(losses <= losses.min() + _TREES_TOLERANCE)))
            self._params |= {"trees": min(trees, max(_MIN_TREES, enough))} | self._given
            return np.asarray(stages[(self._params["trees"] - 1) // STAGE])

        yield best_stage()
        if masks[-1].sum() <= _MAX_FEATURES_TO_TUNE_LEAVES:
            way = 1 if self._params["trees"] > trees / 2 else -1  # needing many trees is a sign of small ones
            self._descend(lambda params: staged(params["leaves"])[1].min(), [("leaves", way)])
            yield best_stage()

    def _tune_kernel(self, masks: np.ndarray, thorough: bool) -> Iterator[np.ndarray]:
        """The predictions with few random features, and then with many."""
        tests = [fold.test_rows(mask) for fold, mask in zip(self._folds, masks, strict=True)]

        @cache
        def solvers(gamma: float, n_random: int) -> list[Any]:
            pairs = zip(self._folds, masks, strict=True)
            return [fold.kernel(mask, gamma, n_random, self._params["log_offset"]) for fold, mask in pairs]

        @cache
        def least_squares_fit(gamma: float, n_random: int, penalty: float) -> np.ndarray:
            fits = zip(solvers(gamma, n_random), tests, strict=True)
            return np.concatenate([solve(penalty).raw_predict(test) for solve, test in fits])

        def predict(params: Params) -> np.ndarray:
            gamma, penalty = params["kernel_gamma"], params["kernel_penalty"]
            return least_squares_fit(gamma, params["kernel_features"], penalty)

        # The best values change slowly from subset to subset, so a quick call tries one direction only.
        moves = [next(self._kernel_moves) for _ in range(4 if thorough or not self._has_tuned_kernel else 1)]
        self._has_tuned_kernel = True
        few, many = np.clip(_RANDOM_FEATURE_CELLS // len(self._folds[-1].y), *_RANDOM_FEATURES).tolist()
        self._params |= {"kernel_features": few} | self._given
        self._descend(lambda params: self._loss(predict(params)), moves)
        yield self._linked(predict(self._params))
        self._params |= {"kernel_features": many} | self._given
        self._descend(lambda params: self._loss(predict(params)), [("kernel_penalty", -1)])
        yield self._linked(predict(self._params))

    def _linked(self, fit: np.ndarray) -> np.ndarray:
        """For classes, fit the link that turns the kernel model's `fit` into probabilities, and apply it."""
        if self._folds[0].classes is None:
            return fit
        terms = np.stack([fit - self._priors, log_shares(self._priors)])
        was_learnt = (self._priors * self._targets).sum(axis=1) > 0  # the row's class had training rows
        slope, shift = _fit_link(terms, self._targets, self._row_weights * was_learnt)
        self._params |= {"kernel_slope": slope, "kernel_shift": shift} | self._given
        return link(self._params["kernel_slope"] * terms[0] + self._params["kernel_shift"] * terms[1])

    def _tune_weights(self, predictions: dict[str, np.ndarray]) -> np.ndarray:
        """Set the weights of the members and of the prior, and return the predictions with them."""
        weights = {member: self._given.get(member, 1.0) for member in predictions}
        if not any(self._given.get(member) for member in MEMBERS):
            shares = self._stack(list(predictions.values()))[:-1] + 1e-9
            shares[shares < _MIN_WEIGHT * shares.sum()] = 0
            weights = dict(zip(predictions, (shares / shares.sum()).round(3).tolist(), strict=True))
        mean = np.average(list(predictions.values()), axis=0, weights=list(weights.values()))
        slope = self._stack([mean])[0]
        # Tuning finds some gain in any noise, so only the share of the gain beyond that is trusted.
        loss = self._loss(self._priors + slope * (mean - self._priors))
        chi_squared = -len(mean) * max(1, mean.shape[1] - 1) * np.log(np.clip(loss, 1e-9, 1 - 1e-9))
        shrinkage = round(float(min(1 - slope * max(0, 1 - _LUCK / chi_squared), _MAX_SHRINKAGE)), 3)
        self._params |= dict.fromkeys(MEMBERS, 0.0) | weights | {"shrinkage": shrinkage} | self._given
        return np.asarray(mean + self._params["shrinkage"] * (self._priors - mean))

    def _stack(self, predictions: list[np.ndarray]) -> np.ndarray:
        """Weights of 0 or more that sum to 1, for these predictions and last for the prior."""
        roots = np.sqrt(self._row_weights)[:, None]
        errors = np.stack([((each - self._targets) * roots).ravel() for each in (*predictions, self._priors)])
        gram, count = errors @ errors.T, len(errors)
        noise = gram.diagonal().min() / len(roots) or 1
        pull = np.eye(count) - 1 / count  # for weights that sum to 1, the distance from equal ones
        gram = gram / noise + _WEIGHTS_PRIOR * pull
        # The least of w'Gw on the simplex is the normalised solution of this non-negative least squares.
        factor = np.linalg.cholesky(gram + 1e-9 * gram.trace() * np.eye(count))
        weights = nnls(factor.T, np.linalg.solve(factor, np.ones(count)))[0]
        return np.asarray(weights / weights.sum())

    def _descend(self, loss: Callable[[Params], Any], moves: list[tuple[str, int]]) -> None:
        """Coordinate descent: move each parameter up (1) or down (-1) its grid while the loss falls."""
        moved = None
        for name, way in moves:
            beyond = [value for value in _GRIDS[name][::way] if way * value > way * self._params[name]]
            if name == "linear_penalty" and self._folds[0].classes is not None:
                beyond = [value for value in beyond if value >= _WEAK_PENALTY]  # classes may be separable
            for value in beyond if name != moved else ():
                if not self._try(loss, [{name: value}]):
                    break
                moved = name

    def _try(self, loss: Callable[[Params], Any], changes: list[Params]) -> bool:
        """Make the best of these changes, if it lowers the loss and leaves the given parameters alone."""
        best = min((self._params | change | self._given for change in changes), key=loss)
        if improves := bool(loss(best) < loss(self._params) - _MIN_GAIN):
            self._params = best
        return improves

    def _set_targets(self) -> None:
        pairs = zip(self._folds, self._y_tests, strict=True)
        self._targets = np.concatenate([fold.targets(self._params["log_offset"], y) for fold, y in pairs])
        self._variance = float(self._row_weights @ np.square(self._targets - self._priors).sum(axis=1)) or 1

    def _loss(self, predictions: np.ndarray) -> Any:
        return np.square(predictions - self._targets).sum(axis=-1) @ self._row_weights / self._variance

    @property
    def _is_skewed(self) -> bool:
        fold = self._folds[-1]
        return fold.classes is None and bool(np.mean(fold.targets(0) ** 3) > _MIN_SKEWNESS)

    def _by_fold(self, predictions: np.ndarray) -> list[np.ndarray]:
        return np.split(predictions, np.cumsum([len(y) for y in self._y_tests])[:-1])

    def _in_target_units(
        self, fits: list[np.ndarray], log_offset: float, smearing: float
    ) -> list[np.ndarray]:
        pairs = zip(self._folds, fits, strict=True)
        return [fold.target_scale(log_offset).inverse_transform(fit[:, 0], smearing) for fold, fit in pairs]

    def _smearing(self, fits: list[np.ndarray], log_offset: float) -> float:
        """The factor that gives the out-of-fold predictions the mean of the target."""
        fold_origins = [fold.target_scale(log_offset).origin for fold in self._folds]
        origins = np.repeat(fold_origins, list(map(len, fits)))
        predicted = np.concatenate(self._in_target_units(fits, log_offset, 1)) - origins
        actual = np.concatenate(self._y_tests) - origins
        ratio = self._row_weights @ actual / (self._row_weights @ predicted)
        return round(float(ratio), 3) if ratio > 0 else 1.0


def _fit_link(terms: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The likeliest positive slope and shift, for the logits `slope * terms[0] + shift * terms[1]`."""
    start = np.array([DEFAULTS["kernel_slope"], DEFAULTS["kernel_shift"]])

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(np.tensordot(point, terms, 1), axis=1)
        value = _LINK_PRIOR @ (point - start) ** 2 / 2 - weights @ (logs * targets).sum(axis=1)
        return value, _LINK_PRIOR * (point - start) + (terms * (np.exp(logs) - targets)).sum(axis=2) @ weights

    slope, shift = minimize(loss, start, jac=True, bounds=[(0.1, None)] * 2, tol=1e-5).x
    return round(float(slope), 3), round(float(shift), 3)
