"""`fsopt select` on long and wide generated tables: time, memory and the planted features that it finds."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import click
import numpy as np
import psutil
import pyarrow as pa
from pyarrow import csv

from benchmarks.common import print_table

PLANTED = 5
_SECONDS_BETWEEN_SAMPLES = 0.2


class Case(NamedTuple):
    rows: int
    features: int


CASES = {
    "typical": [Case(100, 50), Case(1_000, 50)],
    "long": [Case(50_000, 58), Case(500_000, 58)],
    "wide": [Case(100, 2_000), Case(100, 20_000)],
}


def write_table(path: Path, case: Case) -> set[str]:
    """Write normal noise in which a few columns differ by class, and give those columns' names.

    Each differs by 1.2 standard deviations, so all of them give an accuracy of 0.91, and any four 0.88.
    """
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(case.features, case.rows)), rng.permutation(case.rows) % 2
    planted = rng.choice(case.features, PLANTED, replace=False)
    X[planted] += 1.2 * y
    csv.write_csv(pa.table({f"x{j}": column.round(4) for j, column in enumerate(X)} | {"class": y}), path)
    return {f"x{j}" for j in planted}


def watched(command: list[str]) -> tuple[float, float, float]:
    """The wall seconds, CPU seconds and peak bytes of a command with all of its processes."""
    start, peak, cpu = time.monotonic(), 0, {}
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):  # a worker has just ended
            family = [process, *process.children(recursive=True)]
            cpu |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
            # PSS counts the pages that forked workers share once. Only Linux has it.
            sizes = [member.memory_full_info() for member in family]
            peak = max(peak, sum(getattr(size, "pss", size.rss) for size in sizes))
        time.sleep(_SECONDS_BETWEEN_SAMPLES)
    if process.returncode:
        raise click.ClickException(f"{' '.join(command)} ended with exit code {process.returncode}.")
    return time.monotonic() - start, sum(cpu.values()), peak


def measured(case: Case, jobs: int) -> dict[str, Any]:
    with TemporaryDirectory() as scratch:
        table, out = Path(scratch, "table.csv"), Path(scratch, "selection")
        planted = write_table(table, case)
        options = ["--target=class", f"--out={out}", f"--jobs={jobs}"]
        wall, cpu, peak = watched([sys.executable, "-m", "fsopt", "select", str(table), *options])
        record = json.loads((out / "selection.json").read_bytes())
    return {
        "Table": f"{case.rows:,} x {case.features:,}",
        "Wall s": wall,
        "CPU s": cpu,
        "Peak MB": peak / 1e6,
        "Planted found": f"{len(planted.intersection(record['features']))} of {PLANTED}",
        "Kept": len(record["features"]),
        "Accuracy": record["estimate"]["score"],
        "All features": record["estimate"]["all_features"],
    }


@click.command(help=__doc__)
@click.argument("shapes", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--jobs", default=2, show_default=True, help="Worker processes.")
@click.option("--small", is_flag=True, help="Only the tables of a tenth of the size.")
def main(shapes: tuple[str, ...], jobs: int, small: bool) -> None:
    measured(Case(100, 10), jobs)  # so that no row pays for compiling
    cases = [case for shape in shapes or CASES for case in CASES[shape][: 1 if small else 2]]
    note = (
        f"The whole command on a CSV file, with {jobs} workers. Memory is the PSS of all its processes. "
        "Accuracy is on unseen rows; the best possible is 0.91."
    )
    print_table("fsopt select at scale", [measured(case, jobs) for case in cases], note)


if __name__ == "__main__":
    main()
