"""Fits penalised logistic regression: L-BFGS steps, guided by a factorised Hessian that is seldom renewed.

It minimises  Σ weight · log loss + penalty / 2 · |coefficients|²,  for weights that sum to 1. The features
are chosen rows of a matrix; the last of them is the intercept's, which has no penalty. There is an output per
class, or one for two classes. Each output has its own Hessian: L-BFGS learns how the outputs interact.
"""

from typing import Any

import numpy as np

from fsopt.learners.lanes import (
    WIDTH,
    absolute,
    largest,
    load,
    maximum,
    minimum,
    recast,
    spread,
    store,
    total,
)
from fsopt.learners.linear.algebra import (
    PANEL,
    allocating_kernel,
    blank,
    combine,
    dot,
    dots,
    factorise,
    inner_products,
    mix,
    solve,
    take_square,
)
from fsopt.learners.structs import inline_kernel, inner_kernel

MOST_FACTORISED = 256  # features. With more, a Hessian costs more than all the steps that it saves
_HISTORY = 10  # steps that L-BFGS remembers, as in SciPy
_MOST_STEPS = 1000
_SHARE_OF_ERRORS = 0.02  # a gradient this short beside the errors leaves the model within a few percent
_ROUNDING = 2e-7  # of a gradient in float32
_MOST_TRIALS = 30  # lengths of one step
# A step may end where the loss still falls, or rises again, at these shares of its first slope.
_STILL_FALLING, _RISING_AGAIN = 0.4, 0.2
_MOST_GROWTH = 8  # of a step's length from one trial to the next,
_LEAST_SHARE = 0.1  # and the least of the remaining interval that a trial rules out
_DAMPING = 1e-5  # of the diagonal. It outweighs rounding, which could make a Hessian indefinite
_MOST_MARGIN = 30  # past it, a probability is 0 or 1 to 13 digits
_LEAST_RENEWAL = 4  # steps between Hessians
_FEATURES_PER_STEP = 6  # a Hessian costs about a step for every so many features
_PATIENCE = 3  # times longer with many outputs, whose interactions L-BFGS must then learn anew
_LEAST_CURVATURE = 1e-6  # keeps the intercept's own from vanishing where every row is certain
_ROUNDER = 1.5 * 2**23 + 127  # in float32, adding this rounds to a whole number and applies the exponent bias


