"""The fitness function and SVM ranges of Ren, Zhao, Xu and Yin (2007): the defaults of PSO-SVM and GA-SVM."""

from pydantic import Field
from sklearn.svm import SVC

from fsopt.algorithms.population import GeneBits, Patience, PopulationSettings
from fsopt.data.dataset import Dataset
from fsopt.learners.ranges import Range
from fsopt.learners.recipe import Recipe
from fsopt.learners.registry import GAMMA
from fsopt.scoring.problem import Problem
from fsopt.scoring.settings import ClassWeight, MetricName, Objective, Scaling, Tuning

# With more features than this, the RBF kernel is near 0 for all pairs of rows over most of the gamma range.
_WIDE = 100
_PAPER_RANGES = {"C": Range(low=2, high=500), "gamma": Range(low=2**-15, high=1)}


class RenSettings(PopulationSettings):
    scale: Scaling = "symmetric"
    class_weight: ClassWeight = "balanced"
    tune: Tuning = True
    metric: MetricName = "hit_product"
    objective: Objective = "reciprocal"
    wa: float = Field(0.8, ge=0)
    wf: float = Field(0.2, ge=0)
    patience: Patience = 100
    gene_bits: GeneBits = 20

    def default_ranges(self, data: Dataset, recipe: Recipe) -> dict[str, Range]:
        if type(recipe.estimator) is not SVC:
            return super().default_ranges(data, recipe)
        return _PAPER_RANGES if data.n_features <= _WIDE else _PAPER_RANGES | {"gamma": GAMMA}

    def note_ranges(self, problem: Problem) -> None:
        """Tell the user if the paper's gamma range was replaced."""
        replaced = GAMMA in problem.ranges.values()
        if replaced and self.tune is True and problem.n_features > _WIDE:
            problem.notes.append(
                f"The paper's gamma range fails above {_WIDE} features, so gamma was searched on a log scale "
                "and divided by the subset's size; `tune` sets other ranges."
            )
