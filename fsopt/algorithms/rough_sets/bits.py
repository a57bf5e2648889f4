"""Sets of features as bits. A set is a vector of 64-bit words; feature a is bit a % 64 of word a // 64."""

from typing import Any

import numpy as np
from numba import int64
from numba.extending import intrinsic

from fsopt.jit import kernel

NONE, ONE, ALL = np.uint64(0), np.uint64(1), np.uint64(2**64 - 1)


def n_words(n_features: int) -> int:
    return (n_features + 63) // 64


def pack(mask: np.ndarray) -> np.ndarray:
    """A boolean mask, or each of several, as words."""
    padded = np.zeros((*mask.shape[:-1], 64 * n_words(mask.shape[-1])), dtype=bool)
    padded[..., : mask.shape[-1]] = mask
    return np.packbits(padded, axis=-1, bitorder="little").view("<u8")


def unpack(sets: np.ndarray, n_features: int) -> np.ndarray:
    """Sets, (sets, words), as masks."""
    return np.unpackbits(sets.view(np.uint8), axis=1, count=n_features, bitorder="little").view(bool)


@intrinsic
def count(_: Any, word: Any) -> Any:
    """The number of bits set."""
    return int64(word), lambda context, builder, signature, args: builder.ctpop(args[0])


@kernel
def lowest(word: np.uint64) -> int:
    """The position of the lowest bit set."""
    return count(~word & (word - ONE))


@kernel
def discern(rows: np.ndarray, foes: np.ndarray, radii: np.ndarray, out: np.ndarray) -> None:
    """Set, in the zeroed `out` (rows, words, foes), the features that tell each row from each foe.

    `rows` is (rows, features) and `foes` is (features, foes).
    """
    for i in range(len(rows)):
        for a in range(len(radii)):
            value, radius, bit = rows[i, a], radii[a], ONE << np.uint64(a % 64)
            column, words = foes[a], out[i, a // 64]
            for j in range(len(column)):
                words[j] |= bit if abs(column[j] - value) > radius else NONE


@kernel
def _told_apart(pairs: np.ndarray, subset: np.ndarray, told: np.ndarray) -> bool:
    """Make `told` zero for the foes that are the row's neighbours under `subset`; return if none is."""
    for j in range(len(told)):
        told[j] = NONE
    for w in range(len(subset)):
        chosen = subset[w]
        if chosen:
            for j in range(len(told)):
                told[j] |= pairs[w, j] & chosen
    neighbours = 0
    for j in range(len(told)):
        neighbours += told[j] == NONE
    return neighbours == 0


@kernel
def tally_gains(
    pairs: np.ndarray, subset: np.ndarray, confused: np.ndarray, gains: np.ndarray, told: np.ndarray
) -> None:
    """Clear `confused` for the rows that `subset` tells from all foes. Each other confused row adds 1 to the
    `gains` of the features that would finish the job alone. `told`, (foes,), is scratch space.
    """
    for i in range(len(pairs)):
        if not confused[i]:
            continue
        if _told_apart(pairs[i], subset, told):
            confused[i] = False
            continue
        for w in range(len(subset)):
            common = ALL
            for j in range(len(told)):
                common &= ALL if told[j] else pairs[i, w, j]
            while common:
                gains[64 * w + lowest(common)] += 1
                common &= common - ONE


@kernel
def hardest_pairs(
    pairs: np.ndarray, subset: np.ndarray, confused: np.ndarray, out: np.ndarray, told: np.ndarray
) -> None:
    """For each confused row, write to `out` the smallest set that tells it from a neighbouring foe."""
    for i in range(len(pairs)):
        if not confused[i] or _told_apart(pairs[i], subset, told):
            continue
        fewest = 64 * len(subset) + 1
        for j in range(len(told)):
            if told[j]:
                continue
            size = 0
            for w in range(len(subset)):
                size += count(pairs[i, w, j])
            if size < fewest:
                fewest = size
                for w in range(len(subset)):
                    out[i, w] = pairs[i, w, j]
