"""Bitsets of features, and the Numba kernels that work on a discernibility matrix of them.

Feature a is bit a % 64 of the 64-bit word a // 64. `pairs`, of shape (rows, words, others), holds the set of
features that discern each row from each row of another class.
"""

import numpy as np

from fsopt.jit import kernel
from fsopt.learners.simd import lowest_bit, popcount

NONE, ONE, ALL = np.uint64(0), np.uint64(1), np.uint64(2**64 - 1)


def n_words(n_features: int) -> int:
    return (n_features + 63) // 64


def pack(mask: np.ndarray) -> np.ndarray:
    """Boolean masks as bitsets, along the last axis."""
    padded = np.zeros((*mask.shape[:-1], 64 * n_words(mask.shape[-1])), dtype=bool)
    padded[..., : mask.shape[-1]] = mask
    return np.packbits(padded, axis=-1, bitorder="little").view("<u8")


def unpack(sets: np.ndarray, n_features: int) -> np.ndarray:
    """Bitsets of shape (sets, words) as boolean masks."""
    return np.unpackbits(sets.view(np.uint8), axis=1, count=n_features, bitorder="little").view(bool)


@kernel
def fill_discernibility(rows: np.ndarray, others: np.ndarray, radii: np.ndarray, out: np.ndarray) -> None:
    """Write to the zeroed `out`, (rows, words, others), the features that discern each pair of rows.

    `rows` is (rows, features), and `others`, the rows of other classes, is (features, others).
    """
    for i in range(len(rows)):
        for a in range(len(radii)):
            value, radius, bit = rows[i, a], radii[a], ONE << np.uint64(a % 64)
            column, words = others[a], out[i, a // 64]
            for j in range(len(column)):
                words[j] |= bit if abs(column[j] - value) > radius else NONE


@kernel
def _is_positive(pairs: np.ndarray, subset: np.ndarray, discerned: np.ndarray) -> bool:
    """Whether one row is in the positive region of `subset`. Zeroes `discerned` for its neighbours only."""
    for j in range(len(discerned)):
        discerned[j] = NONE
    for w in range(len(subset)):
        chosen = subset[w]
        if chosen:
            for j in range(len(discerned)):
                discerned[j] |= pairs[w, j] & chosen
    neighbours = 0
    for j in range(len(discerned)):
        neighbours += discerned[j] == NONE
    return neighbours == 0


@kernel
def count_gains(
    pairs: np.ndarray, subset: np.ndarray, in_boundary: np.ndarray, gains: np.ndarray, discerned: np.ndarray
) -> None:
    """Clear `in_boundary` for the rows in the positive region of `subset`, and count the features' `gains`.

    A feature gains 1 for each row that it would add to that region. `discerned`, (others,), is scratch space.
    """
    for i in range(len(pairs)):
        if not in_boundary[i]:
            continue
        if _is_positive(pairs[i], subset, discerned):
            in_boundary[i] = False
            continue
        for w in range(len(subset)):
            common = ALL
            for j in range(len(discerned)):
                common &= ALL if discerned[j] else pairs[i, w, j]
            while common:
                gains[64 * w + lowest_bit(common)] += 1
                common &= common - ONE


@kernel
def find_missed(
    pairs: np.ndarray, subset: np.ndarray, in_boundary: np.ndarray, out: np.ndarray, discerned: np.ndarray
) -> None:
    """For each boundary row, write to `out` its smallest discernibility set that `subset` does not hit."""
    for i in range(len(pairs)):
        if not in_boundary[i] or _is_positive(pairs[i], subset, discerned):
            continue
        fewest = 64 * len(subset) + 1
        for j in range(len(discerned)):
            if discerned[j]:
                continue
            size = 0
            for w in range(len(subset)):
                size += popcount(pairs[i, w, j])
            if size < fewest:
                fewest = size
                for w in range(len(subset)):
                    out[i, w] = pairs[i, w, j]
