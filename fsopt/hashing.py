"""Hashes that name jobs and seed them."""

import hashlib
import json
from typing import Any

import numpy as np


def digest(*parts: Any) -> str:
    """A hash of plain values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:24]


def array_digest(array: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()


def seeded(seed: int, *names: Any) -> np.random.Generator:
    """A generator of its own for each purpose and job of a run."""
    return np.random.default_rng(int(digest(seed, *names), 16))
