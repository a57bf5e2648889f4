"""Which features matter, on each split's training rows and on all rows."""

from functools import cached_property

import numpy as np

from fsopt.algorithms.filters.rankings import anova
from fsopt.learners.boosting import Booster
from fsopt.learners.importances import importances
from fsopt.learners.recipe import make_recipe
from fsopt.learners.registry import LEARNERS
from fsopt.learners.spec import Learner
from fsopt.scoring.blending import Blended, Blending
from fsopt.scoring.validation import Validation

_STRONGEST = 8  # features; if more are significant alone, they mostly repeat each other
_LEAST_SAY = 0.05  # added to each member's weight, so that the order stands if the kernel model has it all


class Ranking:
    """By the learner's own importances if it has any, and else by those of the blend."""

    def __init__(self, validation: Validation, *, tune: bool) -> None:
        self._validation = validation
        self.blending = (
            Blending(validation, {}, tune=tune, ranks=True) if validation.recipe.kind.blends else None
        )
        self._last: tuple[np.ndarray, Blended] | None = None

    def blended(self, masks: np.ndarray) -> Blended:
        """The blend of these subsets, which is fitted once for both its score and its importances."""
        assert self.blending is not None
        if self._last is None or not np.array_equal(self._last[0], masks):
            self._last = masks, self.blending.fit(masks)
        return self._last[1]

    def merits(self, masks: np.ndarray) -> np.ndarray:
        """A merit for each feature of each mask, and 0 for the others. The last mask is that of all rows."""
        if self.blending is None:
            if (own := self._own(masks)) is not None:
                return _merits(own)
            data = self._validation.data
            recipe = make_recipe(Learner(name="blend"), data, None, balanced=False)
            self.blending = Blending(
                Validation(data, self._validation.splits, recipe, self._validation.metric),
                {},
                tune=True,
                ranks=True,
            )
        blended, merits = self.blended(masks), np.zeros(masks.shape)
        for member, found in blended.importances.items():
            merits += (blended.params[member] + _LEAST_SAY) * _merits(np.array(found))
        return merits

    def merits_alone(self, masks: np.ndarray) -> np.ndarray:
        """With more features than rows, merits for the strongest of those that are significant alone.

        Among so many, some noise fits any target, and a model cannot tell it from the real thing.
        """
        data = self._validation.data
        return _merits(self._significance * masks) if data.n_features > data.n_rows else np.zeros(masks.shape)

    @cached_property
    def _significance(self) -> np.ndarray:
        """Minus the logarithm of how many features would do as well by chance, where that is below one."""
        data, rng = self._validation.data, np.random.default_rng(0)
        found = np.array([anova(data.rows(train), rng) for train in self._trains]) - np.log(data.n_features)
        return np.where((-found).argsort().argsort() < _STRONGEST, found.clip(0), 0)

    @cached_property
    def _trains(self) -> list[np.ndarray]:
        return [*(train for train, _ in self._validation.splits), np.arange(self._validation.data.n_rows)]

    @cached_property
    def _boosters(self) -> list[tuple[Booster, np.ndarray]]:
        """scikit-learn's boosting tells no importances: its stand-ins, and their columns' features."""
        validation, recipe = self._validation, self._validation.recipe
        if recipe.kind is not LEARNERS["boosting"] or not validation.compiled:
            return []
        folds = (validation.fold(train, train[:1]) for train in self._trains)
        return [(Booster(recipe.estimator, fold), owners) for fold, owners in folds]

    def _own(self, masks: np.ndarray) -> np.ndarray | None:
        if self._boosters:
            pairs = zip(self._boosters, masks, strict=True)
            return np.array(
                [np.bincount(of, booster.fit(mask[of]).importances) for (booster, of), mask in pairs]
            )
        data, found = self._validation.data, np.zeros(masks.shape)
        for row, mask, train in zip(found, masks, self._trains, strict=True):
            try:
                own = importances(self._validation.recipe, data.columns(mask).rows(train))
            except Exception:  # whatever the user's estimator raises; scoring it will report that
                return None
            if own is None:
                return None
            row[mask] = own
        return found


def _merits(found: np.ndarray) -> np.ndarray:
    """The root of each feature's share, so that one strong feature does not flatten the rest."""
    found = np.nan_to_num(found).clip(0)
    return np.sqrt(found / found.sum(axis=1, keepdims=True).clip(np.finfo(float).tiny))
