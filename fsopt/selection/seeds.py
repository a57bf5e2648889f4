from typing import Any

import numpy as np

from fsopt.experiment.code import digest


def seeded(seed: int, *names: Any) -> np.random.Generator:
    return np.random.default_rng(int(digest(seed, *names), 16))
