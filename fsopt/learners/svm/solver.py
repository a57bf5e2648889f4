"""Solve one dual, by whichever of the two methods is the cheaper at each point."""

import math

from fsopt.learners.structs import inline_kernel, inner_kernel
from fsopt.learners.svm.active_set import (
    MOST_MEMBERS,
    ActiveSet,
    admit_free,
    admit_violators,
    optimise_members,
)
from fsopt.learners.svm.dual import Dual, assess
from fsopt.learners.svm.machine import Workspace
from fsopt.learners.svm.shrinking import extract, put_back
from fsopt.learners.svm.smo import Smo, finish_smo, smo_step, start_smo

_MOST_STEPS = 2_000_000  # or 100 per variable, if that is more
_LONGEST_RUN = 100_000  # of SMO steps on one float32 copy of the gradient
_SHORT = 768  # variables; shrinking gains nothing on fewer
_FEW_CROSSINGS = 2  # of bounds between two reviews; with more, SMO is still finding the free variables


@inner_kernel
def solve(work: Workspace, least_steps: int) -> None:
    """Improve the dual's feasible `beta` until the gap is within the tolerance, or the steps run out.

    SMO goes first, as it is the faster at sorting out which variables are free. The active-set method takes
    over once that is done and SMO is slow to finish; or, after `least_steps`, once SMO has cost as much as
    starting that method would.
    """
    dual, part, smo = work.dual, work.part, work.smo
    steps, most_steps = 0, max(_MOST_STEPS, 100 * dual.size)
    smo.steps, smo.cycles = 0, 0.0
    assess(dual)
    while dual.gap > dual.tolerance and steps + smo.steps < most_steps:
        goal, eager = 0.95 * dual.tolerance, steps == 0  # until the active-set method has had a try
        if dual.size > _SHORT and 2 * smo.steps >= dual.size and extract(dual, part):
            stalled = _run_smo(part, smo, max(goal, dual.gap / 20), least_steps, 8 * part.size, eager)
            put_back(dual, part)
        else:
            longest = min(dual.size // 2 + 1, _LONGEST_RUN) if dual.size > _SHORT else _LONGEST_RUN
            stalled = _run_smo(dual, smo, max(goal, 1e-5 * dual.gap), least_steps, longest, eager)
            finish_smo(smo, dual)
        assess(dual)
        if dual.gap > dual.tolerance and (stalled or _time_to_switch(dual, smo, least_steps)):
            steps += _run_active_set(dual, work.active)
            least_steps = 2 * smo.steps + dual.size  # in case that did not finish the job


@inner_kernel
def _run_smo(dual: Dual, smo: Smo, goal: float, least_steps: int, longest: int, eager: bool) -> bool:
    """If `eager`, it may stop early with True: the free variables have settled, but the goal is far."""
    start_smo(smo, dual)
    step_cycles = 130 + 0.3 * dual.size
    smo.crossings, review = 0, _review_interval(dual)
    for taken in range(1, longest + 1):
        smo.steps += 1
        smo.cycles += step_cycles
        if not smo_step(smo, dual, goal) or _time_to_switch(dual, smo, least_steps):
            break
        if eager and taken == review:
            if smo.crossings <= _FEW_CROSSINGS and _is_slow(dual, smo, goal, taken * step_cycles):
                return True
            smo.crossings, review = 0, taken + _review_interval(dual)
    return False


@inline_kernel
def _review_interval(dual: Dual) -> int:
    """Steps enough to tell whether the free variables have settled."""
    return 8 + dual.free // 8


@inline_kernel
def _is_slow(dual: Dual, smo: Smo, goal: float, spent: float) -> bool:
    """Whether SMO, narrowing the gap at its rate so far, would cost more than starting the other method."""
    behind, ahead = math.log(dual.gap / smo.violation), math.log(smo.violation / goal)
    return _has_room(dual) and spent * ahead > _start_cycles(dual) * behind


@inline_kernel
def _time_to_switch(dual: Dual, smo: Smo, least_steps: int) -> bool:
    return smo.steps >= least_steps and smo.cycles >= _start_cycles(dual) and _has_room(dual)


@inline_kernel
def _start_cycles(dual: Dual) -> float:
    """What it costs the active-set method to gather and factorise the free variables' kernel matrix."""
    return dual.free**2 * (3 + dual.free / 40)


@inline_kernel
def _has_room(dual: Dual) -> bool:
    return dual.free + 8 < MOST_MEMBERS


@inner_kernel
def _run_active_set(dual: Dual, active: ActiveSet) -> int:
    """Returns the work done, counted like SMO steps."""
    admit_free(active, dual)
    steps = 0
    for _ in range(dual.size + 20):
        steps += 10 + active.inverse.size
        optimise_members(active, dual)
        assess(dual)
        if dual.gap <= dual.tolerance or not admit_violators(active, dual):
            break
    return steps
