import numpy as np
import pytest

from fsopt.data.arrays import from_arrays
from fsopt.data.source import Source, load


@pytest.fixture
def save(tmp_path):
    """Save text or bytes as a file, and give its path."""

    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.fixture
def read(save):
    """Load text or bytes as a user's file."""
    return lambda content, **settings: load(Source(path=save(content), **settings))


@pytest.fixture
def column(read):
    """Load these cells as the feature `x`, beside a target and a plain column."""

    def column(*cells, separator=";", **settings):
        rows = [("x", "other", "class"), *((cell, i * i % 7, "ab"[i % 2]) for i, cell in enumerate(cells))]
        return read("".join(separator.join(map(str, row)) + "\n" for row in rows), **settings)

    return column


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def roles(read):
    """Load a frame whose target is `y` as a file, and check that in memory it gets the same roles."""

    def roles(table, **keys):
        data = read(table.to_csv(index=False), target="y", **keys)
        other = from_arrays(table.drop(columns="y"), table["y"], **keys)
        assert (data.names, data.ignored, data.leaks) == (other.names, other.ignored, other.leaks)
        for role in ("groups", "times", "weights"):
            assert getattr(data, role) is getattr(other, role) is None or np.allclose(
                getattr(data, role), getattr(other, role)
            )
        return data

    return roles
