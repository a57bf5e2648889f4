"""SHA-256 hashes that identify jobs and derive their random seeds."""

import hashlib
import json
from typing import Any

import numpy as np


def digest(*parts: Any) -> str:
    """A short hash of JSON-serialisable values. Other values are hashed by their `str`."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:24]


def array_digest(array: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()


def seeded_rng(seed: int, *names: Any) -> np.random.Generator:
    """An independent, reproducible random generator for each combination of `seed` and `names`."""
    return np.random.default_rng(int(digest(seed, *names), 16))
