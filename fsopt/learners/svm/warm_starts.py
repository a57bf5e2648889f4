"""Warm starts: a bounded cache of dual solutions, from which each candidate takes the most similar."""

import math

import numpy as np

from fsopt.learners.simd import (
    absolute,
    aligned_zeros,
    arange,
    bitcast,
    convert,
    load,
    maximum,
    offset,
    popcount,
    reduce_max,
    zeros,
)
from fsopt.learners.structs import Doubles, Ints, Struct, inner_kernel

_MAX_SLOTS = 4096  # enough for a swarm to revisit its masks; must be a power of two
# Weights in the distance between candidates: of changing every column, and of changing log C by 1. Changing
# log gamma by 1 has weight 1.
_MASK_WEIGHT, _C_WEIGHT = 3.0, 0.3
# A solution overwrites one this close, or a converged swarm would fill the cache with near duplicates.
_DUPLICATE_DISTANCE = 0.002


class WarmStarts(Struct):
    slots: int
    stride: int  # slots, padded to a multiple of 8
    stored: int  # slots written so far; the oldest is reused first
    n_words: int
    words: Ints  # (n_words, stride): the masks as bitsets
    log_C: Doubles  # infinite in an empty slot
    log_gamma: Doubles
    length: int
    solutions: Doubles  # (slots, length): |beta| as a fraction of its bound, for each entry of each dual
    new_words: Ints  # scratch, for the current candidate's mask


def new_warm_starts(n_columns: int, length: int, budget_bytes: int) -> WarmStarts:
    n_words = -(-n_columns // 64)
    max_slots = _MAX_SLOTS // min(n_words, 4)  # long masks are slower to compare, and seldom recur
    slots = int(np.clip(budget_bytes // (8 * (length + n_words)), 1, max_slots))
    stride = -(-slots // 8) * 8
    return WarmStarts(
        slots=slots,
        stride=stride,
        n_words=n_words,
        words=aligned_zeros(n_words * stride, np.int64),
        log_C=np.full(stride, np.inf),
        log_gamma=aligned_zeros(stride),
        new_words=np.zeros(n_words, np.int64),
        length=length,
        solutions=aligned_zeros(slots * length + 8),  # whole vectors are read, also at the end
    )


@inner_kernel
def find_start(starts: WarmStarts, selected: Ints, count: int, C: float, gamma: float) -> tuple:
    """Find the stored solution nearest to a candidate of `count` columns, and a place to store its own.

    Returns that solution, its C, its distance (infinite if there is none) and the place.
    """
    for word in range(starts.n_words):
        starts.new_words[word] = 0
    for position in range(count):
        starts.new_words[selected[position] >> 6] |= 1 << (selected[position] & 63)
    log_C, log_gamma = math.log(C), math.log(max(gamma, 1e-300))
    slot, distance = _nearest_slot(starts, count, log_C, log_gamma)
    nearest, nearest_C = offset(starts.solutions, slot * starts.length), math.exp(starts.log_C[slot])
    if distance > _DUPLICATE_DISTANCE:
        slot = starts.stored % starts.slots
        starts.stored += 1
    for word in range(starts.n_words):
        starts.words[word * starts.stride + slot] = starts.new_words[word]
    starts.log_C[slot], starts.log_gamma[slot] = log_C, log_gamma
    return nearest, nearest_C, distance, offset(starts.solutions, slot * starts.length)


@inner_kernel
def _nearest_slot(starts: WarmStarts, count: int, log_C: float, log_gamma: float) -> tuple:
    """The slot nearest to the current candidate, and its distance."""
    best = zeros(np.int64, 8) - (2**63 - 1)
    for k in range(0, min(starts.stored + 1, starts.slots), 8):
        differing = zeros(np.int64, 8)
        for word in range(starts.n_words):
            differing += popcount(load(starts.words, word * starts.stride + k, 8) ^ starts.new_words[word])
        distance = _MASK_WEIGHT / count * convert(differing, np.float64)
        distance += _C_WEIGHT * absolute(load(starts.log_C, k, 8) - log_C)
        distance += absolute(load(starts.log_gamma, k, 8) - log_gamma)
        best = maximum(best, (0 - bitcast(distance)) & -_MAX_SLOTS | arange(np.int64, 8) + k)
    key = reduce_max(best)
    return key & (_MAX_SLOTS - 1), np.int64(-(key & -_MAX_SLOTS)).view(np.float64)
