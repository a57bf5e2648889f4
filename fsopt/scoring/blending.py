"""Chooses the blend's parameters by its members' out-of-fold predictions."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, cycle
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax

from fsopt.learners.blend import rules
from fsopt.learners.blend.members import STAGE, Kernel, Linear, Members, as_targets, link_terms, linked
from fsopt.scoring.validation import Validation

# The values that a parameter steps through.
_LADDERS: dict[str, list[float]] = {
    "linear_penalty": [float(f"{10 ** (half / 2):.3g}") for half in range(-12, 11)],
    "kernel_penalty": [float(f"{10 ** (half / 2):.3g}") for half in range(-6, 3)],
    "kernel_gamma": [2.0**power for power in range(-5, 3)],
    "leaves": [5, 12, 30],
}
_LEAST_LOGISTIC_PENALTY = 0.01  # below it, scikit-learn's solver is slow to converge
# The best number of trees on a few folds is a noisy guess, and too few cost more than too many.
_FEWEST_TREES = 60
_MOST_TREES = 150  # while subsets are compared. The one that is kept may have twice its number
_SPARE_TREES = 3 * STAGE  # grown beyond the last subset's best number
_LEAVES_TUNED_UP_TO = 200  # columns; more take too long

# Losses are squared errors as a share of the target's variance.
_PROGRESS = 1e-4  # a step along a ladder must gain this much
_TOLERANCE = 1e-3  # fewer trees are as good if they lose less
_MEMBER_PRICE = 0.01  # a member must gain this share of what is explained, times what is not
_ROOM = 15  # rows' worth of variance: if the linear model leaves less, trees have nothing to learn from
_LONG = 10_000  # training rows, above which trees need no help from a kernel model on a few hundred

_LINK_PULL = np.array([0.03, 1])  # towards the default slope and shift, which separable classes would lack
_NEWTON_STEPS = 20


class Blended(NamedTuple):
    """The blend that suits some subsets."""

    params: dict[str, Any]
    predictions: np.ndarray  # (test rows of all splits, targets)
    importances: dict[str, list[np.ndarray]]  # by member, for each mask: (features,)


class Blending:
    """Fits the blend on each split. Each call starts from the parameters that the last one chose.

    It leaves alone the parameters that the learner or `fixed` sets and, without `tune`, all but the weights.
    With `ranks`, importances are found too: on each split's training rows, and last on all rows.
    """

    def __init__(
        self, validation: Validation, fixed: Mapping[str, Any], *, tune: bool, ranks: bool = False
    ) -> None:
        data, given = validation.data, validation.recipe.estimator.get_params() | dict(fixed)
        whole = [(np.arange(data.n_rows), np.arange(1))] if ranks else []
        self._sides, self._ranks, self._n_jobs = [], ranks, validation.n_jobs
        for train, test in validation.splits + whole:
            fold, self._owners = validation.fold(train, test)
            self._sides.append(Members(fold, given["random_state"]))
        self._inner = self._sides[: len(validation.splits)]
        self._given = {name: given[name] for name in rules.DEFAULTS if given[name] is not None}
        self._params = rules.DEFAULTS | self._given
        self._tuned = {*_LADDERS, "trees"} - self._given.keys() if tune else set()
        self._most_trees = _MOST_TREES
        self._probes = cycle([(name, way) for name in ("kernel_gamma", "kernel_penalty") for way in (1, -1)])
        self._kernel_is_placed = self._kernel_rests = False
        self._has_room = True

        truth = validation.fold_scorer.pooled_truth
        self._targets = as_targets(truth.y, data.classes)
        self._weights = (
            np.ones(len(truth.y)) if truth.weights is None else truth.weights / truth.weights.mean()
        )
        lengths = [len(test) for _, test in validation.splits]
        self.priors = np.repeat([side.prior for side in self._inner], lengths, axis=0)  # for each test row
        self._variance = float(self._weights @ np.square(self.priors - self._targets).sum(axis=1)) or 1

    def fit(self, masks: np.ndarray, *, thorough: bool = False) -> Blended:
        """`masks` has a row for each split and, with `ranks`, one more. `thorough` tunes every parameter."""
        masks, n_rows = masks[:, self._owners], self._inner[-1].n_rows
        suited = rules.suited(n_rows, int(masks[-1].sum()))
        allowed = [member for member in rules.MEMBERS if self._given.get(member, 1)]
        needed = [member for member in allowed if member in self._given] or allowed[:1]
        predictions, importances = {}, {}
        predictions["linear"], importances["linear"] = self._linear(masks)
        if "boosted" in needed or ("boosted" in suited and self._has_room):
            predictions["boosted"], importances["boosted"] = self._boosted(masks, thorough)
        is_due = n_rows <= _LONG and (thorough or not self._kernel_rests)
        if "kernel" in needed or ("kernel" in suited and "kernel" in allowed and is_due):
            predictions["kernel"] = self._kernel(masks, thorough)
        # A member that the user left out still helps to rank.
        predictions = {member: each for member, each in predictions.items() if member in allowed}
        importances = {
            member: [np.bincount(self._owners, each) for each in found]
            for member, found in importances.items()
        }
        weights = self._weigh(predictions)
        self._kernel_rests = "kernel" in predictions and not weights["kernel"]  # for the next subset
        blended = np.sum([weights[member] * each for member, each in predictions.items()], axis=0)
        return Blended(self._params | weights, blended, importances)

    def polish(self, masks: np.ndarray, params: dict[str, Any]) -> dict[str, Any]:
        """The best parameters for these subsets, from a thorough search that starts at `params`."""
        self._params = dict(params)
        return self.fit(masks, thorough=True).params

    def _each(self, work: Callable[..., Any], *arguments: Any) -> list[Any]:
        if self._n_jobs == 1:
            return list(map(work, *arguments))
        with ThreadPoolExecutor(self._n_jobs) as pool:
            return list(pool.map(work, *arguments))

    def _loss(self, predictions: np.ndarray) -> Any:
        return np.square(predictions - self._targets).sum(axis=-1) @ self._weights / self._variance

    def _linear(self, masks: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        models = [Linear(side, mask) for side, mask in zip(self._sides, masks, strict=True)]

        def trial(params: dict[str, Any]) -> tuple[float, np.ndarray]:
            inner, penalty = models[: len(self._inner)], params["linear_penalty"]
            predictions = np.concatenate([model.predict(penalty) for model in inner])
            return self._loss(predictions), predictions

        loss, predictions = self._climb(trial, [("linear_penalty", 1), ("linear_penalty", -1)])
        self._has_room = self._has_room and loss * len(predictions) >= _ROOM
        penalty = self._params["linear_penalty"]
        return predictions, [model.importances(penalty) for model in models if self._ranks]

    def _boosted(self, masks: np.ndarray, thorough: bool) -> tuple[np.ndarray, list[np.ndarray]]:
        tunes_trees = "trees" in self._tuned
        most = self._params["trees"]
        if tunes_trees:
            most = 2 * most if thorough else self._most_trees

        def trial(params: dict[str, Any]) -> tuple[float, Any]:
            fits = self._each(
                lambda side, mask: side.boosted(mask, most, params["leaves"]), self._inner, masks
            )
            stages, stage = np.concatenate([fit.stages for fit in fits], axis=1), -1
            losses = self._loss(stages)
            if tunes_trees:
                stage = max(_FEWEST_TREES // STAGE - 1, int((losses <= losses.min() + _TOLERANCE).argmax()))
            trees = STAGE * (stage + 1) if tunes_trees else most
            return losses[stage], (stages[stage], trees, [fit.importances for fit in fits])

        tunes_leaves = thorough and int(masks[-1].sum()) <= _LEAVES_TUNED_UP_TO
        _, (predictions, trees, importances) = self._climb(
            trial, [("leaves", -1), ("leaves", 1)] * tunes_leaves
        )
        self._params["trees"], self._most_trees = trees, min(_MOST_TREES, trees + _SPARE_TREES)
        if not self._ranks or thorough:
            return predictions, []
        whole = self._sides[-1].boosted(masks[-1], trees, self._params["leaves"])
        return predictions, [*importances, whole.importances]

    def _kernel(self, masks: np.ndarray, thorough: bool) -> np.ndarray:
        models = [Kernel(side, mask) for side, mask in zip(self._inner, masks, strict=False)]

        def trial(params: dict[str, Any]) -> tuple[float, np.ndarray]:
            values = params["kernel_penalty"], params["kernel_gamma"]
            fit = np.concatenate(self._each(lambda model: model.predict(*values), models))
            return self._loss(fit), fit

        # The best values drift slowly from subset to subset, so once placed they try one way each time.
        count = 1 if self._kernel_is_placed and not thorough else 4
        _, fit = self._climb(trial, [next(self._probes) for _ in range(count)])
        self._kernel_is_placed = True
        if not self._inner[0].classifies:
            return fit
        slope, shift = _fitted_link(link_terms(fit, self.priors), self._targets, self._weights)
        self._params |= {"kernel_slope": slope, "kernel_shift": shift} | self._given
        return linked(fit, self.priors, self._params["kernel_slope"], self._params["kernel_shift"])

    def _climb(
        self, trial: Callable[[dict[str, Any]], tuple[float, Any]], ways: list[tuple[str, int]]
    ) -> tuple[float, Any]:
        """The best trial, once parameters have moved each way along their ladders while the loss fell."""
        best, moved = trial(self._params), None
        for name, way in ways:
            if name not in self._tuned or name == moved:  # it has just come from the other way
                continue
            for value in self._beyond(name, way):
                found = trial(self._params | {name: value})
                if not found[0] < best[0] - _PROGRESS:
                    break
                best, self._params[name], moved = found, value, name
        return best

    def _beyond(self, name: str, way: int) -> list[Any]:
        """The rungs of a parameter's ladder past its present one, the nearest first."""
        is_logistic = name == "linear_penalty" and self._inner[0].classifies
        ladder = [value for value in _LADDERS[name] if not is_logistic or value >= _LEAST_LOGISTIC_PENALTY]
        return [value for value in ladder[::way] if way * value > way * self._params[name]]

    def _weigh(self, predictions: dict[str, np.ndarray]) -> dict[str, float]:
        """Each member's weight in the mean that loses least, once its members are paid for."""
        names = list(predictions)
        if any(self._given.get(member) for member in rules.MEMBERS):
            given = {member: self._given.get(member, float(member in names)) for member in rules.MEMBERS}
            return {member: weight / sum(given.values()) for member, weight in given.items()}
        errors = np.stack(
            [(each - self._targets) * np.sqrt(self._weights)[:, None] for each in predictions.values()]
        )
        errors = errors.reshape(len(names), -1)
        products = errors @ errors.T / self._variance
        least = min(float(products.diagonal().min()), 1)
        price = _MEMBER_PRICE * least * (1 - least) + _PROGRESS
        best, chosen = np.inf, {}
        for size in range(1, len(names) + 1):
            for members in combinations(range(len(names)), size):
                part = products[np.ix_(members, members)]
                weights = np.linalg.solve(part + _PROGRESS**2 * np.eye(size), np.ones(size))
                weights /= weights.sum()
                if weights.min() > 0 and (cost := weights @ part @ weights + size * price) < best:
                    best, chosen = cost, {names[i]: w for i, w in zip(members, weights.tolist(), strict=True)}
        # Whole percentages, which still sum to 100.
        reached = np.cumsum([0, *(chosen.get(member, 0) for member in rules.MEMBERS)]).round(2)
        return dict(zip(rules.MEMBERS, np.diff(reached).round(2).tolist(), strict=True))


