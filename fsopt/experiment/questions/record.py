"""What a record holds for those questions: counts, means and curves, and never a row."""

from pydantic import BaseModel

# The shares at which a fold's curves are stored. Few false alarms matter most where a class is rare.
FALSE_ALARMS = (0, 0.002, 0.005, 0.01, *(step / 50 for step in range(1, 51)))
RECALLS = tuple(step / 50 for step in range(1, 51))
CHANCES = (0, 0.005, 0.01, 0.02, 0.05, *(step / 10 for step in range(1, 10)), 0.95, 0.99, 1)


class Step(BaseModel):
    """A subset on the way from the fewest columns to all."""

    size: int
    cost: float | None = None  # under `costs`
    features: list[str] = []  # from the search of all rows
    score: float | None = None  # from an outer fold, on its test rows

    @property
    def price(self) -> float:
        """What the steps are ordered by."""
        return self.size if self.cost is None else self.cost


class Loss(BaseModel):
    """How far a fold's score falls when one column is shuffled among its test rows."""

    value: float
    error: float | None  # its standard error; None if the score hangs on one block of rows
    blocks: int  # from which that is estimated
    tied: bool = False  # whether it nearly repeats another column, so that only its own part was shuffled


class Ranking(BaseModel):
    """How a fold's model orders the test rows of two classes."""

    found: list[float]  # the share of the positive rows at each of FALSE_ALARMS
    precision: list[float]  # at each of RECALLS
    # Between each two of CHANCES: the rows, the positive ones, and the sum of the predicted chances.
    calibration: list[tuple[float, float, float]] = []


class Density(BaseModel):
    """A fold's test rows, counted in square cells by their actual and predicted quantity."""

    low: float  # the same in every fold; the outermost cells also hold what lies beyond
    high: float
    side: int  # cells along each axis
    counts: list[tuple[int, int, int]]  # the actual and the predicted cell, and the rows in it


class Effect(BaseModel):
    """The saved model's mean prediction when one column is set to each of a few values."""

    values: list[float] | list[str]  # round numbers, or categories
    dates: bool = False  # whether the numbers are days since 1970
    tied: bool = False  # whether they are departures from what the other columns imply
    predictions: list[float]
    label: str | None = None  # the class whose chance they are


class FoldAnswers(BaseModel):
    steps: list[Step]  # the cheapest first. The last is all columns, which the baseline scores
    metric: str  # of the losses
    losses: dict[str, Loss]
    ranking: Ranking | None = None
    density: Density | None = None


class FinalAnswers(BaseModel):
    steps: list[Step]
    stand_ins: dict[str, dict[str, float]]  # by kept column: how alike each is, from 0 to 1, the best first
    effects: dict[str, Effect] = {}
