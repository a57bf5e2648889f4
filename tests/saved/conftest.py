import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from fsopt.cli import main


def _customers(n_rows=200, seed=0):
    """`plan` and `usage` decide who left."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "customer_id": [f"C{seed}{i:04}" for i in range(n_rows)],
            "age": rng.integers(18, 80, n_rows),
            "plan": rng.choice(["free", "@pro", "团队"], n_rows),
            "joined": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 600, n_rows), "D"),
            "usage": rng.normal(size=n_rows).round(3),
        }
    )
    leaning = table["usage"] + 2 * (table["plan"] == "@pro") + rng.normal(scale=0.2, size=n_rows)
    table["left"] = np.where(leaning > 0.6, "yes", "no")
    table.loc[3::40, "usage"] = np.nan
    return table


def _fsopt(*arguments, code=0):
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


@pytest.fixture(scope="session")
def customers():
    return _customers


@pytest.fixture(scope="session")
def fsopt():
    return _fsopt


@pytest.fixture(scope="session")
def churn(tmp_path_factory):
    """A folder with churn.xlsx and its selection, `saved`; and what `select` said."""
    folder = tmp_path_factory.mktemp("churn")
    _customers().to_excel(folder / "churn.xlsx", index=False)
    options = [
        "--target",
        "Left",
        "--set",
        "folds=4",
        "--set=max_features=2",
        "--set=tune=true",
        "--algorithm=forward",
        "--out",
        folder / "saved",
    ]
    return folder, _fsopt("select", folder / "churn.xlsx", *options)


@pytest.fixture
def saved(churn):
    return churn[0] / "saved"


@pytest.fixture
def quick(tmp_path, monkeypatch):
    """Runs a short `select` on a table, in an empty working folder, without drawing the report."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fsopt.saved.make.write_outputs", lambda *_: "")

    def select(table, *keys, options=(), code=0):
        table.to_csv("table.csv", index=False)
        keys = (
            "algorithm=forward",
            "folds=2",
            "repeats=1",
            "inner_folds=2",
            f"target={table.columns[-1]}",
            *keys,
        )
        return _fsopt(
            "select", "table.csv", "--jobs=1", *options, *(f"--set={key}" for key in keys), code=code
        )

    return select
