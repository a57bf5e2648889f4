"""Masks in kernels: the columns that they select, and the short way to a sum over those columns.

A search's candidates resemble each other. So a learner that sums over columns, as a distance does,
keeps the sums of one reference mask, and adds and subtracts the columns in which a candidate differs.
The reference's own sums are always made afresh, so rounding errors do not pile up.
"""

import numpy as np

from fsopt.jit import kernel
from fsopt.learners.lanes import count_bits, item, lane_bits, load, store, total
from fsopt.learners.structs import Floats, Ints, Struct, inline_kernel, inner_kernel

_WORD = 64  # columns that are packed into one integer
_MEMORY = 16  # the reference follows the majority of the last batch, or of this many candidates if more
_WIDEST = 32  # times the typical column's reach: subtracting more would leave its rounding error behind
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_POSITIONS = np.argsort(1 - _BITS, axis=1, kind="stable").astype(np.uint32)  # of each byte's set bits
_COUNTS = _BITS.sum(axis=1, dtype=np.uint8)


class Reference(Struct):
    """The mask whose sums are kept. Masks here are packed, a bit to a column."""

    words: int  # in a packed mask
    mask: Ints
    majority: Ints  # of the recent candidates: what the reference will become
    candidate: Ints  # workspace
    nothing: Ints
    shares: Floats  # per column, the share of recent candidates that have it
    quorums: Floats  # per column, the share that makes a majority
    regret: int  # columns that the majority would have saved since the reference last changed


def new_reference(reach: np.ndarray) -> Reference:
    """An empty reference, for columns whose values lie within `reach` of their centre."""
    words = -(-len(reach) // _WORD)
    quorums = np.full(words * _WORD, np.inf, np.float32)
    quorums[: len(reach)][reach <= _WIDEST * np.median(reach[reach > 0] if reach.any() else 0)] = 0.5
    packed = {name: np.zeros(words, np.int64) for name in ("mask", "majority", "candidate", "nothing")}
    return Reference(words=words, shares=np.zeros_like(quorums), quorums=quorums, **packed)


@kernel
def selected(mask: np.ndarray, room: np.ndarray) -> np.ndarray:
    """The positions that `mask` selects, written to the start of `room`."""
    count, flags, whole = 0, mask.view(np.uint8), len(mask) - len(mask) % 8
    for first in range(0, whole, 8):
        count = _append(room, count, first, lane_bits(load(flags, first, 8) == 1))
    for column in range(whole, len(mask)):
        room[count] = column
        count += mask[column]
    return room[:count]


@inline_kernel
def room_needed(reference: Reference) -> int:
    """How many positions `route` and `reference_columns` may write."""
    return (reference.words + 1) * _WORD


@inner_kernel
def revise(reference: Reference, masks: np.ndarray, kept: bool) -> bool:
    """Prepare for a batch, and say whether the reference's sums must be made anew.

    `kept` tells whether the caller still has them. The reference changes once that would have paid.
    """
    rate, shares = np.float32(1 / max(len(masks), _MEMORY)), reference.shares
    for i in range(len(masks)):
        mask = masks[i].view(np.uint8)
        for column in range(len(mask)):
            shares[column] += rate * (np.float32(mask[column]) - shares[column])
    for word in range(reference.words):
        at = word * _WORD
        reference.majority[word] = lane_bits(load(shares, at, _WORD) > load(reference.quorums, at, _WORD))
        reference.mask[word] *= kept
    regret = reference.regret * kept
    for i in range(len(masks)):
        _pack(masks[i], reference.candidate)
        size = _distance(reference, reference.candidate, reference.nothing)
        regret += min(size, _distance(reference, reference.candidate, reference.mask))
        regret -= min(size, _distance(reference, reference.candidate, reference.majority))
    pays = regret > _distance(reference, reference.majority, reference.nothing)
    if pays:
        for word in range(reference.words):
            reference.mask[word] = reference.majority[word]
    reference.regret = 0 if pays else max(regret, 0)
    return pays


@kernel
def reference_columns(reference: Reference, room: np.ndarray) -> np.ndarray:
    return _beyond(reference, reference.mask, reference.nothing, room)


@kernel
def route(
    reference: Reference, mask: np.ndarray, may_subtract: bool, room: np.ndarray
) -> tuple[bool, np.ndarray, np.ndarray]:
    """Whether to start from the reference's sums or from 0, the columns to add, and those to subtract.

    They are written to `room`, those to subtract first.
    """
    candidate = reference.candidate
    _pack(mask, candidate)
    if _distance(reference, candidate, reference.mask) < _distance(reference, candidate, reference.nothing):
        removed = _beyond(reference, reference.mask, candidate, room)
        if may_subtract or not len(removed):
            return True, _beyond(reference, candidate, reference.mask, room[len(removed) :]), removed
    return False, _beyond(reference, candidate, reference.nothing, room), room[:0]


@inner_kernel
def _pack(mask: np.ndarray, packed: Ints) -> None:
    flags = mask.view(np.uint8)
    whole = len(mask) // _WORD
    for word in range(whole):
        packed[word] = lane_bits(load(flags, word * _WORD, _WORD) == 1)
    if len(mask) % _WORD:
        bits = 0
        for bit in range(len(mask) % _WORD):
            bits |= (1 << bit) * mask[whole * _WORD + bit]
        packed[whole] = bits


@inner_kernel
def _distance(reference: Reference, first: Ints, second: Ints) -> int:
    """The number of columns in which two packed masks differ."""
    count = 0
    for word in range(reference.words):
        count += total(count_bits(load(first, word, 1) ^ load(second, word, 1)))
    return count


@kernel
def _beyond(reference: Reference, first: Ints, second: Ints, room: np.ndarray) -> np.ndarray:
    """The columns that the first packed mask has and the second lacks, written to the start of `room`."""
    count = 0
    for word in range(reference.words):
        bits = item(first, word) & ~item(second, word)
        if bits:
            for shift in range(0, _WORD, 8):
                count = _append(room, count, word * _WORD + shift, bits >> shift & 255)
    return room[:count]


@inline_kernel
def _append(room: np.ndarray, count: int, first: int, byte: int) -> int:
    """List the columns that a byte selects out of eight, and return the new count. Writes eight places."""
    store(room, count, load(_POSITIONS, 8 * byte, 8) + first)
    return count + item(_COUNTS, byte)
