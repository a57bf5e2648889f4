"""Shrinking: on a long table most variables settle at a bound early, and SMO is faster without them."""

from fsopt.learners.structs import inner_kernel
from fsopt.learners.svm.dual import Dual
from fsopt.learners.svm.rbf import BLOCK, copy_points

_MARGIN = 0.25  # a variable at a bound is left out if it is this many gaps away from wanting to move
_LARGEST_SHARE = 0.6


@inner_kernel
def extract(dual: Dual, part: Dual) -> bool:
    """Pose as `part` the dual over the variables that may still move, if they are few enough to gain by it.

    `part.moved` lists them.
    """
    kept, count, margin = part.moved, 0, _MARGIN * dual.gap
    for i in range(dual.size):
        excess = dual.gradient[i] - dual.bias
        may_rise = (dual.beta[i] < dual.high[i]) & (excess > -margin)
        may_fall = (dual.beta[i] > dual.low[i]) & (excess < margin)
        kept[count] = i
        count += may_rise | may_fall
    if count > _LARGEST_SHARE * dual.size:
        return False
    width = count + -count % BLOCK
    for a in range(count):
        i = kept[a]
        part.beta[a], part.gradient[a] = dual.beta[i], dual.gradient[i]
        part.low[a], part.high[a] = dual.low[i], dual.high[i]
    for a in range(count, width):
        kept[a] = kept[0]
        part.beta[a] = part.gradient[a] = part.low[a] = part.high[a] = 0.0
    part.size, part.gap, part.bias, part.free = count, dual.gap, dual.bias, dual.free
    copy_points(dual.kernel, kept, width, part.kernel)
    return True


@inner_kernel
def put_back(dual: Dual, part: Dual) -> None:
    for a in range(part.size):
        dual.beta[part.moved[a]] = part.beta[a]
