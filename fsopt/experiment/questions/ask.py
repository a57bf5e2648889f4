"""Puts the questions to one outer fold, or to the search of all rows."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import numpy as np
from sklearn.pipeline import Pipeline

from fsopt.algorithms.driver import Outcome
from fsopt.algorithms.final import final_model, is_calibrated
from fsopt.data.dataset import Dataset
from fsopt.data.splits import Split
from fsopt.experiment.questions import predictions
from fsopt.experiment.questions.effects import effects
from fsopt.experiment.questions.losses import loss_metric, losses
from fsopt.experiment.questions.path import Path
from fsopt.experiment.questions.probes import Probe, ranks_rows
from fsopt.experiment.questions.record import Effect, FinalAnswers, FoldAnswers, Ranking
from fsopt.experiment.questions.stand_ins import stand_ins
from fsopt.scoring.settings import Settings

# Rows that a model may be asked to predict: for a fold's losses, and for the effects.
_LOSS_ROWS, _EFFECT_ROWS = 30_000, 12_000
_CURVE_ROWS = 20_000  # of a test fold
# Calibrating a fold's model as the saved one is takes several fits, so it stops once so many rows are tested.
_CALIBRATED_ROWS = 4000


@dataclass(frozen=True, eq=False)
class Tested:
    """How one fold's search did on its test rows."""

    split: Split
    rows: Dataset  # those of the test rows that were scored
    model: Pipeline  # of the chosen subset
    score: float
    front: list[float]  # the score of each point of the search's front
    earlier_rows: int  # about how many the earlier folds of this repeat tested


def of_fold(
    settings: Settings, data: Dataset, outcome: Outcome, tested: Tested, rng: np.random.Generator
) -> FoldAnswers:
    recipe, test = settings.recipe(data), tested.rows.columns(outcome.mask)
    probe = Probe(tested.model, recipe.inputs, min(_LOSS_ROWS, recipe.kind.test_rows or _LOSS_ROWS))
    metric = loss_metric(settings.find_metric(data), data, probe)
    with _quietly():
        path = Path(settings, train := data.rows(tested.split[0]), outcome, rng)
        found = FoldAnswers(
            steps=path.scored(data, tested.split, tested.front, tested.score),
            metric=metric.name,
            losses=losses(
                probe, train.columns(outcome.mask), test, _among(outcome.mask, path.order()), metric, rng
            ),
        )
        if data.classes is None:
            test = test.rows(rng.permutation(test.n_rows)[:_CURVE_ROWS])
            found.density = predictions.density(data, test, probe.outputs(test, "prediction"))
        elif data.n_classes == 2 and ranks_rows(probe.model):
            test = predictions.sample(test, _CURVE_ROWS, rng)
            if not is_calibrated(settings, data) or recipe.kind.calibrated:
                found.ranking = _ranking(probe, test, hasattr(probe.model, "predict_proba"))
            elif tested.earlier_rows < _CALIBRATED_ROWS:
                model, _ = final_model(
                    settings, train, outcome.mask, outcome.params, int(rng.integers(2**32))
                )
                found.ranking = _ranking(replace(probe, model=model), test, with_chances=True)
            else:
                found.ranking = _ranking(probe, test, with_chances=False)
    return found


def of_all_rows(
    settings: Settings, data: Dataset, outcome: Outcome, rng: np.random.Generator
) -> FinalAnswers:
    usable = settings.constraints(data)[0] & ~np.isin(data.names, data.leaks)
    with _quietly():
        path = Path(settings, data, outcome, rng)
        found = stand_ins(data, outcome.mask, usable & ~outcome.mask, rng)
    return FinalAnswers(
        steps=path.named(), stand_ins={data.names[j]: found[data.names[j]] for j in path.order()}
    )


def of_model(
    settings: Settings, data: Dataset, model: Pipeline, names: list[str], rng: np.random.Generator
) -> dict[str, Effect]:
    """The effects of the saved model's columns, those first in `names` if they are many."""
    kept, limit = (
        data.columns(np.isin(data.names, names)),
        settings.recipe(data).kind.test_rows or _EFFECT_ROWS,
    )
    positions = {name: j for j, name in enumerate(kept.names)}
    probe = Probe(model, Dataset.frame, min(_EFFECT_ROWS, limit))
    with _quietly(), suppress(ValueError, IndexError):  # CategoricalNB refuses a rounded value
        return effects(probe, kept, [positions[name] for name in names], rng)
    return {}


def _ranking(probe: Probe, test: Dataset, with_chances: bool) -> Ranking | None:
    if not with_chances:
        return predictions.ranking(test, probe.outputs(test, "rank"), None)
    chances = probe.outputs(test, "probability")
    return predictions.ranking(test, chances[:, 1], chances)


def _among(mask: np.ndarray, features: np.ndarray) -> np.ndarray:
    """The positions of these features among those of the mask."""
    return np.asarray((mask.cumsum() - 1)[features])


@contextmanager
def _quietly() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
