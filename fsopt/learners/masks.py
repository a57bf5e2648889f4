"""Boolean masks in Numba kernels: listing their columns, and updating sums over columns incrementally.

The candidates of a search resemble each other. A learner that sums over columns (a distance, say) therefore
caches the sums of one *reference mask*, and adds or subtracts only the columns in which a candidate differs.
The reference's sums are always computed from scratch, so rounding errors do not accumulate.
"""

import numpy as np

from fsopt.jit import kernel
from fsopt.learners.simd import item, load, movemask, popcount, store
from fsopt.learners.structs import Floats, Ints, Struct, inline_kernel, inner_kernel

_WORD = 64  # columns that are packed into one integer
_WINDOW = 16  # column frequencies are averaged over the last batch, or this many candidates if more
# A column with this many times the median range stays out of the reference, because subtracting it would
# leave a large rounding error.
_MAX_RATIO = 32
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_POSITIONS = np.argsort(1 - _BITS, axis=1, kind="stable").astype(np.uint32)  # of each byte's set bits
_COUNTS = _BITS.sum(axis=1, dtype=np.uint8)


class Reference(Struct):
    """The mask whose sums are cached. The masks in this struct are bitsets, with one bit per column."""

    words: int  # 64-bit words per bitset
    mask: Ints
    majority: Ints  # majority vote of the recent candidates, which becomes the next reference
    candidate: Ints  # workspace
    empty: Ints
    freqs: Floats  # per column, the fraction of recent candidates that select it
    cutoffs: Floats  # per column, the frequency above which it is in the majority
    regret: int  # column operations that the majority would have saved since the reference last changed


def new_reference(max_deviation: np.ndarray) -> Reference:
    """An empty reference, for columns whose values lie within `max_deviation` of their centre."""
    words = -(-len(max_deviation) // _WORD)
    cutoffs = np.full(words * _WORD, np.inf, np.float32)
    typical = np.median(max_deviation[max_deviation > 0]) if max_deviation.any() else 0
    cutoffs[np.flatnonzero(max_deviation <= _MAX_RATIO * typical)] = 0.5
    packed = {name: np.zeros(words, np.int64) for name in ("mask", "majority", "candidate", "empty")}
    return Reference(words=words, freqs=np.zeros_like(cutoffs), cutoffs=cutoffs, **packed)


@kernel
def selected_columns(mask: np.ndarray, buffer: np.ndarray) -> np.ndarray:
    """The indices of the columns that `mask` selects, written to the start of `buffer`."""
    count, flags, whole = 0, mask.view(np.uint8), len(mask) - len(mask) % 8
    for first in range(0, whole, 8):
        count = _append(buffer, count, first, movemask(load(flags, first, 8) == 1))
    for column in range(whole, len(mask)):
        buffer[count] = column
        count += mask[column]
    return buffer[:count]


@inline_kernel
def buffer_length(reference: Reference) -> int:
    """The length of the buffer that `column_changes` and `reference_columns` need."""
    return (reference.words + 1) * _WORD


@inner_kernel
def update_reference(reference: Reference, masks: np.ndarray, cached: bool) -> bool:
    """Update the reference for a batch of masks, and return whether its sums must be recomputed.

    `cached` says whether the caller still has the sums. The reference is replaced by the majority once the
    work that this would have saved exceeds the cost of recomputing them.
    """
    rate, freqs = np.float32(1 / max(len(masks), _WINDOW)), reference.freqs
    for i in range(len(masks)):
        mask = masks[i].view(np.uint8)
        for column in range(len(mask)):
            freqs[column] += rate * (np.float32(mask[column]) - freqs[column])
    for word in range(reference.words):
        at = word * _WORD
        reference.majority[word] = movemask(load(freqs, at, _WORD) > load(reference.cutoffs, at, _WORD))
        reference.mask[word] *= cached
    regret = reference.regret * cached
    for i in range(len(masks)):
        _pack(masks[i], reference.candidate)
        size = _hamming(reference, reference.candidate, reference.empty)
        regret += min(size, _hamming(reference, reference.candidate, reference.mask))
        regret -= min(size, _hamming(reference, reference.candidate, reference.majority))
    replace = regret > _hamming(reference, reference.majority, reference.empty)
    if replace:
        for word in range(reference.words):
            reference.mask[word] = reference.majority[word]
    reference.regret = 0 if replace else max(regret, 0)
    return replace


@kernel
def reference_columns(reference: Reference, buffer: np.ndarray) -> np.ndarray:
    return _setdiff(reference, reference.mask, reference.empty, buffer)


@kernel
def column_changes(
    reference: Reference, mask: np.ndarray, may_subtract: bool, buffer: np.ndarray
) -> tuple[bool, np.ndarray, np.ndarray]:
    """Return whether to start from the reference's sums (else from 0), and the columns to add and subtract.

    Both lists are views of `buffer`, in which the columns to subtract come first.
    """
    candidate = reference.candidate
    _pack(mask, candidate)
    if _hamming(reference, candidate, reference.mask) < _hamming(reference, candidate, reference.empty):
        removed = _setdiff(reference, reference.mask, candidate, buffer)
        if may_subtract or not len(removed):
            return (True, _setdiff(reference, candidate, reference.mask, buffer[len(removed) :]), removed)
    return False, _setdiff(reference, candidate, reference.empty, buffer), buffer[:0]


@inner_kernel
def _pack(mask: np.ndarray, packed: Ints) -> None:
    flags = mask.view(np.uint8)
    whole = len(mask) // _WORD
    for word in range(whole):
        packed[word] = movemask(load(flags, word * _WORD, _WORD) == 1)
    if len(mask) % _WORD:
        bits = 0
        for bit in range(len(mask) % _WORD):
            bits |= (1 << bit) * mask[whole * _WORD + bit]
        packed[whole] = bits


@inner_kernel
def _hamming(reference: Reference, first: Ints, second: Ints) -> int:
    """The Hamming distance between two bitsets."""
    count = 0
    for word in range(reference.words):
        count += popcount(first[word] ^ second[word])
    return count


@kernel
def _setdiff(reference: Reference, first: Ints, second: Ints, buffer: np.ndarray) -> np.ndarray:
    """The columns that are in the first bitset and not in the second, written to the start of `buffer`."""
    count = 0
    for word in range(reference.words):
        bits = item(first, word) & ~item(second, word)
        if bits:
            for shift in range(0, _WORD, 8):
                count = _append(buffer, count, word * _WORD + shift, bits >> shift & 255)
    return buffer[:count]


@inline_kernel
def _append(buffer: np.ndarray, count: int, first: int, byte: int) -> int:
    """Append the columns of a byte's set bits, and return the new count. Always writes eight elements."""
    store(buffer, count, load(_POSITIONS, 8 * byte, 8) + first)
    return count + item(_COUNTS, byte)
