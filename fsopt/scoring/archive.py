"""The memo between a search and its validation."""

from collections.abc import Callable, Mapping
from itertools import islice

import numpy as np

from fsopt.scoring.validation import FAILED, Params

_MEMO_BYTES = 64 * 2**20
_BYTES_PER_ENTRY = 200  # Python's own overhead


class Archive:
    """Scores each distinct candidate once, within a bounded memory."""

    def __init__(self, validate: Callable[[np.ndarray, Params], np.ndarray]) -> None:
        self.distinct = 0  # candidates that were fitted
        self.failed = 0  # those of them whose fit raised
        self._validate = validate
        self._memo: dict[bytes, bytes] = {}

    def __call__(self, masks: np.ndarray, params: Mapping[str, np.ndarray]) -> np.ndarray:
        """The (candidates, splits) scores."""
        memo, packed = self._memo, np.packbits(masks, axis=1)
        if params:
            packed = np.hstack([packed, *(values[:, None].view(np.uint8) for values in params.values())])
        keys = _rows_as_bytes(packed)
        unseen = {key: i for i, key in enumerate(keys) if key not in memo}
        if unseen:
            if len(unseen) < len(keys):
                rows = np.fromiter(unseen.values(), np.intp, len(unseen))
                masks, params = masks[rows], {name: values[rows] for name, values in params.items()}
            found = self._validate(masks, params)
            memo.update(zip(unseen, _rows_as_bytes(found), strict=True))
            self.distinct += len(unseen)
            self.failed += found[:, 0].tolist().count(FAILED)
        if len(unseen) < len(keys):
            found = np.frombuffer(b"".join([memo[key] for key in keys])).reshape(len(keys), -1)
        if len(memo) * (len(keys[0]) + 8 * found.shape[1] + _BYTES_PER_ENTRY) > _MEMO_BYTES:
            self._memo = dict(islice(memo.items(), len(memo) // 2, None))
        return found


def _rows_as_bytes(matrix: np.ndarray) -> list[bytes]:
    if len(matrix) == 1:
        return [matrix.tobytes()]
    return np.ascontiguousarray(matrix).view(f"V{matrix[0].nbytes}").ravel().tolist()
