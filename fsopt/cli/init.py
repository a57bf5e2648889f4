"""`fsopt init`."""

from pathlib import Path

import click

from fsopt.cli import shell_quote
from fsopt.errors import InputError

_STARTER = """\
# An fsopt experiment. `fsopt run THIS_FILE` runs it, or resumes it; add --dry-run to see the jobs first.

# One table or a list: a bundled set (`fsopt datasets list`), uci:ID, openml:ID, or a file of your own.
dataset:
  - wine
  # - {path: churn.csv, target: left, ignore: [customer_id]}   # the path is relative to this file

# One algorithm or a list. `fsopt algorithms` lists them, and `fsopt algorithms bpso` the settings of one.
algorithm:
  - all_features
  - {name: bpso, swarm_size: 20, iterations: 30}

# A top-level key applies to every algorithm that takes it. A key in an entry overrides it, and --set both.
learner: svm          # or knn, bayes, c45, tree, logistic, forest, boosting; or such as {name: knn, k: 3}
objective: weighted   # wa * score + wf * (1 - the share of features selected)
wa: 0.99
wf: 0.01
# metric: balanced_accuracy   # unset: accuracy (balanced if a class is rare), or R2 for regression
# tune: true                  # search the learner's parameters along with the features
# max_features: 5             # also min_features, keep: [...] and drop: [...]

# Nested cross-validation: each fold runs a separate search, which never sees that fold's test rows.
protocol: nested
folds: 10
repeats: 1
seed: 0
"""


@click.command()
@click.argument("path", type=Path, default="config.yaml")
def init(path: Path) -> None:
    """Write a commented starter config to PATH (config.yaml)."""
    path = path / "config.yaml" if path.is_dir() else path
    if path.exists():
        raise InputError(f"{path} exists already. Give another name, as in `fsopt init other.yaml`.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("x", encoding="utf-8") as file:
        file.write(_STARTER)
    click.echo(f"Wrote {path}. Edit it, then: fsopt run {shell_quote(str(path))}")
