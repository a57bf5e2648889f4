"""chain, blocks and vote."""

import pickle

import numpy as np
import pytest
from pydantic import ValidationError

from fsopt.algorithms.combined.methods import ChainSettings


def test_each_stage_chooses_among_what_the_last_kept(planted):
    task = planted(40, score=lambda masks, params: masks.sum(axis=1) / 40)
    leading = task.run("anova", size=6)
    chosen = task.run("chain", stages=[{"name": "anova", "size": 6}, "exhaustive"], max_features=2)
    proposed = np.vstack(task.batches)
    assert proposed.any(axis=0).nonzero()[0].tolist() == leading
    assert len(proposed) == task.problem.evaluations == 6 + 15
    assert len(chosen) == 2
    assert task.selection.details["stages"] == [
        {"name": "anova", "size": 6},
        {"name": "exhaustive", "size": 2},
    ]


def test_no_error_rate_is_stated_for_features_that_an_earlier_stage_chose(planted):
    task = planted(40)
    task.run("chain", stages=[{"name": "anova", "size": 6}, "stability_selection"])
    assert "discoveries" not in task.selection.details and "does not hold" in task.problem.notes[-1]
    task.run("chain", stages=["stability_selection"])
    assert "discoveries" in task.selection.details


def test_stages_share_the_budget_and_may_have_limits_of_their_own(planted):
    task = planted(40, range(40))
    task.run("chain", stages=["anova", "bpso", "sticky_pso"], max_evaluations=500)
    assert task.problem.evaluations == 500
    first = {"name": "random", "max_evaluations": 30, "min_features": 9, "max_features": 9}
    assert len(task.run("chain", stages=[first, "all_features"])) == 9
    assert task.problem.evaluations == 31


def test_a_note_says_that_a_presets_scoring_is_ignored(planted):
    task = planted(5, [0])
    task.run("chain", stages=["bpso", "bpso"], max_evaluations=40)
    assert task.problem.notes == [
        "bpso's defaults for learner, objective do not apply inside another algorithm."
    ]


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        ("anvoa", "Did you mean 'anova'"),
        ({"name": "anova", "sise": 3}, "Did you mean 'size'"),
        ({"name": "anova", "size": 0}, "stages.1.size"),
        ({"name": "bpso", "learner": "tree"}, "`learner` cannot be set for bpso alone"),
        ({"name": "vote", "voters": [{"name": "l1", "keep": "x"}]}, "`keep` cannot be set for l1 alone"),
        ({"size": 3}, "expected an algorithm's name"),
    ],
)
def test_nested_entries_are_validated(stage, message):
    with pytest.raises(ValidationError, match=message):
        ChainSettings(stages=["variance", stage])


def test_nested_entries_survive_saving_and_pickling():
    stages = [
        {"name": "anova", "size": 5},
        {"name": "vote", "voters": [{"name": "bpso", "inertia": [0.9, 0.4]}]},
    ]
    settings = ChainSettings(stages=stages)
    assert settings.model_dump(mode="json")["stages"] == stages
    assert pickle.loads(pickle.dumps(settings)) == settings


def test_blocks_are_searched_apart_and_then_together(planted):
    task = planted(24, [3, 12, 20])
    assert task.run("blocks", search="exhaustive", block_size=6) == [3, 12, 20]
    proposed = np.vstack(task.batches)
    apart = proposed[: 4 * 63].reshape(4, 63, 24).any(axis=1)
    assert (apart.sum(axis=0) == 1).all()
    assert len(proposed) - 4 * 63 == 2 ** task.selection.details["merged"] - 1


@pytest.mark.parametrize(("given", "size"), [({}, 3), ({"quorum": 1}, 1), ({"quorum": 0.3}, 6)])
def test_vote_keeps_what_reaches_the_quorum(planted, given, size):
    task = planted(10, [0])
    voters = [{"name": "anova", "size": k} for k in (1, 3, 6)]
    assert task.run("vote", voters=voters, **given) == task.run("anova", size=size)


def test_runs_of_one_voter_differ(planted):
    task = planted(30, [0])
    task.run("vote", voters={"name": "random", "max_evaluations": 2}, runs=8)
    assert task.problem.evaluations == 16
    assert len(set(task.selection.details["votes"].values())) > 2
