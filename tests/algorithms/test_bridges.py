"""NiaPy's and pymoo's optimisers, on fsopt's scorer."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from click.testing import CliRunner

import fsopt
from fsopt.algorithms.bridges.bridge import bridge_algorithm, optimisers
from fsopt.algorithms.registry import BRIDGES, find_algorithm
from fsopt.cli import main
from fsopt.errors import InputError

COMPILING = ("AGEMOEA", "AGEMOEA2")  # pymoo compiles these anew in each process
EVERY = [
    f"{library}:{kind.__name__}"
    for library in BRIDGES
    for kind in dict.fromkeys(optimisers(library).values())
    if kind.__name__ not in COMPILING
]


def proposed(task, name, **given):
    task.run(name, **{"swarm_size": 10, "max_evaluations": 57} | given)
    return np.vstack(task.batches)


@pytest.mark.parametrize("name", EVERY)
def test_spends_its_budget_on_allowed_subsets_and_repeats_under_a_seed(planted, name):
    task, before = planted(12, [2, 5]), np.random.get_state()  # noqa: NPY002
    first, second = (proposed(task, name, max_features=5, keep="x0") for _ in range(2))
    assert len(first) == task.problem.evaluations == 57  # only allowed candidates reach the learner
    assert (first == second).all()
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002


@pytest.mark.parametrize("name", ["niapy:GWO", "niapy:DE", "pymoo:DE", "pymoo:SPEA2"])
def test_finds_a_planted_optimum(planted, name):
    """One of 65,535 subsets."""
    assert planted(16, [2, 5, 11]).run(name, max_evaluations=1500) == [2, 5, 11]


@pytest.mark.parametrize("name", ["niapy:GWO", "pymoo:NSGA2"])
def test_iterations_and_patience_hold(planted, name):
    assert len(proposed(planted(30, [2]), name, iterations=3, max_evaluations=None)) == 30
    assert len(proposed(planted(1, [0]), name, patience=2)) == 30


def test_pymoo_scores_whole_populations(planted):
    task = planted(30, [2])
    proposed(task, "pymoo:SPEA2")
    assert [len(batch) for batch in task.batches] == [10] * 5 + [7]


@pytest.mark.parametrize(
    ("name", "own"),
    [
        ("niapy:DE", {"differential_weight": 0.2}),
        ("pymoo:DE", {"cr": 0.9}),
        ("pymoo:NSGA2", {"mutation_rate": 0.9}),
        ("pymoo:MOEA/D", {"n_neighbors": 3}),
        ("niapy:GWO", {"threshold": 0.8}),
        ("niapy:GWO", {"transfer": "v2"}),
        ("pymoo:GA", {"transfer": "s1"}),
    ],
)
def test_a_setting_changes_the_path_but_not_the_start(planted, name, own):
    usual, other = proposed(planted(30, [2]), name), proposed(planted(30, [2]), name, **own)
    assert (usual[:10] == other[:10]).all()
    assert (usual != other).any()


def test_says_when_it_draws_its_own_first_population(planted):
    task = planted(30, [2])
    proposed(task, "niapy:SimulatedAnnealing", first_population="sparse")
    assert "draws its own first population" in task.problem.notes[0]


def test_mistakes_are_named(planted, monkeypatch):
    with pytest.raises(InputError, match="Did you mean 'GreyWolfOptimizer'"):
        find_algorithm("niapy:GrayWolfOptimiser")
    with pytest.raises(InputError, match="Did you mean 'differential_weight'"):
        fsopt.run({"algorithm": {"name": "niapy:DE", "diferential_weight": 1}, "dataset": "iris"})
    with pytest.raises(InputError, match=r"pymoo:DE failed.*valid variant"):
        proposed(planted(5, [2]), "pymoo:DE", variant="best")
    monkeypatch.setitem(sys.modules, "pymoo", None)
    bridge_algorithm.cache_clear()
    with pytest.raises(InputError, match="pip install pymoo"):
        find_algorithm("pymoo:DE")
    listing = CliRunner().invoke(main, ["algorithms"]).output
    assert "pymoo is not installed" in listing and "GreyWolfOptimizer=GWO" in listing


def test_niapy_hides_no_error_outside_the_main_thread(planted):
    task = planted(5, score=lambda masks, params: 1 / 0)
    with ThreadPoolExecutor(1) as pool, pytest.raises(InputError, match="ZeroDivisionError"):
        pool.submit(proposed, task, "niapy:GWO").result()


@pytest.mark.filterwarnings("error::RuntimeWarning")  # of a job that failed
def test_a_config_names_them_as_typed_and_the_name_decides_the_seed():
    entries = [
        "niapy:GWO",
        "niapy:GreyWolfOptimizer",
        "nsga2",
        {"name": "chain", "stages": ["anova", "pymoo:DE"]},
    ]
    config = {"algorithm": entries, "dataset": "wine", "learner": "knn", "folds": 2, "max_evaluations": 120}
    results = fsopt.run(config, jobs=1)
    features = results.folds.groupby("algorithm").features.agg(list)
    assert features["niapy:GWO"] == features["niapy:GreyWolfOptimizer"]
    assert (results.folds.evaluations == 120).all()
    assert "spread for NSGA-II" in " ".join(repr(results).split())
