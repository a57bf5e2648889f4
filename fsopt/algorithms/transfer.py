"""The transfer functions of Mirjalili and Lewis (2013), from a real number to a probability.

An S-shaped one rises from 0 to 1. A V-shaped one is 0 at 0, and rises to 1 on both sides.
"""

from collections.abc import Callable
from math import pi, sqrt
from typing import Annotated, Literal

import numpy as np
from scipy.special import erf, expit

from fsopt.scoring.settings import AnyCase

Transfer = Annotated[Literal["s1", "s2", "s3", "s4", "v1", "v2", "v3", "v4"], AnyCase]

TRANSFERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "s1": lambda v: expit(2 * v),
    "s2": lambda v: 1 / (1 + np.exp(-v)),  # the default; this form is faster than expit
    "s3": lambda v: expit(v / 2),
    "s4": lambda v: expit(v / 3),
    "v1": lambda v: np.abs(erf(sqrt(pi) / 2 * v)),
    "v2": lambda v: np.abs(np.tanh(v)),
    "v3": lambda v: np.abs(v) / np.sqrt(1 + v**2),
    "v4": lambda v: np.abs(2 / pi * np.arctan(pi / 2 * v)),
}
