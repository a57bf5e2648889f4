"""The blend's parameters, and their values when they are neither given nor tuned."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, Field, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError

from fsopt.errors import InputError

MEMBERS = {"linear": "a linear model", "boosted": "boosted trees", "kernel": "a kernel model"}


class _Params(BaseModel, allow_inf_nan=False):
    linear: NonNegativeFloat = 1.0  # the three members' weights
    boosted: NonNegativeFloat = 1.0
    kernel: NonNegativeFloat = 1.0
    shrinkage: float = Field(0.0, ge=0, lt=1)  # the weight of the classes' shares, or of the target's mean
    linear_penalty: PositiveFloat = 1.0
    linear_arcsinh: bool = False  # whether the linear model takes columns with compressed tails
    trees: PositiveInt = 100
    leaves: int = Field(12, ge=2)
    kernel_penalty: PositiveFloat = 0.316
    kernel_gamma: PositiveFloat = 0.5  # divided by the columns' summed variance
    kernel_features: int = Field(512, ge=2)  # random Fourier features; more come closer to the kernel
    kernel_slope: float = 3.0  # with the shift, this turns the kernel model's fit into logits
    kernel_shift: float = 1.0
    log_offset: NonNegativeFloat = 0.0  # above 0, the target is fitted as a logarithm; the higher, the milder
    smearing: PositiveFloat = 1.0  # the factor on the exponential that undoes that logarithm


DEFAULTS = _Params().model_dump()
_MAX_KERNEL_FEATURES = 200  # among more, all rows are about equally far apart and the kernel is nearly linear
_MAX_FEATURES_PER_ROW = 50  # among more, trees cannot tell real splits from chance ones


def useful_members(n_rows: int, n_features: int) -> list[str]:
    """The members that have something to add on a table of this shape."""
    is_useful = {
        "linear": True,
        "boosted": n_features <= _MAX_FEATURES_PER_ROW * n_rows,
        "kernel": n_features <= _MAX_KERNEL_FEATURES,
    }
    return [member for member in MEMBERS if is_useful[member]]


def given_params(params: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that have a value. Raises InputError for one that the blend cannot use."""
    try:
        given = _Params(**{name: params[name] for name in DEFAULTS if params.get(name) is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"blend: {fault['loc'][0]} is {fault['input']!r}. {fault['msg']}.") from None
    if not (given.linear or given.boosted or given.kernel):
        raise InputError(f"blend needs a weight above 0 for one of {', '.join(MEMBERS)}.")
    return given.model_dump(exclude_unset=True)


def with_defaults(params: Mapping[str, Any], n_rows: int, n_features: int) -> dict[str, Any]:
    given = given_params(params)
    weights = {member: float(member in useful_members(n_rows, n_features)) for member in MEMBERS} | given
    # If the user has ruled out every useful member, the others step in.
    return DEFAULTS | (weights if any(weights[member] for member in MEMBERS) else given)


def describe(params: Mapping[str, Any]) -> str:
    """A sentence on the members and their weights."""
    total = sum(params[member] for member in MEMBERS)
    used = [(params[name] / total, title) for name, title in MEMBERS.items() if params[name]]
    used.sort(reverse=True)
    if len(used) == 1:
        return f"The blend uses {used[0][1]} alone."
    *first, last = (f"{title} ({weight:.0%})" for weight, title in used)
    return f"The blend uses {', '.join(first)} and {last}."
