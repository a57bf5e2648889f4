"""Every algorithm, by name. An algorithm is a function `(problem, settings, rng) -> Selection`."""

import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, get_type_hints

from fsopt.errors import InputError, suggestion
from fsopt.scoring.problem import Selection
from fsopt.scoring.settings import Settings


@dataclass(frozen=True)
class Algorithm:
    """Where an algorithm's function is, and what kind of method it is.

    Under `protocol: paper`, a filter or reduct is computed once on all rows; others score on the test fold.
    """

    function: str | Callable[..., Selection]  # its import path, so that it loads only when used
    title: str
    kind: Literal["search", "filter", "reduct", "baseline"] = "search"
    selects: bool = True
    remark: str = ""  # what a table that compares it with others should say after its title

    @property
    def label(self) -> str:
        """Its name in result files."""
        return self.name if self in ALGORITHMS.values() else self.title

    @property
    def reference(self) -> str:
        """What a config calls it by."""
        return (
            self.function if isinstance(self.function, str) and self not in ALGORITHMS.values() else self.name
        )

    @property
    def name(self) -> str:
        """The function's name: the same however the algorithm is referred to, and wherever its file is."""
        return self.run.__name__

    @property
    def run(self) -> Callable[..., Selection]:
        if not isinstance(self.function, str):
            return self.function
        if _is_bridged(self.function):
            return pkgutil.resolve_name("fsopt.algorithms.bridges.bridge:bridged")(self.function)
        return pkgutil.resolve_name(self.function)

    @property
    def settings(self) -> type[Settings]:
        """The class that annotates the function's second parameter; `Settings` if none does."""
        return get_type_hints(self.run).get(list(inspect.signature(self.run).parameters)[1], Settings)

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.run) or "").partition("\n")[0]


BRIDGES = ("niapy", "pymoo")  # `LIBRARY:NAME` is that library's optimiser


def _is_bridged(name: str) -> bool:
    return name.lower().startswith(tuple(f"{library}:" for library in BRIDGES))


def _own(path: str, title: str, kind: Any = "search", **traits: Any) -> Algorithm:
    return Algorithm(f"fsopt.algorithms.{path}", title, kind, **traits)


ALGORITHMS = {
    "auto": _own(
        "auto:auto",
        "Auto",
        remark="ranks the features by fits that count as no evaluation, and asks more of each feature than "
        "the objective does.",
    ),
    "pso_svm": _own("swarm.pso:pso_svm", "PSO-SVM"),
    "bpso": _own("swarm.pso:bpso", "BPSO"),
    "confidence_pso": _own("swarm.confidence:confidence_pso", "Confidence PSO"),
    "adaptive_pso": _own("swarm.pso:adaptive_pso", "Adaptive PSO"),
    "sticky_pso": _own("swarm.sticky:sticky_pso", "Sticky PSO"),
    "cso": _own("swarm.cso:cso", "CSO"),
    "ga_svm": _own("evolution.ga_svm:ga_svm", "GA-SVM"),
    "nsga2": _own("evolution.nsga2:nsga2", "NSGA-II"),
    "sparse_ea": _own("evolution.sparse_ea:sparse_ea", "SparseEA"),
    "sfe": _own("evolution.sfe:sfe", "SFE"),
    "forward": _own("sequential:forward", "Forward"),
    "backward": _own("sequential:backward", "Backward"),
    "exhaustive": _own("baselines:exhaustive", "Exhaustive"),
    "random": _own("baselines:random", "Random", "baseline"),
    "all_features": _own("baselines:all_features", "All features", "baseline", selects=False),
    "nrs_aco": _own("rough_sets.reducts:nrs_aco", "NRS-ACO", "reduct"),
    "nrs_greedy": _own("rough_sets.reducts:nrs_greedy", "FSNMA", "reduct"),
    "nrs_exact": _own("rough_sets.reducts:nrs_exact", "Smallest reduct", "reduct"),
    "variance": _own("filters.ranked:variance", "Variance", "filter"),
    "anova": _own("filters.ranked:anova", "ANOVA", "filter"),
    "mutual_info": _own("filters.ranked:mutual_info", "Mutual information", "filter"),
    "mrmr": _own("filters.information:mrmr", "mRMR", "filter"),
    "jmi": _own("filters.information:jmi", "JMI", "filter"),
    "cfs": _own("filters.information:cfs", "CFS", "filter"),
    "relieff": _own("filters.ranked:relieff", "ReliefF", "filter"),
    "cluster": _own("filters.ranked:cluster", "Cluster", "filter"),
    "l1": _own("filters.ranked:l1", "L1", "filter"),
    "forest": _own("filters.ranked:forest", "Forest", "filter"),
    "rfe": _own("filters.rfe:rfe", "RFE", "filter"),
    "boruta": _own("boruta:boruta", "Boruta", "filter"),
    "chain": _own("combined.methods:chain", "Chain"),
    "blocks": _own("combined.methods:blocks", "Blocks"),
    "vote": _own("combined.methods:vote", "Vote"),
}


def find_algorithm(name: str | Callable[..., Selection]) -> Algorithm:
    """A registered or bridged algorithm, or a user's own: a function, or its `package.module:function`."""
    if not isinstance(name, str) and not callable(name):
        raise InputError(f"unknown algorithm {name!r}. {suggestion(str(name), ALGORITHMS)}")
    if not isinstance(name, str):
        algorithm = Algorithm(name, getattr(name, "__name__", "algorithm"))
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
