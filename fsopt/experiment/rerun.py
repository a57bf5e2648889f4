"""The files with which someone else can run a study again: its config, plug-ins and published figures."""

import os
from pathlib import Path
from typing import Any

import yaml

from fsopt.experiment.plan import Plan
from fsopt.folders import is_path_setting

_HEADER = """\
# `fsopt run THIS_FILE` runs the study again; ../manifest.json has the versions that it ran with.
# Data files are not copied. Their paths start from this folder.
"""


def rerun_files(plan: Plan, folder: Path) -> dict[Path, str | bytes]:
    """The contents of the results folder's `rerun/`, by path."""
    target, manifest = folder / "rerun", plan.manifest
    # The manifest's paths start from the working folder. From outside it, the way back would name folders.
    inside = target.resolve().is_relative_to(Path.cwd())
    back = Path(os.path.relpath(Path.cwd(), target.resolve()) if inside else "")

    def moved(keys: dict[str, Any]) -> dict[str, Any]:
        return {key: (back / v).as_posix() if is_path_setting(key, v) else v for key, v in keys.items()}

    config = moved(manifest.config) | {"dataset": [moved(entry) for entry in manifest.config["dataset"]]}
    papers = {path.name: path.read_bytes() for path in plan.inputs if path.name == manifest.published}
    config |= {"published": manifest.published} if papers else {}
    files: dict[str, str | bytes] = {**plan.modules, **papers, "config.yaml": _HEADER + config_text(config)}
    return {target / name: content for name, content in files.items()}


def config_text(config: dict[str, Any]) -> str:
    return yaml.safe_dump(config, sort_keys=False, allow_unicode=True, default_flow_style=None)
