"""fsopt's own method."""

import numpy as np

from fsopt.scoring.problem import Problem, Selection
from fsopt.scoring.settings import Settings, Tuning


class AutoSettings(Settings):
    tune: Tuning = True


def auto(problem: Problem, settings: AutoSettings, rng: np.random.Generator) -> Selection:
    """The smallest subset that predicts as well as all features do."""
    mask = problem.repair(np.ones((1, problem.n_features), dtype=bool), rng)[0]
    problem.evaluate(mask[None])
    genes = problem.tune(mask)
    while mask.sum() > problem.constraints.smallest and not problem.exhausted:
        free = (mask & ~problem.constraints.keep).nonzero()[0]
        masks = np.tile(mask, (len(free), 1))
        masks[np.arange(len(free)), free] = False
        fitness = problem.evaluate(masks, None if genes is None else np.tile(genes, (len(free), 1)))
        mask[free[np.argsort(-fitness)[: max(1, (mask.sum() - problem.constraints.smallest) // 3)]]] = False
    return problem.best()
