"""Generated tables whose target `y` has nothing to do with the features."""

import numpy as np
import pandas as pd


def noise(rng, n, width=5):
    names = [*"abcde", *(f"f{j}" for j in range(5, width))][:width]
    return pd.DataFrame(rng.normal(size=(n, width)).round(3), columns=names)


def people(rng, n, task="classification", width=5):
    y = rng.permutation(n) % 2 if task == "classification" else rng.normal(size=n).round(3)
    return noise(rng, n, width).assign(y=y)


def visits(rng, subjects, each, task="classification"):
    """Several noisy rows for each subject, and each row's subject."""
    who = np.repeat(np.arange(subjects), each)
    table = people(rng, subjects, task).iloc[who].reset_index(drop=True)
    table[list("abcde")] += noise(rng, len(who)) / 4
    return table.round(3), who


def walks(rng, n, task="regression"):
    """Random walks. As classes, the target says whether its walk is above its own recent mean."""
    table = noise(rng, n).assign(y=rng.normal(size=n)).cumsum().round(3)
    if task == "classification":
        table["y"] = (table["y"] > table["y"].rolling(n // 8, min_periods=1).mean()).astype(int)
    return table


def shuffled(rng, table):
    return table.iloc[rng.permutation(len(table)), rng.permutation(table.shape[1])]


def same_parts(first, second):
    return (
        first is not None and pd.factorize(first)[0].tolist() == pd.factorize(pd.Series(second))[0].tolist()
    )
