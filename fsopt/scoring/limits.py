"""From the settings that name columns and limit subsets to `Constraints`, or to the reason why not."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache
from math import inf
from typing import Any

import numpy as np

from fsopt.data.dataset import Dataset
from fsopt.data.table import name_finder
from fsopt.errors import InputError, suggestion
from fsopt.scoring.constraints import Constraints

LIMIT_KEYS = ("keep", "drop", "min_features", "max_features", "costs", "max_cost", "bundles")
Positions = Callable[[str, Iterable[str]], dict[str, int]]  # from a key and its names to the features'


def build_constraints(
    data: Dataset,
    *,
    keep: Iterable[str],
    drop: Iterable[str],
    min_features: int,
    max_features: int | None,
    costs: Mapping[str, float],
    max_cost: float | None,
    bundles: Mapping[str, Iterable[str]],
) -> tuple[np.ndarray, Constraints]:
    """The mask of the features that are not dropped, and the constraints on subsets of those."""
    positions, everything = _positions(data), np.arange(data.n_features)
    bundled = Constraints(everything < 0, 1, data.n_features, leaders=_leaders(bundles, data, positions))
    kept = bundled.whole(np.isin(everything, [*positions("keep", keep).values()]))
    dropped = bundled.whole(np.isin(everything, [*positions("drop", drop).values()]))
    if (kept & dropped).any():
        first = (kept & dropped).argmax()
        what = "The bundle of " if bundled.bundle_sizes[first] > 1 else ""
        raise InputError(f"{what}{data.names[first]!r} is in both keep and drop.")
    available = int((~dropped).sum())
    if min_features > available:
        raise InputError(f"min_features is {min_features}, but {data.name} has {available} to choose.")
    largest = max_features or available
    if kept.sum() > largest:
        raise InputError(f"max_features is {largest}, but `keep` with its bundles has {kept.sum()} features.")
    constraints = replace(
        bundled,
        keep=kept,
        smallest=min_features,
        largest=largest,
        prices=_prices(costs, data, positions) if costs or max_cost is not None else None,
        max_cost=inf if max_cost is None else max_cost,
    ).within(~dropped)
    refuse_impossible(constraints)
    return ~dropped, constraints


def as_settings(constraints: Constraints, names: list[str]) -> dict[str, Any]:
    """The settings that `build_constraints` turns into these constraints, on a table of these features."""
    bundles: dict[str, list[str]] = {}
    leaders = constraints.led(np.arange(len(names)))
    for j in (constraints.bundle_sizes > 1).nonzero()[0]:
        bundles.setdefault(names[leaders[j]], []).append(names[j])
    return {
        "keep": tuple(names[j] for j in constraints.keep.nonzero()[0]),
        "drop": (),
        "min_features": constraints.smallest,
        "max_features": constraints.largest,
        "costs": {} if constraints.prices is None else dict(zip(names, constraints.prices, strict=True)),
        "max_cost": constraints.max_cost if constraints.max_cost < inf else None,
        "bundles": bundles,
    }


def refuse_impossible(constraints: Constraints) -> None:
    """Raise InputError if no subset is allowed."""
    if constraints.by_size_alone or constraints.least(constraints.keep) is not None:
        return
    sizes = " to ".join(map(str, dict.fromkeys([constraints.smallest, constraints.largest])))
    if replace(constraints, max_cost=inf).least(constraints.keep) is None:
        raise InputError(
            f"bundles: no subset of whole bundles has a size of {sizes}. Widen min_features and max_features."
        )
    if (kept := constraints.cost(constraints.keep[None])[0]) > constraints.max_cost:
        reason = f"the features of `keep` cost {kept:g}"
    elif constraints.smallest == 1:
        reason = f"the cheapest choice costs {constraints.bundle_prices.min():g}"
    else:
        reason = f"every subset with a size of {sizes} costs more"
    raise InputError(f"max_cost is {constraints.max_cost:g}, but {reason}. A column not in `costs` costs 1.")


def _positions(data: Dataset) -> Positions:
    finder = cache(lambda: name_finder([*data.names, *data.ignored]))

    def positions(key: str, names: Iterable[str]) -> dict[str, int]:
        found = {}
        for name in names:
            if (position := finder()(name)) is not None and position < data.n_features:
                found[name] = position
            elif position is None or key == "keep":  # the others may name a column that is left out anyway
                raise InputError(
                    f"{key}: {data.name} has no feature {name!r}. {suggestion(name, data.names)}"
                )
        return found

    return positions


def _prices(costs: Mapping[str, float], data: Dataset, positions: Positions) -> np.ndarray:
    prices, spelt = np.ones(data.n_features), dict[int, str]()
    for name, position in positions("costs", costs).items():
        if spelt.setdefault(position, name) != name:
            raise InputError(f"costs: {spelt[position]!r} and {name!r} are the same column. Remove one.")
        prices[position] = costs[name]
    return prices


def _leaders(bundles: Mapping[str, Iterable[str]], data: Dataset, positions: Positions) -> np.ndarray | None:
    if not bundles:
        return None
    leaders, owners = np.arange(data.n_features), dict[int, str]()
    for bundle, names in bundles.items():
        members = sorted(positions("bundles", names).values())
        for member in members:
            if owners.setdefault(member, bundle) != bundle:
                raise InputError(
                    f"bundles: {data.names[member]!r} is in both {owners[member]!r} and {bundle!r}. "
                    "Merge the two, or take it out of one."
                )
        leaders[members] = members[:1]
    return leaders