@allocating_kernel
def quadratic_model(
    rows: np.ndarray, chosen: np.ndarray, weights: np.ndarray, targets: np.ndarray, margins: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The least squares problems that resemble the loss near `margins`: XᵀHX and Xᵀ(H margins - errors).

    `targets` is (outputs, rows): the row's weight if it has the class, else 0.
    """
    n_outputs, n_rows = targets.shape
    errors, curvatures = blank(n_outputs, n_rows, rows), blank(n_outputs, n_rows, rows)
    squares, sides = blank_squares(n_outputs, len(chosen), rows), blank(n_outputs, len(chosen), rows)
    _errors(margins, weights, targets, errors)
    # Outputs that all move at once overshoot, by this factor if the classes are equally likely.
    caution = n_outputs / max(n_outputs - 1, 1)
    for k in range(n_outputs):
        for j in range(0, n_rows, WIDTH):
            at, weight = k * n_rows + j, load(weights, j)
            error = load(errors, at)
            chance = (error + load(targets, at)) / maximum(weight, 1e-30)
            curvature = weight * maximum(caution * chance * (1 - chance), _LEAST_CURVATURE)
            store(curvatures, at, curvature)
            store(errors, at, curvature * load(margins, at) - error)
        inner_products(rows, chosen, curvatures[k], squares[k])
    dots(errors, rows, chosen, sides, np.int64(0))
    return squares, sides


@allocating_kernel
def part_of_model(
    squares: np.ndarray, sides: np.ndarray, chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The quadratic model of the chosen features, from that of all."""
    own_squares, own_sides = (
        blank_squares(len(sides), len(chosen), sides),
        blank(len(sides), len(chosen), sides),
    )
    for k in range(len(sides)):
        take_square(squares[k], chosen, own_squares[k])
        for i in range(len(chosen)):
            own_sides[k, i] = sides[k, chosen[i]]
    return own_squares, own_sides


@allocating_kernel
def blank_squares(count: int, size: int, like: np.ndarray) -> np.ndarray:
    return _blank_stack(count, size + -size % PANEL, size, like)


@allocating_kernel
def _blank_stack(count: int, height: int, width: int, like: np.ndarray) -> np.ndarray:
    stacked = blank(count * height, width, like)
    return stacked.reshape(count, height, stacked.shape[1])


@allocating_kernel
def minimise(
    rows: np.ndarray,
    chosen: np.ndarray,
    weights: np.ndarray,
    targets: np.ndarray,
    penalty: float,
    tolerance: float,
    squares: np.ndarray,
    coefficients: np.ndarray,
    margins: np.ndarray,
) -> int:
    """Fill `coefficients` and the training rows' `margins`, and return the number of steps taken.

    It starts at a quadratic model's optimum, whose sides `coefficients` holds; with no `squares`, at 0.
    """
    size, (n_outputs, n_rows), zero = len(chosen), targets.shape, np.int64(0)
    by_row = _blank_stack(np.int64(3), n_outputs, n_rows, rows)
    by_feature = _blank_stack(np.int64(3 + 2 * _HISTORY), n_outputs, size, rows)
    errors, change, trial = by_row[0], by_row[1], by_row[2]
    penalties, gradient, direction = by_feature[0], by_feature[1], by_feature[2]
    moves, turns = by_feature[3 : 3 + _HISTORY], by_feature[3 + _HISTORY :]
    inverses, remembered = np.empty(_HISTORY), zero
    penalties[:, : size - 1] = penalty
    renewal = (_LEAST_RENEWAL + size // _FEATURES_PER_STEP) * (1 if n_outputs == 1 else _PATIENCE)
    _factorise_each(squares, size, penalty)
    _precondition(squares, size, coefficients)
    combine(coefficients, rows, chosen, zero, margins)
    _errors(margins, weights, targets, errors)
    _gradient(rows, chosen, errors, penalties, coefficients, gradient)
    for step in range(_MOST_STEPS):
        if _has_converged(gradient, errors, tolerance):
            return step
        if len(squares) and remembered >= renewal:
            squares, remembered = quadratic_model(rows, chosen, weights, targets, margins)[0], zero
            _factorise_each(squares, size, penalty)
        _choose_direction(gradient, squares, size, moves, turns, inverses, remembered, direction)
        slope = dot(gradient, direction)
        if not slope < 0:  # rounding has the upper hand
            return step
        combine(direction, rows, chosen, zero, change)
        move, turn = moves[remembered % _HISTORY], turns[remembered % _HISTORY]
        _multiply(move, penalties, direction)
        pull, stiffness = dot(move, coefficients), dot(move, direction)
        length = _step_length(margins, change, weights, targets, slope, pull, stiffness, trial, errors)
        mix(margins, margins, length, change)
        mix(coefficients, coefficients, length, direction)
        _scale(move, length, direction)
        _scale(turn, -1.0, gradient)
        _gradient(rows, chosen, errors, penalties, coefficients, gradient)
        mix(turn, turn, 1.0, gradient)
        curvature = dot(move, turn)
        if not curvature > 0:
            return step
        inverses[remembered % _HISTORY], remembered = 1 / curvature, remembered + 1
    return _MOST_STEPS


@allocating_kernel
def _choose_direction(
    gradient: np.ndarray,
    factors: np.ndarray,
    size: int,
    moves: np.ndarray,
    turns: np.ndarray,
    inverses: np.ndarray,
    remembered: int,
    direction: np.ndarray,
) -> None:
    """L-BFGS's two loops (Nocedal and Wright, algorithm 7.4). A turn is a move's change of the gradient."""
    shares, oldest = np.empty(_HISTORY), max(0, remembered - _HISTORY)
    _scale(direction, -1.0, gradient)
    for age in range(remembered - 1, oldest - 1, -1):
        i = age % _HISTORY
        shares[i] = inverses[i] * dot(moves[i], direction)
        mix(direction, direction, -shares[i], turns[i])
    _precondition(factors, size, direction)
    if remembered and not len(factors):
        last = (remembered - 1) % _HISTORY
        _scale(direction, 1 / (inverses[last] * dot(turns[last], turns[last])), direction)
    for age in range(oldest, remembered):
        i = age % _HISTORY
        mix(direction, direction, shares[i] - inverses[i] * dot(turns[i], direction), moves[i])


@inner_kernel
def _step_length(
    margins: np.ndarray,
    change: np.ndarray,
    weights: np.ndarray,
    targets: np.ndarray,
    slope: float,
    pull: float,
    stiffness: float,
    trial: np.ndarray,
    errors: np.ndarray,
) -> float:
    """A length at which most of the first `slope` is gone. Leaves the `errors` of that point.

    The penalty's slope is `pull + length * stiffness`. Slopes, unlike losses, stay accurate near the optimum.
    """
    low, low_slope, high, high_slope, length = 0.0, slope, np.inf, 0.0, 1.0
    for attempt in range(_MOST_TRIALS):
        mix(trial, margins, length, change)
        _errors(trial, weights, targets, errors)
        here = dot(errors, change) + pull + length * stiffness
        if _STILL_FALLING * slope <= here <= -_RISING_AGAIN * slope or attempt == _MOST_TRIALS - 1:
            break
        if here < 0:
            low, low_slope = length, here
        else:
            high, high_slope = length, here
        if high == np.inf:  # where the slope would reach 0 if it were straight
            length *= slope / min(slope - here, slope / _MOST_GROWTH)
        else:
            share = low_slope / (low_slope - high_slope)
            length = low + (high - low) * min(max(share, _LEAST_SHARE), 1 - _LEAST_SHARE)
    return length


@inner_kernel
def _errors(margins: np.ndarray, weights: np.ndarray, targets: np.ndarray, errors: np.ndarray) -> None:
    """Fill `errors` with the loss's derivatives by the margins: weight times probability, less the target."""
    n_rows = len(weights)
    if len(margins) == 1:
        for j in range(0, n_rows, WIDTH):
            store(errors, j, load(weights, j) / (1 + _exp(0 - load(margins, j))) - load(targets, j))
        return
    for j in range(0, n_rows, WIDTH):
        top, sums = load(margins, j), spread(0, margins)
        for at in range(j, margins.size, n_rows):
            top = maximum(top, load(margins, at))
        for at in range(j, margins.size, n_rows):
            power = _exp(load(margins, at) - top)
            store(errors, at, power)
            sums += power
        scale = load(weights, j) / sums
        for at in range(j, margins.size, n_rows):
            store(errors, at, load(errors, at) * scale - load(targets, at))


@inner_kernel
def _gradient(
    rows: np.ndarray,
    chosen: np.ndarray,
    errors: np.ndarray,
    penalties: np.ndarray,
    coefficients: np.ndarray,
    gradient: np.ndarray,
) -> None:
    dots(errors, rows, chosen, gradient, np.int64(0))
    for j in range(0, gradient.size, WIDTH):
        store(gradient, j, load(gradient, j) + load(penalties, j) * load(coefficients, j))


@inner_kernel
def _has_converged(gradient: np.ndarray, errors: np.ndarray, tolerance: float) -> bool:
    """Whether no element of the gradient exceeds `tolerance`, which is scikit-learn's test, and one more.

    Where the classes are separable, very different models all have tiny errors, and so a tiny gradient.
    """
    steepest = sums = spread(0, errors)
    for j in range(0, gradient.size, WIDTH):
        steepest = maximum(steepest, absolute(load(gradient, j)))
    if largest(steepest) > tolerance:
        return False
    for j in range(0, errors.size, WIDTH):
        sums += absolute(load(errors, j))
    return np.sqrt(dot(gradient, gradient) / len(gradient)) <= max(_SHARE_OF_ERRORS * total(sums), _ROUNDING)


@allocating_kernel
def _factorise_each(squares: np.ndarray, size: int, penalty: float) -> None:
    for k in range(len(squares)):
        square = squares[k]
        for i in range(size):
            square[i, i] = square[i, i] * (1 + _DAMPING) + penalty * (i < size - 1)
        factorise(square, size)


@inner_kernel
def _precondition(factors: np.ndarray, size: int, vectors: np.ndarray) -> None:
    """Divide each output's vector by its Hessian, if there is one."""
    if len(factors):
        solve(factors, size, vectors)
    if len(factors) > 1:  # to move all outputs alike changes no probability, and the optimum sums to 0
        width = vectors.shape[1]
        for j in range(0, width, WIDTH):
            sums = spread(0, vectors)
            for at in range(j, vectors.size, width):
                sums += load(vectors, at)
            for at in range(j, vectors.size, width):
                store(vectors, at, load(vectors, at) - sums * (1 / len(factors)))


@inner_kernel
def _scale(out: np.ndarray, factor: float, matrix: np.ndarray) -> None:
    for j in range(0, out.size, WIDTH):
        store(out, j, factor * load(matrix, j))


@inner_kernel
def _multiply(out: np.ndarray, first: np.ndarray, second: np.ndarray) -> None:
    for j in range(0, out.size, WIDTH):
        store(out, j, load(first, j) * load(second, j))


@inline_kernel
def _exp(x: Any) -> Any:
    """e ** x in float32, as a whole power of 2 times a Taylor series. The limits keep subnormals away."""
    x = minimum(maximum(x, -_MOST_MARGIN), _MOST_MARGIN)
    rounded = x * (1 / np.log(2)) + _ROUNDER
    r = x - (rounded - _ROUNDER) * np.log(2)
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return recast(recast(rounded) << 23) * series
