"""Solve one dual problem, switching between SMO and the active-set method by their estimated costs."""

import math

from fsopt.learners.structs import inline_kernel, inner_kernel
from fsopt.learners.svm.active_set import (
    MAX_MEMBERS,
    ActiveSet,
    add_violators,
    optimise_members,
    start_from_free,
)
from fsopt.learners.svm.dual import Dual, update_kkt
from fsopt.learners.svm.memory import Workspace
from fsopt.learners.svm.shrinking import shrink, unshrink
from fsopt.learners.svm.smo import Smo, finish_smo, smo_step, start_smo

_MAX_STEPS = 2_000_000  # or 100 per variable, if that is more
_MAX_RUN = 100_000  # SMO steps before the float32 copy of the gradient is refreshed
_SHRINK_SIZE = 768  # shrinking gains nothing with fewer variables
_FEW_CROSSINGS = 2  # with more moves onto or off a bound between two checks, the free set is still changing


@inner_kernel
def solve(work: Workspace, min_steps: int) -> None:
    """Optimise from a feasible `beta` until the KKT gap is within the tolerance, or the steps run out.

    SMO runs first, because it is faster at identifying the free variables. The active-set method takes over
    when the free set is stable and SMO converges slowly; or, after `min_steps`, when SMO has already cost as
    much as the active-set method's first factorisation would.
    """
    dual, shrunk, smo = work.dual, work.shrunk, work.smo
    steps, max_steps = 0, max(_MAX_STEPS, 100 * dual.size)
    smo.steps, smo.cycles = 0, 0.0
    update_kkt(dual)
    while dual.gap > dual.tolerance and steps + smo.steps < max_steps:
        goal, eager = 0.95 * dual.tolerance, steps == 0  # only before the first active-set run
        if dual.size > _SHRINK_SIZE and 2 * smo.steps >= dual.size and shrink(dual, shrunk):
            stalled = _run_smo(shrunk, smo, max(goal, dual.gap / 20), min_steps, 8 * shrunk.size, eager)
            unshrink(dual, shrunk)
        else:
            limit = min(dual.size // 2 + 1, _MAX_RUN) if dual.size > _SHRINK_SIZE else _MAX_RUN
            stalled = _run_smo(dual, smo, max(goal, 1e-5 * dual.gap), min_steps, limit, eager)
            finish_smo(smo, dual)
        update_kkt(dual)
        if dual.gap > dual.tolerance and (stalled or _should_switch(dual, smo, min_steps)):
            steps += _run_active_set(dual, work.active)
            min_steps = 2 * smo.steps + dual.size  # in case it did not converge


@inner_kernel
def _run_smo(dual: Dual, smo: Smo, goal: float, min_steps: int, limit: int, eager: bool) -> bool:
    """Take SMO steps. If `eager`, return True early when the free set is stable but convergence is slow."""
    start_smo(smo, dual)
    step_cycles = 130 + 0.3 * dual.size
    smo.crossings, next_check = 0, _check_interval(dual)
    for taken in range(1, limit + 1):
        smo.steps += 1
        smo.cycles += step_cycles
        if not smo_step(smo, dual, goal) or _should_switch(dual, smo, min_steps):
            break
        if eager and taken == next_check:
            if smo.crossings <= _FEW_CROSSINGS and _is_slow(dual, smo, goal, taken * step_cycles):
                return True
            smo.crossings, next_check = 0, taken + _check_interval(dual)
    return False


@inline_kernel
def _check_interval(dual: Dual) -> int:
    """The number of SMO steps between two checks of whether the free set is stable."""
    return 8 + dual.n_free // 8


@inline_kernel
def _is_slow(dual: Dual, smo: Smo, goal: float, spent: float) -> bool:
    """Whether finishing with SMO, at its rate of convergence so far, would cost more than a factorisation."""
    progress, remaining = math.log(dual.gap / smo.violation), math.log(smo.violation / goal)
    return _free_set_fits(dual) and spent * remaining > _factor_cycles(dual) * progress


@inline_kernel
def _should_switch(dual: Dual, smo: Smo, min_steps: int) -> bool:
    return smo.steps >= min_steps and smo.cycles >= _factor_cycles(dual) and _free_set_fits(dual)


@inline_kernel
def _factor_cycles(dual: Dual) -> float:
    """The estimated CPU cycles to gather and factorise the Gram matrix of the free variables."""
    return dual.n_free**2 * (3 + dual.n_free / 40)


@inline_kernel
def _free_set_fits(dual: Dual) -> bool:
    return dual.n_free + 8 < MAX_MEMBERS


@inner_kernel
def _run_active_set(dual: Dual, active: ActiveSet) -> int:
    """Run the active-set method, and return its work as an equivalent number of SMO steps."""
    start_from_free(active, dual)
    steps = 0
    for _ in range(dual.size + 20):
        steps += 10 + active.inverse.size
        optimise_members(active, dual)
        update_kkt(dual)
        if dual.gap <= dual.tolerance or not add_violators(active, dual):
            break
    return steps
