"""An experiment as typed values, whether it came from YAML, from `--set` or from Python."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from fsopt.algorithms.registry import Algorithm
from fsopt.algorithms.resolve import Setup, resolve
from fsopt.data.dataset import Dataset
from fsopt.data.source import Source
from fsopt.experiment.record import Marks, Protocol
from fsopt.scoring.metrics import get_metric
from fsopt.scoring.settings import AnyCase, OneOrMany, Settings

MAX_JOBS = 500_000
_MetricName = Annotated[str, AfterValidator(lambda name: get_metric(name).name)]


class Keys(BaseModel):
    """The base class for a group of config keys."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)


class Options(Keys):
    """The config keys that apply to the whole experiment."""

    name: str = Field("run", min_length=1, max_length=200)
    seed: int = Field(0, ge=0, lt=2**32)
    tables: Annotated[tuple[Annotated[str, AnyCase], ...], OneOrMany] = ()
    metrics: Annotated[tuple[_MetricName, ...], OneOrMany] = ()
    published: str | None = None  # published results to compare with: a shipped paper's name, or a path
    baseline: str | None = None
    marks: Annotated[Marks, AnyCase] = "verdicts"


class Design(Keys):
    """A dataset's outer splits, by the first that is set of `test`, `splits`, `test_size` and `folds`."""

    test: Path | None = None
    splits: Path | None = None
    test_size: float | None = Field(None, gt=0, lt=1)
    folds: int = Field(10, ge=2)
    repeats: int = Field(1, ge=1, le=1000)
    runs: int = Field(1, ge=1, le=1000)


@dataclass(frozen=True)
class DatasetEntry:
    source: Source
    design: Design


@dataclass(frozen=True, eq=False)
class Method:
    """One algorithm entry on one dataset under one protocol."""

    dataset: str
    label: str
    title: str
    algorithm: Algorithm
    protocol: Protocol
    # The settings that the user gave, as plain values. An instance of a plug-in's settings class could not be
    # unpickled by a worker that has not yet imported the plug-in.
    given: dict[str, Any]
    swept: dict[str, Any] = field(default_factory=dict)
    columns: tuple[str, ...] = ()  # the columns that positions in an external estimator refer to

    @property
    def settings(self) -> Settings:
        return self.algorithm.settings.model_validate(self.given)

    def setup(self, data: Dataset, seed: int) -> Setup:
        return resolve(self.algorithm, self.settings, data, seed, self.columns)

    @property
    def entry(self) -> tuple[str, str, Protocol]:
        return self.dataset, self.label, self.protocol

    @property
    def selects_once(self) -> bool:
        """Whether a single selection, made on all rows, is used for every fold."""
        return self.protocol == "paper" and self.algorithm.kind in ("filter", "reduct")


@dataclass(frozen=True)
class Experiment:
    options: Options
    datasets: dict[str, DatasetEntry]  # by label
    methods: list[Method]
    config: dict[str, Any]  # the content of a config file that would run it again
