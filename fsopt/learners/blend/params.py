"""The blend's parameters, and their values when they are neither given nor tuned."""

from collections.abc import Mapping
from typing import Any

MEMBERS = {"linear": "a linear model", "boosted": "boosted trees", "kernel": "a kernel model"}
DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(MEMBERS, 1.0),  # each member's weight
    "shrinkage": 0.0,  # the weight of the prior, which is the classes' shares or the target's mean
    "linear_penalty": 1.0,
    "linear_arcsinh": False,  # whether the linear model takes columns with compressed tails
    "trees": 100,
    "leaves": 12,
    "kernel_penalty": 0.316,
    "kernel_gamma": 0.5,  # divided by the columns' summed variance
    "kernel_features": 512,  # random Fourier features; more come closer to the kernel
    "kernel_slope": 3.0,  # with the shift, this turns the kernel model's fit into logits
    "kernel_shift": 1.0,
    "log_offset": 0.0,  # above 0, a regression target is fitted as a logarithm; the higher, the milder
    "smearing": 1.0,  # the factor on the exponential that undoes that logarithm
}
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
    return {name: params[name] for name in DEFAULTS if params.get(name) is not None}


def with_defaults(params: Mapping[str, Any], n_rows: int, n_features: int) -> dict[str, Any]:
    weights = {member: float(member in useful_members(n_rows, n_features)) for member in MEMBERS}
    if not any((weights | given_params(params))[member] for member in MEMBERS):
        weights = {}  # the user has ruled out every useful member
    return DEFAULTS | weights | given_params(params)


def describe(params: Mapping[str, Any]) -> str:
    """A sentence on the members and their weights."""
    total = sum(params[member] for member in MEMBERS)
    used = sorted(
        ((params[name] / total, title) for name, title in MEMBERS.items() if params[name]), reverse=True
    )
    if len(used) == 1:
        return f"The blend uses {used[0][1]} alone."
    *first, last = (f"{title} ({weight:.0%})" for weight, title in used)
    return f"The blend uses {', '.join(first)} and {last}."
