"""A bounded store of solutions, from which each candidate takes the most similar as its start."""

import math

import numpy as np

from fsopt.learners.lanes import (
    absolute,
    aligned_zeros,
    arange,
    convert,
    count_bits,
    largest,
    load,
    maximum,
    offset,
    recast,
    zeros,
)
from fsopt.learners.structs import Doubles, Ints, Struct, inner_kernel

_MOST_SLOTS = 4096  # enough for a swarm's masks to come round again; a power of two
# What changing every column, or log C by 1, does to a solution, compared with changing log gamma by 1.
_BY_MASK, _BY_C = 3.0, 0.3
_TWIN_DISTANCE = (
    0.002  # a solution replaces one this near, or a settled swarm would fill the store with twins
)


class Starts(Struct):
    slots: int
    stride: int  # slots, padded to a multiple of 8
    stored: int  # slots claimed so far, in rotation
    n_words: int
    words: Ints  # (n_words, stride): the masks as bits
    log_C: Doubles  # infinite in an empty slot
    log_gamma: Doubles
    length: int
    solutions: Doubles  # (slots, length): |beta| as a share of its bound, for each entry of each dual

    # The current candidate.
    own_words: Ints
    own_log_C: float
    own_log_gamma: float


def new_starts(n_columns: int, length: int, budget_bytes: int) -> Starts:
    n_words = -(-n_columns // 64)
    most = _MOST_SLOTS // min(n_words, 4)  # long masks are slower to compare, and seldom come round
    slots = int(np.clip(budget_bytes // (8 * (length + n_words)), 1, most))
    stride = -(-slots // 8) * 8
    return Starts(
        slots=slots,
        stride=stride,
        n_words=n_words,
        words=aligned_zeros(n_words * stride, np.int64),
        log_C=np.full(stride, np.inf),
        log_gamma=aligned_zeros(stride),
        own_words=np.zeros(n_words, np.int64),
        length=length,
        solutions=aligned_zeros(slots * length + 8),  # whole vectors are read, also at the end
    )


@inner_kernel
def describe(starts: Starts, selected: Ints, count: int, C: float, gamma: float) -> None:
    """Name the current candidate."""
    for word in range(starts.n_words):
        starts.own_words[word] = 0
    for position in range(count):
        starts.own_words[selected[position] >> 6] |= 1 << (selected[position] & 63)
    starts.own_log_C, starts.own_log_gamma = math.log(C), math.log(max(gamma, 1e-300))


@inner_kernel
def nearest(starts: Starts, count: int) -> tuple:
    """The slot most like the current candidate of `count` columns, and its distance (infinite if empty)."""
    best = zeros(np.int64, 8) - (2**63 - 1)
    for k in range(0, min(starts.stored + 1, starts.slots), 8):
        differing = zeros(np.int64, 8)
        for word in range(starts.n_words):
            differing += count_bits(load(starts.words, word * starts.stride + k, 8) ^ starts.own_words[word])
        distance = _BY_MASK / count * convert(differing, np.float64)
        distance += _BY_C * absolute(load(starts.log_C, k, 8) - starts.own_log_C)
        distance += absolute(load(starts.log_gamma, k, 8) - starts.own_log_gamma)
        best = maximum(best, (0 - recast(distance)) & -_MOST_SLOTS | arange(np.int64, 8) + k)
    key = largest(best)
    return key & (_MOST_SLOTS - 1), np.int64(-(key & -_MOST_SLOTS)).view(np.float64)


@inner_kernel
def solution(starts: Starts, slot: int) -> Doubles:
    return offset(starts.solutions, slot * starts.length)


@inner_kernel
def claim(starts: Starts, slot: int, distance: float) -> int:
    """Label a slot for the current candidate, given its `nearest`. The caller will write the solution."""
    if distance > _TWIN_DISTANCE:
        slot = starts.stored % starts.slots
        starts.stored += 1
    for word in range(starts.n_words):
        starts.words[word * starts.stride + slot] = starts.own_words[word]
    starts.log_C[slot], starts.log_gamma[slot] = starts.own_log_C, starts.own_log_gamma
    return slot
