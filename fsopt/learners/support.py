"""What the compiled learners share: saying what they do not support, and the layout of per-class outputs."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import sklearn

SKLEARN_VERSION = tuple(map(int, re.findall(r"\d+", sklearn.__version__)[:2]))


class Unsupported(ValueError):
    """A compiled learner cannot compute the estimator's model. The message completes "does not support"."""


def check_support(tuned: Collection[str], tunable: Collection[str], **supported: Any) -> None:
    """Raise Unsupported for a parameter that cannot be tuned, or whose keyword argument is false."""
    if fixed := [name for name in tuned if name not in tunable]:
        raise Unsupported(f"tuning `{fixed[0]}`")
    if refused := [name for name, is_supported in supported.items() if not is_supported]:
        raise Unsupported(f"this value of `{refused[0]}`")


def by_class(scores: np.ndarray, present: np.ndarray, n_classes: int) -> np.ndarray:
    """Lay out (candidates, outputs, rows) scores for the classes `present` as `model_outputs` does."""
    if scores.shape[1] == 1 and n_classes == 2:
        return scores[:, 0]
    outputs = np.zeros((len(scores), n_classes, scores.shape[2]))
    outputs[:, present] = scores * [[-1], [1]] if scores.shape[1] == 1 else scores
    return outputs.transpose(0, 2, 1)
