"""The `learner` setting: how it is parsed, and how it is turned into a scikit-learn estimator."""

from importlib.util import find_spec
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from sklearn.base import BaseEstimator

from fsopt.errors import InputError, suggestion
from fsopt.learners.introspection import is_estimator, safe_clone
from fsopt.learners.registry import LEARNERS
from fsopt.learners.serialisation import build_estimator, changed_params, describe_estimator, to_plain_value


class Learner(BaseModel):
    """One of `svm`, `{name: knn, k: 3}`, `{class: some.Estimator, params: {...}}` or an estimator object."""

    model_config = ConfigDict(frozen=True, extra="forbid", populate_by_name=True)

    name: str | None = None
    path: str | None = Field(None, alias="class")
    params: dict[str, Any] = {}
    instance: Any = Field(None, exclude=True)
    input_format: Any = Field(None, exclude=True)  # an `InputFormat`, set by `with_input_format`

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: Any) -> Any:
        if isinstance(value, str):
            value = {"name": value}
        if is_estimator(value):
            return {"class": f"{type(value).__module__}.{type(value).__name__}", "instance": value}
        if not isinstance(value, dict) or not isinstance(value.get("params", {}), dict):
            raise InputError("a learner is a name, {name: knn, k: 3} or {class: some.Estimator, params: {}}.")
        name, path = value.get("name"), value.get("class", value.get("path"))
        if (name is None) == (path is None):
            raise InputError("a learner needs either `name` or `class`.")
        inline = {key: item for key, item in value.items() if key not in ("name", "class", "path", "params")}
        params = {**inline, **value.get("params", {})}
        if name is None:
            return {"class": path, "params": params}
        name = str(name).lower()
        if name not in LEARNERS:
            raise InputError(f"unknown learner {name!r}. {suggestion(name, LEARNERS)}")
        return {"name": name, "params": {LEARNERS[name].aliases.get(k, k): v for k, v in params.items()}}

    @model_validator(mode="after")
    def _check_buildable(self) -> Self:
        if self.name and (package := LEARNERS[self.name].package) and find_spec(package) is None:
            raise InputError(f"learner {self.name!r} needs a package that is missing: pip install {package}")
        if self.is_external:
            self.estimator("classification")  # the parameters are the same for either task
        return self

    @property
    def label(self) -> str:
        """The learner's name in result files."""
        return self.name or str(self.path).rpartition(".")[2]

    @property
    def is_external(self) -> bool:
        """Whether this is an external estimator, which gets the table with as little change as possible."""
        return self.name is None or LEARNERS[self.name].package is not None

    def parameter_name(self, name: str) -> str:
        """scikit-learn's name for one of this learner's parameters."""
        return LEARNERS[self.name].aliases.get(name, name) if self.name else name

    def explicit_params(self, estimator: BaseEstimator) -> set[str]:
        """The names of the parameters that the user set on `estimator`: this learner, or its last step."""
        names = {*self.params} if self.name else {*self.params, *changed_params(estimator)}
        # From scikit-learn 1.10 on, logistic regression's `alpha` is another way to set `C`.
        return names | {"C"} if "alpha" in names and hasattr(estimator, "C") else names

    def to_config(self) -> dict[str, Any] | None:
        """The learner as it would be written in a config, or None if JSON cannot describe the estimator."""
        if self.instance is not None:
            return describe_estimator(self.instance)
        plain = self.model_copy(update={"params": to_plain_value(self.params)})
        return plain.model_dump(mode="json", by_alias=True, exclude_defaults=True)

    def estimator(self, task: str) -> BaseEstimator:
        """Build an unfitted estimator. An unset `random_state` becomes 0, to avoid NumPy's global state."""
        if self.instance is not None:
            estimator = safe_clone(self.instance)
        elif self.name is None:
            estimator = build_estimator(str(self.path), self.params)
        elif task == "classification":
            estimator = build_estimator(
                str(LEARNERS[self.name].classifier), LEARNERS[self.name].params | self.params
            )
        elif regressor := LEARNERS[self.name].regressor:
            estimator = build_estimator(regressor, self.params)
        else:
            regressors = ", ".join(name for name, kind in LEARNERS.items() if kind.regressor)
            raise InputError(f"learner {self.name!r} cannot do regression. Choose from: {regressors}.")
        unseeded = (k for k, v in estimator.get_params().items() if k.endswith("random_state") and v is None)
        return estimator.set_params(**dict.fromkeys(unseeded, 0))
