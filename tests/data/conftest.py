import pytest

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
