"""Solve one dual, by whichever of the two methods is the cheaper at each point."""

from fsopt.learners.svm.active_set import ActiveSet, admit_free, admit_violators, optimise_members
from fsopt.learners.svm.dual import Dual, assess
from fsopt.learners.svm.smo import Smo, finish_smo, smo_step, start_smo
from fsopt.learners.svm.structs import inner_kernel

_MOST_STEPS = 2_000_000  # or 100 per variable, if that is more
_LONGEST_RUN = 100_000  # of SMO steps, before the float32 gradient is renewed


@inner_kernel
def solve(dual: Dual, smo: Smo, active: ActiveSet, least_steps: int) -> None:
    """Improve a feasible `beta` until the gap is within the tolerance, or the steps run out.

    SMO goes first, for `least_steps` or more: it is the faster at sorting out which variables are free.
    """
    steps, most_steps = 0, max(_MOST_STEPS, 100 * dual.size)
    assess(dual)
    while dual.gap > dual.tolerance and steps < most_steps:
        steps += _run_smo(dual, smo, least_steps)
        if dual.gap > dual.tolerance and dual.free + 8 < active.capacity:
            steps += _run_active_set(dual, active)
        least_steps = min(2 * least_steps + dual.size, _LONGEST_RUN)


@inner_kernel
def _run_smo(dual: Dual, smo: Smo, least_steps: int) -> int:
    """Step until done, or until the steps have cost as much as starting the active-set method would."""
    start_smo(smo, dual)
    goal = max(0.95 * dual.tolerance, 1e-5 * dual.gap)
    step_cost = 130 + 0.3 * dual.size  # in processor cycles, roughly
    steps = 1
    while smo_step(smo, dual, goal) and steps < _LONGEST_RUN:
        if steps >= least_steps and steps * step_cost >= dual.free**2 * (3 + dual.free / 40):
            break
        steps += 1
    finish_smo(smo, dual)
    assess(dual)
    return steps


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
