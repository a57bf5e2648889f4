"""How often does `fsopt.select`, with no settings, go wrong on a made-up table with one everyday flaw?

Each seed draws a task, a size, a signal and a flaw. The saved model then predicts 3,000 new rows. A fault is:

\b
  weak       its skill is over 0.07 below that of scikit-learn's boosting or a linear model on all columns
  harmful    its skill is below -0.05, so it is clearly worse than a constant
  misquoted  the quoted score is further from the new rows' than 0.05 + 1.5 / sqrt(rows)
  stopped    it raised an error. A mistyped target may stop the run, if the message has the value

Skill is R2, or for classes the Brier skill score. The peers learn from the table without its typing errors.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import click
import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import accuracy_score, balanced_accuracy_score, r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fsopt
from benchmarks.common import print_table

NEW_ROWS = 3000
TYPO = 88888.0


@dataclass
class Draft:
    """A table in the making: the training rows, then the new ones. A flaw changes it in place."""

    rng: np.random.Generator
    X: pd.DataFrame
    signal: np.ndarray  # the first three columns' effect, standardised
    n_train: int
    n_classes: int  # 0 for regression
    shape_target: Callable[[np.ndarray], np.ndarray] = lambda y: 100 + 5 * y
    last_class_logit: float = 0
    typo_in: str | None = None

    def add(self, effect: np.ndarray) -> None:
        self.signal = _standardised(self.signal + _standardised(effect))


def slipped_cell(draft: Draft) -> None:
    draft.typo_in = "x0"


def slipped_target(draft: Draft) -> None:
    draft.typo_in = "y"


def counts(draft: Draft) -> None:
    draft.shape_target = lambda y: draft.rng.poisson(np.exp(1.5 + 0.5 * y)).astype(float)


def mostly_zero_amounts(draft: Draft) -> None:
    draft.shape_target = lambda y: np.round(40 * np.maximum(y - 0.5, 0) ** 1.5, 2)


def lognormal_columns(draft: Draft) -> None:
    draft.X = np.exp(1.5 * draft.X)


def mixed_units(draft: Draft) -> None:
    draft.X = (draft.X + 20) * 10.0 ** draft.rng.integers(-6, 7, draft.X.shape[1])


def missing_cells(draft: Draft) -> None:
    draft.X = draft.X.mask(draft.rng.random(draft.X.shape) < 0.2)


def telling_absence(draft: Draft) -> None:
    is_absent = draft.rng.random(len(draft.X)) < 0.3
    draft.X["follow_up"] = np.where(is_absent, np.nan, draft.rng.normal(size=len(is_absent)))
    draft.add(1.0 * is_absent)


def long_tail_of_categories(draft: Draft) -> None:
    shares = 1 / np.arange(1, 201)
    brand = draft.rng.choice(200, len(draft.X), p=shares / shares.sum())
    draft.X["brand"] = pd.Categorical([f"brand {k}" for k in brand])
    draft.add(draft.rng.normal(size=200)[brand])


def margin_of_two_prices(draft: Draft) -> None:
    margin, cost = draft.rng.normal(0, 2, len(draft.X)), draft.rng.uniform(100, 900, len(draft.X))
    draft.X = draft.X.assign(bought=cost, sold=cost + margin)
    draft.add(margin)


def near_duplicate_columns(draft: Draft) -> None:
    for copy in range(6):
        draft.X[f"again{copy}"] = draft.X.x0 + 0.1 * draft.rng.normal(size=len(draft.X))


def many_noise_columns(draft: Draft) -> None:
    noise = pd.DataFrame(draft.rng.normal(size=(len(draft.X), 2 * draft.n_train))).add_prefix("noise")
    draft.X = pd.concat([draft.X, noise], axis=1)


def rare_class(draft: Draft) -> None:
    draft.last_class_logit = -3.5


def no_signal(draft: Draft) -> None:
    draft.signal = 0 * draft.signal


_ANY, _SIZES = (0, 2, 3), (150, 400, 1000)
# Each flaw, with the numbers of classes and of rows that it is drawn for.
FLAWS = {
    slipped_cell: (_ANY, _SIZES),
    slipped_target: ((0,), _SIZES),
    counts: ((0,), _SIZES),
    mostly_zero_amounts: ((0,), _SIZES),
    lognormal_columns: (_ANY, _SIZES),
    mixed_units: (_ANY, _SIZES),
    missing_cells: (_ANY, _SIZES),
    telling_absence: (_ANY, _SIZES),
    long_tail_of_categories: (_ANY, (1000, 2000)),
    margin_of_two_prices: (_ANY, (600, 1000)),
    near_duplicate_columns: (_ANY, _SIZES),
    many_noise_columns: (_ANY, (80, 150)),
    rare_class: ((2, 3), (800, 1500)),
    no_signal: (_ANY, (80, 150, 400)),
}


@dataclass(frozen=True)
class Table:
    flaw: str
    typed: pd.DataFrame  # the training rows as the user has them. The target is the column y
    clean: pd.DataFrame  # the same without the typing error
    new: pd.DataFrame
    n_classes: int


def draw(seed: int) -> Table:
    rng, flaw = np.random.default_rng(seed), list(FLAWS)[seed % len(FLAWS)]
    n_classes, n_train = (int(rng.choice(options)) for options in FLAWS[flaw])
    n_rows, n_columns = n_train + NEW_ROWS, int(rng.choice([6, 15, 40]))
    shared = rng.choice([0, 0.5, 1]) * rng.normal(size=(n_rows, 1))  # it correlates all columns
    Z = _standardised(shared + rng.normal(size=(n_rows, n_columns)))
    third = [Z[:, 2], Z[:, 2] ** 2, Z[:, 0] * Z[:, 2], Z[:, 2] > 0][rng.integers(4)]
    signal = _standardised(Z[:, 0] - 0.8 * Z[:, 1] + 0.7 * _standardised(third))
    flaw(draft := Draft(rng, pd.DataFrame(Z).add_prefix("x"), signal, n_train, n_classes))
    signal = rng.choice([1.2, 2.0]) * draft.signal
    if n_classes:
        logits = np.outer(1.5 * signal, [0, 1, -1][:n_classes])
        logits[:, -1] += draft.last_class_logit
        y = rng.multinomial(1, softmax(logits, axis=1)).argmax(axis=1)
    else:
        y = draft.shape_target(_standardised(signal + rng.normal(size=n_rows)))
    table = draft.X.assign(y=y)
    typed = table[:n_train].copy()
    if draft.typo_in:
        typed.loc[int(rng.integers(n_train)), draft.typo_in] = TYPO
    return Table(flaw.__name__, typed, table[:n_train], table[n_train:], n_classes)


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / values.std(axis=0)


def skill(table: Table, outputs: np.ndarray) -> float:
    """Of predictions or probabilities for the new rows, against the training rows' mean or shares."""
    truth, known = table.new.y.to_numpy(), table.clean.y.to_numpy()
    if table.n_classes:
        truth, known = np.eye(table.n_classes)[truth], np.eye(table.n_classes)[known]
    return 1 - np.square(truth - np.asarray(outputs)).sum() / np.square(truth - known.mean(axis=0)).sum()


