"""What both linear models make of a fold, and how their decision values become a response."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from fsopt.jit import kernel
from fsopt.learners.fold import Fold, Predictor, Response, in_batches
from fsopt.learners.linear.algebra import add_outer_products, allocating_kernel, blank_square, mix
from fsopt.learners.masks import Reference, reference_columns, revise, room_needed, route

_WORK_PER_CALL = 10**8  # cells of the table times outputs: about a second, as kernels do not see Ctrl-C
_DECISIONS_PER_CALL = 10**6

# (masks, penalties, decisions): fills `decisions`, (candidates, outputs, test rows).
Decide = Callable[[np.ndarray, np.ndarray, np.ndarray], None]


def is_valid(estimator: Any) -> bool:
    """Whether scikit-learn takes these parameters. If not, its own fit will say what is wrong."""
    try:
        estimator._validate_params()
    except ValueError:
        return False
    return True


def centred_columns(fold: Fold, weights: np.ndarray) -> np.ndarray:
    """(columns, training rows then test rows), less the weighted mean, which only moves the intercept."""
    columns = np.vstack([fold.X_train, fold.X_test])
    columns -= np.einsum("i,ij", weights, fold.X_train) / weights.sum()
    return columns.T


def indicators(fold: Fold) -> tuple[np.ndarray, np.ndarray]:
    """The classes among the training rows, and (outputs, rows) whether a row has one. Two make one output."""
    present = np.unique(fold.y_train)
    return present, fold.y_train == (present[1:] if len(present) == 2 else present)[:, None]


def responder(
    decide: Decide,
    penalties: Callable[[Mapping[str, np.ndarray]], Any],
    fold: Fold,
    present: np.ndarray | None,
    response: Response,
) -> Predictor:
    """A predictor from a linear model of the classes `present`, and its penalty given the parameters."""
    n_test, n_outputs = len(fold.X_test), 1 if present is None or len(present) == 2 else len(present)
    work = (fold.X_train.size + fold.X_test.size) * n_outputs
    batch = max(1, min(_WORK_PER_CALL // work, _DECISIONS_PER_CALL // (n_outputs * n_test)))
    n_classes = 0 if fold.classes is None else len(fold.classes)

    def predict(masks: np.ndarray, params: Mapping[str, np.ndarray]) -> np.ndarray:
        if len(masks) > batch:
            return in_batches(predict, masks, params, batch)
        strengths, decisions = np.empty(len(masks)), np.empty((len(masks), n_outputs, n_test))
        strengths[:] = penalties(params)
        decide(masks, strengths, decisions)
        if present is None or response == "rank":
            return decisions[:, 0]
        if response == "prediction":
            return _likeliest(decisions, present)
        return _probabilities(decisions, present, n_classes)

    return predict


@allocating_kernel
def revise_row_products(
    reference: Reference, kept: np.ndarray, columns: np.ndarray, masks: np.ndarray
) -> None:
    """Prepare `row_products` for a batch. `kept` holds those of the reference."""
    if revise(reference, masks, True):
        room = np.empty(room_needed(reference), np.uint32)
        kept[:] = 0
        add_outer_products(kept, columns, reference_columns(reference, room), 1.0)


@allocating_kernel
def row_products(reference: Reference, kept: np.ndarray, columns: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The upper triangle of each training row's products with all rows, over the columns of `mask`.

    With more columns than rows, a penalised linear model needs nothing else.
    """
    products = blank_square(len(kept), kept.shape[1], kept)
    from_kept, added, removed = route(reference, mask, True, np.empty(room_needed(reference), np.uint32))
    if from_kept:
        mix(products, products, 1.0, kept)
    add_outer_products(products, columns, added, 1.0)
    add_outer_products(products, columns, removed, -1.0)
    return products


@kernel
def _likeliest(decisions: np.ndarray, present: np.ndarray) -> np.ndarray:
    count, n_outputs, n_rows = decisions.shape
    labels, best = np.empty((count, n_rows), np.int64), np.empty(n_rows)
    skipped = len(present) - n_outputs  # of two classes, the first has the decision value 0
    for i in range(count):
        winners = labels[i]
        for row in range(n_rows):
            winners[row], best[row] = present[0], 0.0 if skipped else -np.inf
        for k in range(n_outputs):
            values, label = decisions[i, k], present[k + skipped]
            for row in range(n_rows):
                winners[row] = label if values[row] > best[row] else winners[row]
                best[row] = max(best[row], values[row])
    return labels


def _probabilities(decisions: np.ndarray, present: np.ndarray, n_classes: int) -> np.ndarray:
    shares = expit(decisions * [[-1], [1]]) if len(present) == 2 else softmax(decisions, axis=1)
    probabilities = np.zeros((len(shares), shares.shape[2], n_classes))
    probabilities[:, :, present] = shares.transpose(0, 2, 1)
    return probabilities
