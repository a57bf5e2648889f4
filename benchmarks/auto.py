"""`auto` beside the tuned all-features SVM, on rows that neither saw.

TABLES are bundled names or paths. By default: six bundled sets, and scikit-learn's copy of WDBC.
"""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import pandas as pd
from sklearn.datasets import load_breast_cancer

from benchmarks.common import print_table, tables_argument

BUNDLED = ("wine", "heart", "pima", "ionosphere", "sonar", "vehicle")


def compared(tables: list[str], scratch: Path, **options: int) -> pd.DataFrame:
    """Run both methods through `fsopt run`, and give a row per table."""
    methods = ["auto", {"name": "all_features", "learner": "svm", "tune": True}]
    config, out = scratch / "auto.yaml", scratch / f"seed{options['seed']}"
    config.write_text(json.dumps({"algorithm": methods, "dataset": tables, **options}))
    command = [sys.executable, "-m", "fsopt", "run", str(config), f"--out={out}"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    summary = pd.read_csv(out / "summary.csv", index_col=["algorithm", "dataset"])
    ours, whole = summary.loc["auto"], summary.loc["all_features"]
    rows = pd.DataFrame(
        {
            "All features %": 100 * whole.accuracy,
            "auto %": 100 * ours.accuracy,
            "Difference": 100 * (ours.accuracy - whole.accuracy),
            "Features kept": ours.n_features,
            "Share kept %": 100 * ours.n_features / whole.n_features,
            "CPU s a search": ours.seconds,
        }
    )
    rows.loc["mean"] = rows.mean()
    return rows.round(2).rename_axis("Table").reset_index()


@click.command(help=__doc__)
@tables_argument
@click.option("--seed", "seeds", multiple=True, default=[0], help="May be given several times.")
@click.option("--folds", default=10, show_default=True)
@click.option("--repeats", default=3, show_default=True)
def main(tables: tuple[str, ...], seeds: tuple[int, ...], folds: int, repeats: int) -> None:
    with TemporaryDirectory() as scratch:
        sources = [str(Path(table).resolve()) if Path(table).is_file() else table for table in tables]
        if not sources:
            sources = [*BUNDLED, str(Path(scratch, "wdbc.csv"))]
            load_breast_cancer(as_frame=True).frame.to_csv(sources[-1], index=False)
        for seed in seeds:
            rows = compared(sources, Path(scratch), seed=seed, folds=folds, repeats=repeats)
            note = f"Nested cross-validation, {repeats} x {folds} folds."
            print_table(f"auto against all features, seed {seed}", rows.to_dict("records"), note)


if __name__ == "__main__":
    main()
