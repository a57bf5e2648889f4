"""A bounded store of solutions, from which each candidate takes the most similar as its start."""

import numpy as np

from fsopt.learners.svm.lanes import arange, convert, count_bits, largest, load, offset, recast, zeros
from fsopt.learners.svm.structs import Doubles, Ints, Struct, aligned_zeros, inner_kernel

_MOST_SLOTS = 1024


class Starts(Struct):
    slots: int
    stride: int  # slots, padded to a multiple of 8
    stored: int  # solutions so far; each takes the oldest one's slot
    n_words: int
    words: Ints  # (n_words, stride): the masks as bits
    log_C: Doubles  # infinite in an empty slot
    log_gamma: Doubles
    length: int
    solutions: Doubles  # (slots, length): |beta| as a share of its bound, for each entry of each dual


def new_starts(n_columns: int, length: int, budget_bytes: int) -> Starts:
    n_words = -(-n_columns // 64)
    slots = int(np.clip(budget_bytes // (8 * (length + n_words)), 1, _MOST_SLOTS))
    stride = -(-slots // 8) * 8
    return Starts(
        slots=slots,
        stride=stride,
        n_words=n_words,
        words=aligned_zeros(n_words * stride, np.int64),
        log_C=np.full(stride, np.inf),
        log_gamma=aligned_zeros(stride),
        length=length,
        solutions=aligned_zeros(slots * length),
    )


@inner_kernel
def nearest(starts: Starts, words: Ints, log_C: float, log_gamma: float, per_column: float) -> tuple:
    """The slot of the most similar candidate, and how far that is."""
    best = zeros(np.int64, 8) - 2**62 - 2**62
    for k in range(0, min(starts.stored + 1, starts.slots), 8):
        differing = zeros(np.int64, 8)
        for word in range(starts.n_words):
            differing += count_bits(load(starts.words, word * starts.stride + k, 8) ^ words[word])
        by_C, by_gamma = load(starts.log_C, k, 8) - log_C, load(starts.log_gamma, k, 8) - log_gamma
        distance = per_column * convert(differing, np.float64)
        distance += 0.3 * max(by_C, 0 - by_C) + max(by_gamma, 0 - by_gamma)
        best = max(best, (0 - recast(distance)) & -_MOST_SLOTS | arange(np.int64, 8) + k)
    key = largest(best)
    return key & (_MOST_SLOTS - 1), np.int64(-(key & -_MOST_SLOTS)).view(np.float64)


@inner_kernel
def solution(starts: Starts, slot: int) -> Doubles:
    return offset(starts.solutions, slot * starts.length)


@inner_kernel
def claim(starts: Starts, words: Ints, log_C: float, log_gamma: float) -> int:
    """Label a slot for a candidate whose solution the caller will write."""
    slot = starts.stored % starts.slots
    starts.stored += 1
    for word in range(starts.n_words):
        starts.words[word * starts.stride + slot] = words[word]
    starts.log_C[slot], starts.log_gamma[slot] = log_C, log_gamma
    return slot
