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
        memo, parts = self._memo, [np.packbits(masks, axis=1)]
        parts += [values.view(np.uint8).reshape(len(masks), -1) for values in params.values()]
        keys = _rows_as_bytes(np.hstack(parts) if params else parts[0])
        unseen = {key: i for i, key in enumerate(keys) if key not in memo}
        if unseen:
            rows = np.fromiter(unseen.values(), np.intp, len(unseen))
            scores = self._validate(masks[rows], {name: values[rows] for name, values in params.items()})
            memo.update(zip(unseen, _rows_as_bytes(scores), strict=True))
            self.distinct += len(rows)
            self.failed += int(np.count_nonzero(scores[:, 0] == FAILED))
        found = np.frombuffer(b"".join([memo[key] for key in keys])).reshape(len(keys), -1)
        if len(memo) * (len(keys[0]) + found[0].nbytes + _BYTES_PER_ENTRY) > _MEMO_BYTES:
            self._memo = dict(islice(memo.items(), len(memo) // 2, None))
        return found


def _rows_as_bytes(matrix: np.ndarray) -> list[bytes]:
    return np.ascontiguousarray(matrix).view(f"V{matrix[0].nbytes}").ravel().tolist()
