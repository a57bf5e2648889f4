"""Solve one dual, by whichever of the two methods is cheaper at each point."""

from fsopt.learners.svm.active_set import ActiveSet, admit_free, admit_violators, optimise_members
from fsopt.learners.svm.dual import Dual, assess, update_gradient
from fsopt.learners.svm.smo import Smo, smo_step, start_smo
from fsopt.learners.svm.structs import inner_kernel

MOST_STEPS = 2_000_000


@inner_kernel
def solve(dual: Dual, smo: Smo, active: ActiveSet, least_steps: int) -> int:
    """Improve a feasible `beta` until the gap is within the tolerance. Returns the steps taken."""
    steps, most_steps = 0, max(MOST_STEPS, 100 * dual.size)
    update_gradient(dual)
    assess(dual)
    while dual.gap > dual.tolerance and steps < most_steps:
        start_smo(smo, dual)
        taken = 0
        goal = max(0.95 * dual.tolerance, 1e-5 * dual.gap)
        while taken < 100_000 and (taken < least_steps or taken < _worth_in_steps(dual)):
            taken += 1
            if not smo_step(smo, dual, goal):
                break
        steps += taken
        update_gradient(dual)
        assess(dual)
        least_steps = 2 * least_steps + dual.size
        if dual.gap > dual.tolerance and dual.free < active.capacity - 8:
            admit_free(active, dual)
            for _ in range(dual.size + 20):
                steps += 10 + active.inverse.size
                optimise_members(active, dual)
                update_gradient(dual)
                assess(dual)
                if dual.gap <= dual.tolerance or not admit_violators(active, dual):
                    break
    return steps


@inner_kernel
def _worth_in_steps(dual: Dual) -> float:
    return 0.05 * dual.free**3 / (130 + 0.3 * dual.size)
