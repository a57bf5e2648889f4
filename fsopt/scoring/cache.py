"""A cache of cross-validation scores, so that a candidate that is proposed again is not refitted."""

from collections.abc import Callable, Mapping
from itertools import islice

import numpy as np

from fsopt.scoring.validation import FAILED, Params

_MAX_BYTES = 64 * 2**20
_BYTES_PER_ENTRY = 200  # the overhead of a dict entry and two bytes objects


class ScoreCache:
    """Wraps a scoring function. When the cache is full, its older half is evicted."""

    def __init__(self, validate: Callable[[np.ndarray, Params], np.ndarray]) -> None:
        self.n_distinct = 0  # distinct candidates that were fitted
        self.n_failed = 0  # how many of those fits raised an exception
        self._validate = validate
        self._cache: dict[bytes, bytes] = {}

    def __call__(self, masks: np.ndarray, params: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the scores, of shape (candidates, splits)."""
        cache, packed = self._cache, np.packbits(masks, axis=1)
        if params:
            packed = np.hstack([packed, *(values[:, None].view(np.uint8) for values in params.values())])
        keys = _rows_as_bytes(packed)
        unseen = {key: i for i, key in enumerate(keys) if key not in cache}
        if unseen:
            if len(unseen) < len(keys):
                rows = np.fromiter(unseen.values(), np.intp, len(unseen))
                masks, params = masks[rows], {name: values[rows] for name, values in params.items()}
            scores = self._validate(masks, params)
            cache.update(zip(unseen, _rows_as_bytes(scores), strict=True))
            self.n_distinct += len(unseen)
            self.n_failed += scores[:, 0].tolist().count(FAILED)
        if len(unseen) < len(keys):
            scores = np.frombuffer(b"".join([cache[key] for key in keys])).reshape(len(keys), -1)
        if len(cache) * (len(keys[0]) + 8 * scores.shape[1] + _BYTES_PER_ENTRY) > _MAX_BYTES:
            self._cache = dict(islice(cache.items(), len(cache) // 2, None))
        return scores


def _rows_as_bytes(matrix: np.ndarray) -> list[bytes]:
    if len(matrix) == 1:
        return [matrix.tobytes()]
    return np.ascontiguousarray(matrix).view(f"V{matrix[0].nbytes}").ravel().tolist()