def _fitted_link(terms: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The slope and shift of the likeliest probabilities, by Newton's method; see `link_terms`."""
    free, fixed = terms[:2], terms[2]
    weights = weights * ((fixed * targets).sum(axis=1) == 0)  # no link helps a class that was not learnt
    start = np.array([rules.DEFAULTS["kernel_slope"], rules.DEFAULTS["kernel_shift"]])

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(np.tensordot(point, free, 1) + fixed, axis=1)
        return _LINK_PULL @ (point - start) ** 2 / 2 - weights @ (logs * targets).sum(axis=1), np.exp(logs)

    point, (value, probabilities) = start, loss(start)
    for _ in range(_NEWTON_STEPS):
        centred = free - (free * probabilities).sum(axis=2, keepdims=True)
        gradient = _LINK_PULL * (point - start) - (centred * targets).sum(axis=2) @ weights
        spread = (centred * probabilities * weights[:, None]).reshape(2, -1) @ centred.reshape(2, -1).T
        step = np.linalg.solve(spread + np.diag(_LINK_PULL), gradient)
        if not gradient @ step > _TOLERANCE:
            break
        while (found := loss(point - step))[0] > value:
            step /= 2
        point, (value, probabilities) = point - step, found
    return round(float(point[0]), 3), round(float(point[1]), 3)
