"""What a record stores for inspection: counts, means and curves, but never a row of the table."""

from pydantic import BaseModel, Field

# The grids on which a fold's curves are stored. Low false positive rates matter most when a class is rare.
FALSE_POSITIVE_RATES = (0, 0.002, 0.005, 0.01, *(step / 50 for step in range(1, 51)))
RECALLS = tuple(step / 50 for step in range(1, 51))
CALIBRATION_EDGES = (0, 0.005, 0.01, 0.02, 0.05, *(step / 10 for step in range(1, 10)), 0.95, 0.99, 1)


class CurvePoint(BaseModel):
    """One subset of the size curve, which runs from the fewest columns to all of them."""

    size: int
    cost: float | None = None  # only if `costs` is set
    features: list[str] = []  # only from the final search, on all rows
    score: float | None = None  # only from an outer fold, on its test rows

    @property
    def cost_or_size(self) -> float:
        return self.size if self.cost is None else self.cost


class FoldImportance(BaseModel, populate_by_name=True):
    """Permutation importance in one fold: how far the test score falls when a column is shuffled."""

    value: float
    error: float | None  # the jackknife standard error; None if the score depends on one block of rows
    blocks: int  # the number of jackknife blocks behind that error
    collinear: bool = Field(False, alias="tied")  # if so, only the column's residual was shuffled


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
    collinear: bool = Field(False, alias="tied")  # if so, they are residuals given the other columns
    predictions: list[float]
    label: str | None = None  # for a classifier, the class whose probability is predicted


class FoldInspection(BaseModel, populate_by_name=True):
    """What one outer fold measured on its test rows."""

    size_curve: list[CurvePoint] = Field(alias="steps")  # the last is all columns, which the baseline scores
    metric: str  # of the importances
    importances: dict[str, FoldImportance] = Field(alias="losses")
    curves: BinaryCurves | None = Field(None, alias="ranking")
    histogram: PredictionHistogram | None = Field(None, alias="density")


class FinalInspection(BaseModel, populate_by_name=True):
    """What describes the final search, on all rows, and its model."""

    size_curve: list[CurvePoint] = Field(alias="steps")
    # For each kept column, its substitutes and their similarity from 0 to 1, the most similar first.
    substitutes: dict[str, dict[str, float]] = Field(alias="stand_ins")
    partial_dependence: dict[str, PartialDependence] = Field({}, alias="effects")
