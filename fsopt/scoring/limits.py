"""Builds `Constraints` from the settings that limit subsets, and explains why they are infeasible."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np

from fsopt.data.dataset import Dataset
from fsopt.data.table import name_finder
from fsopt.errors import InputError, suggestion
from fsopt.scoring.constraints import Constraints

LIMIT_KEYS = ("keep", "drop", "min_features", "max_features", "costs", "max_cost", "bundles")


def build_constraints(
    data: Dataset,
    *,
    keep: Collection[str],
    drop: Collection[str],
    min_features: int,
    max_features: float | None,
    costs: Mapping[str, float],
    max_cost: float | None,
    bundles: Mapping[str, Iterable[str]],
) -> tuple[np.ndarray, Constraints]:
    """Return the mask of the features that are not dropped, and the constraints on subsets of them."""
    indices = np.arange(data.n_features)
    bundled = Constraints(indices < 0, 1, data.n_features, heads=_bundle_heads(bundles, data))
    kept = bundled.complete_bundles(np.isin(indices, [*_positions(data, "keep", keep).values()]))
    dropped = bundled.complete_bundles(np.isin(indices, [*_positions(data, "drop", drop).values()]))
    if (kept & dropped).any():
        first = (kept & dropped).argmax()
        prefix = "The bundle of " if bundled.bundle_sizes[first] > 1 else ""
        raise InputError(f"{prefix}{data.names[first]!r} is in both keep and drop.")
    available = int((~dropped).sum())
    if min_features > available:
        raise InputError(f"min_features is {min_features}, but {data.name} has {available} to choose from.")
    if isinstance(max_features, int) and max_features < min_features:
        raise InputError(f"max_features is {max_features}: less than min_features, which is {min_features}.")
    largest = max(min_features, size_limit(max_features, available))
    if kept.sum() > largest:
        raise InputError(f"max_features is {largest}, but `keep` requires {kept.sum()} features.")
    constraints = replace(
        bundled,
        keep=kept,
        smallest=min_features,
        largest=largest,
        costs=_feature_costs(costs, data) if costs or max_cost is not None else None,
        max_cost=inf if max_cost is None else max_cost,
    ).restrict_to(~dropped)
    check_feasible(constraints)
    return ~dropped, constraints


def size_limit(max_features: float | None, n_features: int) -> int:
    """`max_features` as a count. A fraction is rounded down, but to no less than one feature."""
    if isinstance(max_features, float):
        return max(1, int(round(max_features * n_features, 9)))
    return max_features or n_features


def as_settings(constraints: Constraints, names: list[str]) -> dict[str, Any]:
    """The inverse of `build_constraints`: the settings that give these constraints on these features."""
    bundles: dict[str, list[str]] = {}
    heads = constraints.follow_heads(np.arange(len(names)))
    for j in (constraints.bundle_sizes > 1).nonzero()[0]:
        bundles.setdefault(names[heads[j]], []).append(names[j])
    return {
        "keep": tuple(names[j] for j in constraints.keep.nonzero()[0]),
        "drop": (),
        "min_features": constraints.smallest,
        "max_features": constraints.largest,
        "costs": {} if constraints.costs is None else dict(zip(names, constraints.costs, strict=True)),
        "max_cost": constraints.max_cost if constraints.max_cost < inf else None,
        "bundles": bundles,
    }


def check_feasible(constraints: Constraints) -> None:
    """Raise InputError if no subset is allowed."""
    if constraints.by_size_alone or constraints.minimal_subset(constraints.keep) is not None:
        return
    sizes = " to ".join(map(str, dict.fromkeys([constraints.smallest, constraints.largest])))
    if replace(constraints, max_cost=inf).minimal_subset(constraints.keep) is None:
        raise InputError(
            f"bundles: no subset of whole bundles has a size of {sizes}. Widen min_features and max_features."
        )
    if (kept := constraints.cost(constraints.keep[None])[0]) > constraints.max_cost:
        reason = f"the features of `keep` cost {kept:g}"
    elif constraints.smallest == 1:
        reason = f"the cheapest choice costs {constraints.bundle_costs.min():g}"
    else:
        reason = f"every subset with a size of {sizes} costs more"
    raise InputError(f"max_cost is {constraints.max_cost:g}, but {reason}. A column not in `costs` costs 1.")


def _positions(data: Dataset, key: str, names: Collection[str]) -> dict[str, int]:
    """The index of each feature that the setting `key` names."""
    find, indices = name_finder([*data.names, *data.ignored] if names else []), {}
    for name in names:
        if (position := find(name)) is not None and position < data.n_features:
            indices[name] = position
        elif position is None or key == "keep":  # other settings may name a column that is not a feature
            raise InputError(f"{key}: {data.name} has no feature {name!r}. {suggestion(name, data.names)}")
    return indices


def _feature_costs(costs: Mapping[str, float], data: Dataset) -> np.ndarray:
    values, spellings = np.ones(data.n_features), dict[int, str]()
    for name, position in _positions(data, "costs", costs).items():
        if spellings.setdefault(position, name) != name:
            raise InputError(f"costs: {spellings[position]!r} and {name!r} are the same column. Remove one.")
        values[position] = costs[name]
    return values


def _bundle_heads(bundles: Mapping[str, Iterable[str]], data: Dataset) -> np.ndarray | None:
    if not bundles:
        return None
    heads, bundle_of = np.arange(data.n_features), dict[int, str]()
    positions = _positions(data, "bundles", [name for names in bundles.values() for name in names])
    for bundle, names in bundles.items():
        members = sorted(positions[name] for name in names if name in positions)
        for member in members:
            if bundle_of.setdefault(member, bundle) != bundle:
                raise InputError(
                    f"bundles: {data.names[member]!r} is in both {bundle_of[member]!r} and {bundle!r}. "
                    "Merge the two, or take it out of one."
                )
        heads[members] = members[:1]
    return heads
