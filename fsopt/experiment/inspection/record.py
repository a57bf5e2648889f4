"""What a record stores for inspection: counts, means and curves, but never a row of the table."""

from typing import Literal

from pydantic import BaseModel, Field

from fsopt.experiment.inspection.tally import FoldScore

# The grids on which a fold's curves are stored. Low false positive rates matter most when a class is rare.
FALSE_POSITIVE_RATES = (0, 0.002, 0.005, 0.01, *(step / 50 for step in range(1, 51)))
RECALLS = tuple(step / 50 for step in range(1, 51))
CALIBRATION_EDGES = (0, 0.005, 0.01, 0.02, 0.05, *(step / 10 for step in range(1, 10)), 0.95, 0.99, 1)


class CurvePoint(FoldScore, BaseModel):
    """One subset of the size curve. Only an outer fold scores it, and only the final search names it."""

    size: int
    cost: float | None = None  # only if `costs` is set
    features: list[str] = []
    # What the folds' points are matched by: the size or cost that the subset was allowed, or its role.
    match_key: float | Literal["kept", "all"] | None = None  # None in the records of 0.2.0


class MeasuredImportance(BaseModel):
    """Permutation importance: how far the score on held-out rows falls when a column is shuffled."""

    metric: str = ""
    value: float
    error: float | None  # the jackknife standard error; None if too few rows bear on the value
    blocks: int  # the number of jackknife blocks behind that error
    group: list[str] = []  # the collinear columns that were shuffled together, with this one


class BinaryCurves(BaseModel, populate_by_name=True):
    """The ROC, precision-recall and calibration curves of a binary classifier on a fold's test rows."""

    true_positive_rates: list[float] = Field(alias="found")  # at each of FALSE_POSITIVE_RATES
    precision: list[float]  # at each of RECALLS
    # For each bin of CALIBRATION_EDGES: the rows, the positive rows, and the sum of predicted probabilities.
    calibration: list[tuple[float, float, float]] = []


class PredictionHistogram(BaseModel):
    """A two-dimensional histogram of a regression's actual and predicted values on a fold's test rows."""

    low: float  # the axes are the same in every fold, and the outermost cells include values beyond them
    high: float
    side: int  # the number of cells along each axis
    counts: list[tuple[int, int, int]]  # the actual value's bin, the prediction's bin, and the number of rows


class PartialDependence(BaseModel, populate_by_name=True):
    """The saved model's mean prediction when one column is set to each of a few values."""

    values: list[float] | list[str]  # round numbers, or categories
    dates: bool = False  # whether the numbers are days since 1970
    collinear: bool = Field(False, alias="tied")  # only 0.2.0: they are residuals given other columns
    group: list[str] = []  # the collinear columns that moved with it
    predictions: list[float]
    label: str | None = None  # for a classifier, the class whose probability is predicted


class FoldInspection(BaseModel, populate_by_name=True):
    """What one outer fold measured on its test rows."""

    size_curve: list[CurvePoint] = Field(alias="steps")
    metric: str = ""  # only 0.2.0, which measured importances in each fold
    importances: dict[str, MeasuredImportance] = Field({}, alias="losses")
    curves: BinaryCurves | None = Field(None, alias="ranking")
    histogram: PredictionHistogram | None = Field(None, alias="density")


class FinalInspection(BaseModel, populate_by_name=True):
    """What describes the final search, on all rows, and its model."""

    size_curve: list[CurvePoint] = Field(alias="steps")
    # For each kept column, its substitutes and their similarity from 0 to 1, the most similar first.
    substitutes: dict[str, dict[str, float]] = Field(alias="stand_ins")
    partial_dependence: dict[str, PartialDependence] = Field({}, alias="effects")
    importances: dict[str, MeasuredImportance] = {}
    p_values: dict[str, float] = {}  # of each kept column's association with the target, taken alone
    guessing_scores: dict[str, dict[str, FoldScore]] = {}  # by metric and job key
