"""Runs parts of the suite, each in a process of its own."""

import os
import platform
import subprocess
import sys
from importlib.metadata import version

import click

DEFAULT_PARTS = ("pso_svm", "rough_sets", "learners", "peers", "paths")
LONG_PARTS = ("auto", "field", "equal_size", "flaws", "discovery", "scale", "boosting")


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice([*DEFAULT_PARTS, *LONG_PARTS]))
def main(parts: tuple[str, ...]) -> None:
    """Print each part's tables as Markdown. The long parts, from `auto` on, run only when named.

    Each part also runs alone, with options: python -m benchmarks.peers --help
    """
    libraries = ", ".join(f"{name} {version(name)}" for name in ("fsopt", "scikit-learn", "numba"))
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"{libraries}; Python {platform.python_version()} on {machine}.", flush=True)
    # Idle BLAS and OpenMP threads spin, which would count against scikit-learn's CPU time.
    environment = os.environ | {f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "OPENBLAS", "MKL", "NUMBA")}
    failed = [
        part
        for part in parts or DEFAULT_PARTS
        if subprocess.run([sys.executable, "-m", f"benchmarks.{part}"], env=environment).returncode
    ]
    if failed:
        raise click.ClickException(f"these parts failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
