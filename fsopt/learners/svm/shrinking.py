"""LIBSVM's shrinking heuristic: most variables reach a bound early, and SMO is faster without them."""

from fsopt.learners.structs import inner_kernel
from fsopt.learners.svm.dual import Dual
from fsopt.learners.svm.rbf import BLOCK, copy_points

_MARGIN = 0.25  # a variable at a bound is dropped if it satisfies KKT by this multiple of the gap
_MAX_KEPT_FRACTION = 0.6


@inner_kernel
def shrink(dual: Dual, shrunk: Dual) -> bool:
    """Set up `shrunk` as the dual over the variables that may still move; return False if they are too many.

    `shrunk.moved` gets their indices in `dual`.
    """
    kept, count, margin = shrunk.moved, 0, _MARGIN * dual.gap
    for i in range(dual.size):
        excess = dual.gradient[i] - dual.bias
        may_rise = (dual.beta[i] < dual.upper[i]) & (excess > -margin)
        may_fall = (dual.beta[i] > dual.lower[i]) & (excess < margin)
        kept[count] = i
        count += may_rise | may_fall
    if count > _MAX_KEPT_FRACTION * dual.size:
        return False
    width = count + -count % BLOCK
    for a in range(count):
        i = kept[a]
        shrunk.beta[a], shrunk.gradient[a] = dual.beta[i], dual.gradient[i]
        shrunk.lower[a], shrunk.upper[a] = dual.lower[i], dual.upper[i]
    for a in range(count, width):
        kept[a] = kept[0]
        shrunk.beta[a] = shrunk.gradient[a] = shrunk.lower[a] = shrunk.upper[a] = 0.0
    shrunk.size, shrunk.gap, shrunk.bias, shrunk.n_free = count, dual.gap, dual.bias, dual.n_free
    copy_points(dual.kernel, kept, width, shrunk.kernel)
    return True


@inner_kernel
def unshrink(dual: Dual, shrunk: Dual) -> None:
    for a in range(shrunk.size):
        dual.beta[shrunk.moved[a]] = shrunk.beta[a]
