"""The settings that every algorithm takes: how a subset is scored, and which subsets are allowed."""

from collections.abc import Callable
from inspect import signature
from numbers import Real
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    model_validator,
)
from pydantic import PositiveInt as Count

from fsopt.data.dataset import Dataset
from fsopt.data.splits import Split, cross_validation, leave_one_out
from fsopt.errors import InputError, suggestion
from fsopt.learners.own.trial import with_form
from fsopt.learners.ranges import Range, suited
from fsopt.learners.recipe import Recipe, Scale, make_recipe, weights_classes
from fsopt.learners.spec import Learner
from fsopt.scoring.constraints import Constraints
from fsopt.scoring.limits import LIMIT_KEYS, build_constraints
from fsopt.scoring.metrics import Metric, find_metric, metric_named
from fsopt.scoring.space import grid

_CANDIDATES_PER_FEATURE = 20  # about what a stepwise search proposes
_MAX_INNER_FOLDS = 1000
_FITNESS_STEPS = 1e12  # in a unit: rounding keeps the order of a sum from breaking a tie
_MAX_PRICE = 1e15


def one_or_many(value: Any) -> Any:
    """The items of a collection, such as `X.columns[:3]`; or the one value."""
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)  # its own order differs between processes
    if hasattr(value, "tolist"):  # NumPy's and pandas'
        value = value.tolist()
    return list(value) if isinstance(value, list | tuple | range) else [value]


