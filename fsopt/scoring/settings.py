"""The settings that every algorithm takes: how a subset is scored, and which subsets are allowed."""

from collections.abc import Callable
from inspect import signature
from numbers import Real
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter
from pydantic import PositiveInt as Count

from fsopt.data.dataset import Dataset
from fsopt.data.splits import Split, cross_validation, leave_one_out
from fsopt.errors import InputError, suggestion
from fsopt.learners.external.trial_fit import with_input_format
from fsopt.learners.ranges import Range, validate_range
from fsopt.learners.recipe import Recipe, Scale, make_recipe, supports_class_weight
from fsopt.learners.spec import Learner
from fsopt.scoring.constraints import Constraints
from fsopt.scoring.limits import LIMIT_KEYS, build_constraints
from fsopt.scoring.metrics import Metric, find_metric, get_metric

_CANDIDATES_PER_FEATURE = 20  # roughly what sequential selection evaluates
_MAX_INNER_FOLDS = 1000
_FITNESS_STEPS = 1e12  # fitness is rounded to 1e-12 units, so the order of summation cannot break a tie
_MAX_COST = 1e15


def one_or_many(value: Any) -> Any:
    """Convert a collection, such as `X.columns[:3]`, to a list, or wrap a single value in one."""
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)  # a set's order differs between processes
    if hasattr(value, "tolist"):  # NumPy and pandas objects
        value = value.tolist()
    return list(value) if isinstance(value, list | tuple | range) else [value]


