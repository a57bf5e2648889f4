"""Every algorithm, by name. An algorithm is a function `(problem, settings, rng) -> Selection`."""

import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, get_type_hints

from fsopt.algorithms import plugin
from fsopt.errors import InputError, suggestion
from fsopt.scoring.problem import Selection
from fsopt.scoring.settings import Settings


@dataclass(frozen=True)
class Algorithm:
    """A registry entry: where an algorithm's function is, and what kind of method it is.

    Under `protocol: paper`, a filter or reduct is computed once on all rows; others score on the test fold.
    """

    function: str | Callable[..., Selection]  # its import path, so that it loads only when used
    title: str
    kind: Literal["search", "filter", "reduct", "baseline"] = "search"
    selects: bool = True
    remark: str = ""  # a caveat that comparison tables print after the title

    @property
    def label(self) -> str:
        """The name used in result files."""
        return self.name if self in ALGORITHMS.values() else self.title

    @property
    def reference(self) -> str:
        """The name or import path by which a config refers to the algorithm."""
        is_custom = self not in ALGORITHMS.values()
        return self.function if is_custom and isinstance(self.function, str) else self.name

    @property
    def name(self) -> str:
        """The function's name. It seeds the search, so it does not depend on the label or the module."""
        return self.run.__name__

    @property
    def run(self) -> Callable[..., Selection]:
        if not isinstance(self.function, str):
            return self.function
        if _is_bridged(self.function):
            return pkgutil.resolve_name("fsopt.algorithms.bridges.bridge:bridge_algorithm")(self.function)
        return pkgutil.resolve_name(self.function)

    @property
    def settings(self) -> type[Settings]:
        """The class that annotates the function's second parameter; that of plug-ins if none does."""
        return get_type_hints(self.run).get(list(inspect.signature(self.run).parameters)[1], plugin.Settings)

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.run) or "").partition("\n")[0]


BRIDGES = ("niapy", "pymoo")  # `LIBRARY:NAME` is that library's optimiser


def _is_bridged(name: str) -> bool:
    return name.lower().startswith(tuple(f"{library}:" for library in BRIDGES))


def _builtin(path: str, title: str, kind: Any = "search", **traits: Any) -> Algorithm:
    return Algorithm(f"fsopt.algorithms.{path}", title, kind, **traits)


ALGORITHMS = {
    "auto": _builtin(
        "auto:auto",
        "Auto",
        remark="ranks the features with fits that are not counted as evaluations, and penalises each "
        "feature more than the objective does.",
    ),
    "pso_svm": _builtin("swarm.pso:pso_svm", "PSO-SVM"),
    "bpso": _builtin("swarm.pso:bpso", "BPSO"),
    "confidence_pso": _builtin("swarm.confidence:confidence_pso", "Confidence PSO"),
    "adaptive_pso": _builtin("swarm.pso:adaptive_pso", "Adaptive PSO"),
    "sticky_pso": _builtin("swarm.sticky:sticky_pso", "Sticky PSO"),
    "cso": _builtin("swarm.cso:cso", "CSO"),
    "ga_svm": _builtin("evolution.ga_svm:ga_svm", "GA-SVM"),
    "nsga2": _builtin("evolution.nsga2:nsga2", "NSGA-II"),
    "sparse_ea": _builtin("evolution.sparse_ea:sparse_ea", "SparseEA"),
    "sfe": _builtin("evolution.sfe:sfe", "SFE"),
    "forward": _builtin("sequential:forward", "Forward"),
    "backward": _builtin("sequential:backward", "Backward"),
    "exhaustive": _builtin("baselines:exhaustive", "Exhaustive"),
    "random": _builtin("baselines:random", "Random", "baseline"),
    "all_features": _builtin("baselines:all_features", "All features", "baseline", selects=False),
    "nrs_aco": _builtin("rough_sets.reducts:nrs_aco", "NRS-ACO", "reduct"),
    "nrs_greedy": _builtin("rough_sets.reducts:nrs_greedy", "FSNMA", "reduct"),
    "nrs_exact": _builtin("rough_sets.reducts:nrs_exact", "Smallest reduct", "reduct"),
    "variance": _builtin("filters.ranked:variance", "Variance", "filter"),
    "anova": _builtin("filters.ranked:anova", "ANOVA", "filter"),
    "mutual_info": _builtin("filters.ranked:mutual_info", "Mutual information", "filter"),
    "mrmr": _builtin("filters.information:mrmr", "mRMR", "filter"),
    "jmi": _builtin("filters.information:jmi", "JMI", "filter"),
    "cfs": _builtin("filters.information:cfs", "CFS", "filter"),
    "relieff": _builtin("filters.ranked:relieff", "ReliefF", "filter"),
    "cluster": _builtin("filters.ranked:cluster", "Cluster", "filter"),
    "l1": _builtin("filters.ranked:l1", "L1", "filter"),
    "forest": _builtin("filters.ranked:forest", "Forest", "filter"),
    "rfe": _builtin("filters.rfe:rfe", "RFE", "filter"),
    "boruta": _builtin("boruta:boruta", "Boruta", "filter"),
    "stability_selection": _builtin(
        "stability_selection:stability_selection", "Stability selection", "filter"
    ),
    "chain": _builtin("combined.methods:chain", "Chain"),
    "blocks": _builtin("combined.methods:blocks", "Blocks"),
    "vote": _builtin("combined.methods:vote", "Vote"),
}


def find_algorithm(name: str | Callable[..., Selection]) -> Algorithm:
    """Look up a built-in, NiaPy or pymoo algorithm, or a custom one: a function or `module:function`."""
    if callable(name):
        algorithm = Algorithm(name, getattr(name, "__name__", "algorithm"))
    elif not isinstance(name, str):
        raise InputError(f"unknown algorithm {name!r}. {suggestion(str(name), ALGORITHMS)}")
    elif _is_bridged(name):
        algorithm = Algorithm(name, name)
    elif "." in name or ":" in name:
        algorithm = Algorithm(name, name.replace(":", ".").rpartition(".")[2])
    elif (key := name.strip().lower().replace("-", "_")) in ALGORITHMS:
        return ALGORITHMS[key]
    else:
        raise InputError(f"unknown algorithm {name!r}. {suggestion(key, ALGORITHMS)}")
    try:
        function = algorithm.run
    except InputError:
        raise
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import algorithm {name!r}: {error}") from error
    if str(getattr(function, "__module__", "")).startswith("fsopt.") and algorithm.name in ALGORITHMS:
        return ALGORITHMS[algorithm.name]
    parameters = list(inspect.signature(function).parameters) if inspect.isfunction(function) else []
    if len(parameters) != 3 or parameters[0] != "problem":
        raise InputError(f"algorithm {name!r} must be a function of (problem, settings, rng).")
    if not (inspect.isclass(algorithm.settings) and issubclass(algorithm.settings, Settings)):
        raise InputError(f"algorithm {name!r}: annotate `settings` with a subclass of fsopt.Settings.")
    return algorithm