def _lowered(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _checked_metric(value: Any) -> Any:
    if isinstance(value, list | tuple):
        raise InputError("a search pursues one metric. List the others under `metrics`, to table them too.")
    return value if value is None or callable(value) else metric_named(str(value)).name


def _tuning(value: Any) -> Any:
    """Ranges are checked here, so that an error names the range and not each arm of the union."""
    if isinstance(value, dict):
        return {name: Range.model_validate(span) for name, span in value.items()}
    try:
        return TypeAdapter(bool).validate_python(value)
    except ValueError:
        raise InputError(f"expected true, false or ranges such as {{C: [1, 100]}}; got {value!r}.") from None


def _inner_folds(value: Any) -> Any:
    if str(value).lower() == "loo" or (str(value).isdecimal() and 2 <= int(value) <= _MAX_INNER_FOLDS):
        return _lowered(value)
    raise InputError(f"expected a number from 2 to {_MAX_INNER_FOLDS:,}, or loo; got {value!r}.")


def _costs(value: Any) -> Any:
    if value is not None and not hasattr(value, "items"):
        raise InputError(f"expected a price for each column, such as {{age: 0, scan: 250}}; got {value!r}.")
    prices = {} if value is None else dict(value.items())
    for name, price in prices.items():
        if isinstance(price, bool) or not isinstance(price, Real) or not 0 <= float(price) <= _MAX_PRICE:
            raise InputError(f"{name!r} costs {price!r}; expected a number from 0 to {_MAX_PRICE:g}.")
    return prices


def _bundles(value: Any) -> Any:
    if value is not None and not isinstance(value, dict):
        raise InputError(f"expected named lists of columns, such as {{blood: [iron, sugar]}}; got {value!r}.")
    return value or {}


OneOrMany = BeforeValidator(one_or_many)
AnyCase = BeforeValidator(_lowered)
Share = Annotated[float, Field(ge=0, le=1)]
Names = Annotated[tuple[str, ...], OneOrMany]
Costs = Annotated[dict[str, float], BeforeValidator(_costs)]
Bundles = Annotated[dict[str, Names], BeforeValidator(_bundles)]
Objective = Annotated[Literal["score", "weighted", "reciprocal", "adaptive"], AnyCase]
MetricName = Annotated[Any, AfterValidator(_checked_metric)]
Scaling = Annotated[Scale | None, AnyCase]
ClassWeight = Annotated[Literal["balanced", "none"] | None, AnyCase]
InnerFolds = Annotated[int | Literal["loo"], BeforeValidator(_inner_folds)]
Tuning = Annotated[bool | dict[str, Range], BeforeValidator(_tuning)]


class Settings(BaseModel):
    """Subclass this to give an algorithm settings of its own, or other defaults for these."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        validate_default=True,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    learner: Learner = Learner(name="svm")
    """The model that scores a subset."""
    evaluate_with: Annotated[tuple[Learner, ...], OneOrMany] = ()
    """Learners that score the chosen subset, where they differ from `learner`."""
    scale: Scaling = None
    """standard, unit, symmetric or none. Unset: standard, unless the learner is a pipeline."""
    class_weight: ClassWeight = None
    """balanced, or none."""
    tune: Tuning = False
    """true, or ranges for the learner's parameters."""
    metric: MetricName = None
    """Unset: accuracy, or R2 for regression."""
    objective: Objective = "weighted"
    """How score and size combine: score, weighted, reciprocal or adaptive."""
    wa: float = Field(0.99, ge=0)
    """The weight of the score."""
    wf: float = Field(0.01, ge=0)
    """The weight of a small subset."""
    inner_folds: InnerFolds = 5
    """Folds of the training rows that the search scores on, or loo to leave one row out at a time."""
    inner_repeats: int = Field(1, ge=1, le=100)
    """Times that those folds are drawn."""
    max_evaluations: Count | None = None
    """The most candidates that a search may propose, repeats included."""
    max_rows: int | None = Field(None, ge=10)
    """The search uses a stratified sample of at most this many rows. Unset: by the learner's cost."""
    keep: Names = ()
    """Features that every subset holds."""
    drop: Names = ()
    """Features that no subset holds."""
    min_features: Count = 1
    """The fewest features in a subset."""
    max_features: Count | None = None
    """The most features in a subset."""
    costs: Costs = Field({})
    """A price for each column, 1 if it is not named. Cost then takes the place of size in the objective."""
    max_cost: float | None = Field(None, ge=0)
    """The most that a subset may cost."""
    bundles: Bundles = Field({})
    """Named lists of columns that are kept or dropped together."""

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        if self.max_features is not None and self.max_features < max(self.min_features, len(set(self.keep))):
            raise InputError(f"max_features is {self.max_features}: less than min_features or `keep` needs.")
        return self

    @property
    def learners(self) -> tuple[Learner, ...]:
        return self.learner, *self.evaluate_with

    def is_default(self, key: str) -> bool:
        """An algorithm's own defaults give way where the table or another learner has no use for them."""
        return getattr(self, key) == type(self).model_fields[key].default

    def defaults_for(self, data: Dataset) -> dict[str, Any]:
        """Values that an algorithm derives from the table, and from its settings as they were given."""
        return {}

    def check(self, data: Dataset) -> None:
        """Raise InputError, before any work, if these settings cannot run on this table."""
        self.check_metric(self.find_metric(data), data)
        self.constraints(data)
        self.ranges(data, self.recipe(data))
        if self.class_weight == "balanced" and data.n_classes and not self.is_default("class_weight"):
            for learner in self.learners:
                if not weights_classes(learner.estimator(data.task)):
                    raise InputError(
                        f"learner {learner.label} cannot weight classes. Remove class_weight and set "
                        "`metric: balanced_accuracy`, or choose another learner."
                    )

    def check_metric(self, metric: Metric, data: Dataset) -> None:
        """Raise InputError if a learner cannot give what the metric needs."""
        for learner in self.learners:
            estimator = self.recipe(data, learner).estimator
            if metric.response == "probability" and not hasattr(estimator, "predict_proba"):
                raise InputError(
                    f"metric {metric.name!r} needs probabilities, which learner {learner.label} does not "
                    "give. Set `metric: roc_auc`, or choose another learner, such as logistic."
                )

    def recipe(self, data: Dataset, learner: Learner | None = None) -> Recipe:
        """How `learner`, by default the search's own, is fitted to this table."""
        balanced = self.class_weight == "balanced" and data.task == "classification"
        learner = with_form(learner or self.learner, data, self.scale, data.names)
        return make_recipe(learner, data, self.scale, balanced)

    def find_metric(self, data: Dataset) -> Metric:
        if data.task == "regression" and (self.metric is None or self.is_default("metric")):
            return find_metric("r2", data)
        return find_metric(self.metric or "accuracy", data)

    def default_ranges(self, data: Dataset, recipe: Recipe) -> dict[str, Range]:
        """What `tune: true` searches. A preset overrides this with its paper's ranges."""
        return recipe.kind.ranges | (recipe.kind.regression_ranges if data.classes is None else {})

    def ranges(self, data: Dataset, recipe: Recipe) -> dict[str, Range]:
        """The parameters to tune. `tune: true` leaves alone those that the learner's entry sets."""
        if isinstance(self.tune, dict):
            known = {*recipe.estimator.get_params(), *signature(type(recipe.estimator)).parameters}
            ranges = {}
            for given, span in self.tune.items():
                name = self.learner.parameter(given.removeprefix(recipe.prefix))
                if name not in known:
                    raise InputError(
                        f"tune: the learner has no parameter {given!r}. {suggestion(name, sorted(known))}"
                    )
                ranges[recipe.prefix + name] = suited(span, recipe.estimator, name)
            return ranges
        if not self.tune:
            return {}
        defaults = self.default_ranges(data, recipe)
        if not (defaults or recipe.kind.blends or self.is_default("tune")):
            raise InputError(f"tune: give ranges for {self.learner.label}, such as {{alpha: [0.1, 10]}}.")
        chosen = self.learner.chosen(recipe.estimator)
        if getattr(recipe.estimator, "kernel", None) == "linear":
            chosen.add("gamma")  # it has no effect
        return {recipe.prefix + name: span for name, span in defaults.items() if name not in chosen}

    def inner_splits(self, data: Dataset, seed: int) -> list[Split]:
        """The folds of the training rows that a search scores on."""
        if self.inner_folds == "loo":
            return leave_one_out(data)
        return cross_validation(data, self.inner_folds, seed, self.inner_repeats)

    def inner_fits(self, data: Dataset) -> int:
        """The fits that score one candidate."""
        return data.n_rows if self.inner_folds == "loo" else self.inner_folds * self.inner_repeats

    def proposals(self) -> int | None:
        """The most candidates that the search will propose, where the settings tell."""
        return self.max_evaluations

    def work(self, data: Dataset) -> float:
        """A guess at the search's cost, in candidates. It orders the jobs, and changes no result."""
        return self.proposals() or _CANDIDATES_PER_FEATURE * data.n_features

    def search_rows(self, data: Dataset, recipe: Recipe) -> int:
        """The most rows that selection uses."""
        return self.max_rows or recipe.kind.search_rows

    def refit_rows(self, recipe: Recipe) -> int:
        """The most rows that the final model learns from."""
        return max(self.max_rows or 0, recipe.kind.refit_rows)

    def constraints(self, data: Dataset) -> tuple[np.ndarray, Constraints]:
        """The mask of the features that are not dropped, and the constraints on subsets of those."""
        return build_constraints(data, **{key: getattr(self, key) for key in LIMIT_KEYS})

    def fitness(
        self, constraints: Constraints, unit: float = 1
    ) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """The objective, as a function of scores and masks. Cost is priced in the metric's `unit`."""
        prices = np.ones(len(constraints.keep)) if constraints.prices is None else constraints.prices
        total, cheapest = prices.sum() or 1, prices.min(initial=np.inf, where=prices > 0)
        bonus: Any
        weight, bonus = {
            "score": (1, np.zeros_like),
            "weighted": (self.wa, lambda cost: self.wf * (1 - cost / total)),
            "reciprocal": (self.wa, lambda cost: self.wf / (cost / cheapest).clip(1)),  # Ren et al., eq. 12
            "adaptive": (1, lambda cost: -(0.3 + 0.5 * cost / total) * cost / total),
        }[self.objective]
        if constraints.prices is None:  # a cost is then a size, to look up
            bonus = bonus(np.arange(len(prices) + 1.0)).__getitem__

        def objective(score: np.ndarray, masks: np.ndarray) -> np.ndarray:
            exact = weight / unit * score + bonus(constraints.cost(masks))
            return np.rint(exact * _FITNESS_STEPS) / (_FITNESS_STEPS / unit)

        return objective


class QuickSettings(Settings):
    """For a method that scores few candidates, if any."""

    def work(self, data: Dataset) -> float:
        return len(grid(2))