def peer_skill(table: Table) -> float:
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_include="category")),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )
    logistic = GridSearchCV(LogisticRegression(), {"C": np.logspace(-3, 2, 6)}, scoring="neg_log_loss", cv=3)
    boosting = HistGradientBoostingClassifier if table.n_classes else HistGradientBoostingRegressor
    peers = [
        make_pipeline(encoder, logistic if table.n_classes else RidgeCV(np.logspace(-4, 4, 17))),
        boosting(max_leaf_nodes=8, max_iter=60, random_state=0),
    ]
    X, X_new = table.clean.drop(columns="y"), table.new.drop(columns="y")
    fitted = [peer.fit(X, table.clean.y) for peer in peers]
    return max(
        skill(table, (peer.predict_proba if table.n_classes else peer.predict)(X_new)) for peer in fitted
    )


def trial(seed: int) -> dict[str, object]:
    table = draw(seed)
    row = {"Seed": seed, "Flaw": table.flaw, "Classes": table.n_classes, "Rows": len(table.typed)}
    try:
        selection = fsopt.select(table.typed, "y", jobs=1)
    except fsopt.InputError as error:
        is_right = table.flaw == "slipped_target" and f"{TYPO:g}" in str(error).replace(",", "")
        return row | {"Faults": "" if is_right else f"stopped: {error}"}
    X_new = table.new.drop(columns="y")
    ours = skill(table, (selection.predict_proba if table.n_classes else selection.predict)(X_new))
    metric = {"r2": r2_score, "accuracy": accuracy_score, "balanced_accuracy": balanced_accuracy_score}
    actual = metric[selection.estimate.metric](table.new.y, np.asarray(selection.predict(X_new), float))
    quoted, peer = selection.estimate.score, peer_skill(table)
    faults = {
        "weak": ours < peer - 0.07,
        "harmful": ours < -0.05,
        "misquoted": abs(quoted - actual) > 0.05 + 1.5 / np.sqrt(len(table.typed)),
    }
    figures = {"Skill": ours, "Peer": peer, "Quoted": quoted, "Actual": actual}
    return row | figures | {"Faults": ", ".join(name for name, found in faults.items() if found)}


@click.command(help=__doc__)
@click.option("--first", default=0, show_default=True, help="The first seed.")
@click.option("--count", default=100, show_default=True)
def main(first: int, count: int) -> None:
    with warnings.catch_warnings(action="ignore"):
        faulty = [row for row in map(trial, range(first, first + count)) if row["Faults"]]
    print_table(
        "Tables with a fault", faulty or [{"Seed": "none"}], f"{len(faulty)} of {count} have a fault."
    )


if __name__ == "__main__":
    main()