def _lowercase(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _parse_metric(value: Any) -> Any:
    if isinstance(value, list | tuple):
        raise InputError("a search optimises one metric. List the others under `metrics` to report them too.")
    return value if value is None or callable(value) else get_metric(str(value)).name


def _parse_tune(value: Any) -> Any:
    """Validate `tune` by hand, so that an error names the bad range and not every member of the union."""
    if isinstance(value, dict):
        return {name: Range.model_validate(span) for name, span in value.items()}
    try:
        return TypeAdapter(bool).validate_python(value)
    except ValueError:
        raise InputError(f"expected true, false or ranges such as {{C: [1, 100]}}; got {value!r}.") from None


def _parse_inner_folds(value: Any) -> Any:
    if str(value).lower() == "loo" or (str(value).isdecimal() and 2 <= int(value) <= _MAX_INNER_FOLDS):
        return _lowercase(value)
    raise InputError(f"expected a number from 2 to {_MAX_INNER_FOLDS:,}, or loo; got {value!r}.")


def _count_or_fraction(value: Any) -> Any:
    """As in scikit-learn, the integer 1 is one feature and the float 1.0 is all of them."""
    if value is None or (isinstance(value, float | np.floating) and 0 < value <= 1):
        return value and float(value)
    try:
        return TypeAdapter(Count).validate_python(value)
    except ValueError:
        raise InputError(f"expected a number of features, or a fraction up to 1.0; got {value!r}.") from None


def _parse_costs(value: Any) -> Any:
    if value is not None and not hasattr(value, "items"):
        raise InputError(f"expected a cost for each column, such as {{age: 0, scan: 250}}; got {value!r}.")
    costs = {} if value is None else dict(value.items())
    for name, cost in costs.items():
        if isinstance(cost, bool) or not isinstance(cost, Real) or not 0 <= float(cost) <= _MAX_COST:
            raise InputError(f"{name!r} costs {cost!r}; expected a number from 0 to {_MAX_COST:g}.")
    return costs


def _parse_bundles(value: Any) -> Any:
    if value is not None and not isinstance(value, dict):
        raise InputError(f"expected named lists of columns, such as {{blood: [iron, sugar]}}; got {value!r}.")
    return value or {}


OneOrMany = BeforeValidator(one_or_many)
AnyCase = BeforeValidator(_lowercase)
Share = Annotated[float, Field(ge=0, le=1)]
Names = Annotated[tuple[str, ...], OneOrMany]
Costs = Annotated[dict[str, float], BeforeValidator(_parse_costs)]
Bundles = Annotated[dict[str, Names], BeforeValidator(_parse_bundles)]
Objective = Annotated[Literal["score", "weighted", "reciprocal", "adaptive"], AnyCase]
MetricName = Annotated[Any, AfterValidator(_parse_metric)]
Scaling = Annotated[Scale | None, AnyCase]
ClassWeight = Annotated[Literal["balanced", "none"] | None, AnyCase]
InnerFolds = Annotated[int | Literal["loo"], BeforeValidator(_parse_inner_folds)]
Tuning = Annotated[bool | dict[str, Range], BeforeValidator(_parse_tune)]


class Settings(BaseModel):
    """The common settings. Subclass this to add an algorithm's settings, or to change these defaults."""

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
    """The model that is cross-validated to score a subset."""
    evaluate_with: Annotated[tuple[Learner, ...], OneOrMany] = ()
    """Learners to evaluate the selected subset with. Unset: `learner`."""
    scale: Scaling = None
    """standard, unit, symmetric or none. Unset: standard, but none for blend, boosting and your estimator."""
    class_weight: ClassWeight = None
    """balanced (weights inversely proportional to class frequencies) or none."""
    tune: Tuning = False
    """Hyperparameter tuning: true for the default ranges, or a range for each parameter."""
    metric: MetricName = None
    """The metric that the search optimises. Unset: accuracy (balanced if a class is rare), or R2."""
    threshold: float | None = Field(None, gt=0, lt=1)
    """With two classes, the probability above which the final model predicts the positive one."""
    objective: Objective = "weighted"
    """How score and subset size combine into the fitness: score, weighted, reciprocal or adaptive."""
    wa: float = Field(0.99, ge=0)
    """The weight of the score in the objective."""
    wf: float = Field(0.01, ge=0)
    """The weight of the reward for a small subset in the objective."""
    inner_folds: InnerFolds = 5
    """The number of cross-validation folds that score a candidate, or loo for leave-one-out."""
    inner_repeats: int = Field(1, ge=1, le=100)
    """How many times the inner cross-validation is repeated with new folds."""
    max_evaluations: Count | None = None
    """The budget: the maximum number of candidates evaluated, including repeated ones."""
    max_rows: int | None = Field(None, ge=10)
    """The search uses a stratified sample of at most this many rows. Unset: depends on the learner."""
    keep: Names = ()
    """Features that are always selected."""
    drop: Names = ()
    """Features that are never selected."""
    min_features: Count = 1
    """The minimum number of features in a subset."""
    max_features: Annotated[int | float | None, BeforeValidator(_count_or_fraction)] = None
    """The most features in a subset: a number, or a fraction of all such as 0.2."""
    costs: Costs = Field({})
    """A cost for each column (1 if not listed). The objective then penalises cost instead of size."""
    max_cost: float | None = Field(None, ge=0)
    """The maximum total cost of a subset."""
    bundles: Bundles = Field({})
    """Named lists of columns that are kept or dropped together."""

    @property
    def decision_threshold(self) -> float | None:
        """`threshold`, unless an algorithm has redefined that key, as continuous optimisers do."""
        return self.threshold if type(self).model_fields["threshold"].default is None else None

    @property
    def learners(self) -> tuple[Learner, ...]:
        return self.learner, *self.evaluate_with

    def is_default(self, key: str) -> bool:
        """Whether a setting has its default value, which yields if the data or learner rules it out."""
        return getattr(self, key) == type(self).model_fields[key].default

    def defaults_for(self, data: Dataset) -> dict[str, Any]:
        """The settings that an algorithm derives from the dataset and from the settings given."""
        return {}

    def check(self, data: Dataset) -> None:
        """Raise InputError if these settings cannot run on this dataset. Called before any job starts."""
        self.check_metric(self.find_metric(data), data)
        self.constraints(data)
        self.ranges(data, self.recipe(data))
        weighted = self.class_weight == "balanced" and data.n_classes and not self.is_default("class_weight")
        if weighted and not supports_class_weight(self.learner.estimator(data.task)):
            raise InputError(
                f"learner {self.learner.label} cannot weight classes. Remove class_weight and set "
                "`metric: balanced_accuracy`, or choose another learner."
            )
        if self.decision_threshold and data.n_classes != 2:
            found = data.n_classes or "a regression target"
            raise InputError(f"threshold needs two classes, and {data.name} has {found}. Remove it.")
        if self.decision_threshold and not self.learner.name:
            estimator = self.recipe(data).estimator
            if not hasattr(estimator, "predict_proba"):
                raise InputError(f"threshold needs probabilities, which {self.learner.label} does not give.")

    def check_metric(self, metric: Metric, data: Dataset) -> None:
        """Raise InputError if the metric needs probabilities and a learner has no `predict_proba`."""
        for learner in self.learners:
            estimator = self.recipe(data, learner).estimator
            if metric.response == "probability" and not hasattr(estimator, "predict_proba"):
                raise InputError(
                    f"metric {metric.name!r} needs probabilities, which learner {learner.label} does not "
                    "give. Set `metric: roc_auc`, or choose another learner, such as logistic."
                )

    def recipe(self, data: Dataset, learner: Learner | None = None) -> Recipe:
        """The preprocessing and estimator for `learner` on this dataset; by default, the search's learner."""
        balanced = self.class_weight == "balanced" and data.task == "classification"
        learner = with_input_format(learner or self.learner, data, self.scale, data.names)
        return make_recipe(learner, data, self.scale, balanced)

    def find_metric(self, data: Dataset) -> Metric:
        if data.task == "regression" and (self.metric is None or self.is_default("metric")):
            return find_metric("r2", data)
        return find_metric(self.metric or "accuracy", data)

    def default_ranges(self, data: Dataset, recipe: Recipe) -> dict[str, Range]:
        """The ranges that `tune: true` searches. A preset overrides this with its paper's ranges."""
        return recipe.kind.ranges | (recipe.kind.regression_ranges if data.classes is None else {})

    def ranges(self, data: Dataset, recipe: Recipe) -> dict[str, Range]:
        """The range of each parameter to tune. `tune: true` skips parameters that the user has set."""
        if isinstance(self.tune, dict):
            known = {*recipe.estimator.get_params(), *signature(type(recipe.estimator)).parameters}
            ranges = {}
            for given, span in self.tune.items():
                name = self.learner.parameter_name(given.removeprefix(recipe.prefix))
                if name not in known:
                    raise InputError(
                        f"tune: the learner has no parameter {given!r}. {suggestion(name, sorted(known))}"
                    )
                ranges[recipe.prefix + name] = validate_range(span, recipe.estimator, name)
            return ranges
        if not self.tune:
            return {}
        defaults = self.default_ranges(data, recipe)
        if self.learner.is_external and not (defaults or self.is_default("tune")):
            raise InputError(f"tune: give ranges for {self.learner.label}, such as {{alpha: [0.1, 10]}}.")
        fixed = self.learner.explicit_params(recipe.estimator)
        if getattr(recipe.estimator, "kernel", None) == "linear":
            fixed.add("gamma")  # a linear kernel ignores it
        return {recipe.prefix + name: span for name, span in defaults.items() if name not in fixed}

    def inner_splits(self, data: Dataset, seed: int) -> list[Split]:
        """The inner cross-validation splits, on which the search scores candidates."""
        if self.inner_folds == "loo":
            return leave_one_out(data)
        return cross_validation(data, self.inner_folds, seed, self.inner_repeats)

    def inner_fits(self, data: Dataset) -> int:
        """The number of fits needed to score one candidate."""
        return data.n_rows if self.inner_folds == "loo" else self.inner_folds * self.inner_repeats

    def proposals(self) -> int | None:
        """An upper bound on the number of candidates, if the settings imply one."""
        return self.max_evaluations

    def work(self, data: Dataset) -> float:
        """The estimated number of candidates. It is used to schedule jobs, and changes no result."""
        return self.proposals() or _CANDIDATES_PER_FEATURE * data.n_features

    def search_rows(self, data: Dataset, recipe: Recipe) -> int:
        """The maximum number of rows that the search uses."""
        return self.max_rows or recipe.kind.search_rows

    def refit_rows(self, recipe: Recipe) -> int:
        """The maximum number of rows that the final model is fitted on."""
        return max(self.max_rows or 0, recipe.kind.refit_rows)

    def constraints(self, data: Dataset) -> tuple[np.ndarray, Constraints]:
        """Return the mask of the features that are not dropped, and the constraints on subsets of them."""
        return build_constraints(data, **{key: getattr(self, key) for key in LIMIT_KEYS})

    def fitness(
        self, constraints: Constraints, unit: float = 1
    ) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """Build the objective, a function of scores and masks. `unit` scales the cost to the metric."""
        costs = np.ones(len(constraints.keep)) if constraints.costs is None else constraints.costs
        total, cheapest = costs.sum() or 1, costs.min(initial=np.inf, where=costs > 0)
        bonus: Any
        weight, bonus = {
            "score": (1, np.zeros_like),
            "weighted": (self.wa, lambda cost: self.wf * (1 - cost / total)),
            "reciprocal": (self.wa, lambda cost: self.wf / (cost / cheapest).clip(1)),  # Ren et al., eq. 12
            "adaptive": (1, lambda cost: -(0.3 + 0.5 * cost / total) * cost / total),
        }[self.objective]
        if constraints.costs is None:  # the cost is then the size, so the bonus can be a lookup table
            bonus = bonus(np.arange(len(costs) + 1.0)).__getitem__

        def objective(score: np.ndarray, masks: np.ndarray) -> np.ndarray:
            exact = weight / unit * score + bonus(constraints.cost(masks))
            return np.rint(exact * _FITNESS_STEPS) / (_FITNESS_STEPS / unit)

        return objective
