"""A column's values, scaled for comparing, or blurred so that what is stored shows no row."""

import numpy as np

FEW_ROWS = 5  # a value that fewer rows hold, or reach, could tell of one of them


def bulk(values: np.ndarray) -> np.ndarray:
    """The sorted values, without the few at each end."""
    return np.sort(values)[FEW_ROWS - 1 : 1 - FEW_ROWS]


def rounded(values: np.ndarray, step: float) -> np.ndarray:
    """To the largest power of ten within `step`; as they are if that is 0."""
    return values.round(-int(np.floor(np.log10(step)))) + 0.0 if step > 0 else values


def standard(block: np.ndarray) -> np.ndarray:
    """Centred columns of length 1, with 0 for gaps."""
    known = ~np.isnan(block)
    block = np.where(known, block, 0)
    block = block - known * block.sum(axis=0) / known.sum(axis=0).clip(1)
    return np.asarray(block / np.linalg.norm(block, axis=0).clip(np.finfo(float).tiny))
