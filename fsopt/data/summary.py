"""Summarise how a table was read: its shape, target, column types and notes."""

from typing import Any

import numpy as np

from fsopt.data.dataset import Dataset
from fsopt.data.table import format_list


def dataset_summary(dataset: Dataset) -> dict[str, Any]:
    """The summary as JSON-serialisable values."""
    labels = [] if dataset.classes is None else [str(label) for label in dataset.classes]
    counts = np.bincount(dataset.y, minlength=len(labels)).tolist() if labels else []
    return {
        "name": dataset.name,
        "rows": dataset.n_rows,
        "features": dataset.n_features,
        "missing": int(np.isnan(dataset.X).sum()),
        "target": dataset.target,
        "task": dataset.task,
        "classes": dict(zip(labels, counts, strict=True)),
        "positive": labels[dataset.positive] if len(labels) == 2 else None,
        "names": dataset.names,
        "categorical": [feature.name for feature in dataset.features if feature.kind == "categorical"],
        "dates": [feature.name for feature in dataset.features if feature.kind == "date"],
        "ignored": list(dataset.ignored),
        "split": dataset.split,
        "split_by": list(dataset.split_by),
        "notes": list(dataset.notes),
    }


def describe(dataset: Dataset) -> list[str]:
    """The summary as lines of text."""
    info = dataset_summary(dataset)
    shape = f"{dataset.name}: {dataset.n_rows:,} rows, {dataset.n_features:,} features"
    if info["missing"]:
        shape += f", missing values: {info['missing']:,}"
    if dataset.groups is not None:
        shape += f", {len(np.unique(dataset.groups)):,} {'blocks' if dataset.blocks else 'groups'}"
    if dataset.times is not None:
        shape += ", in time order"
    if dataset.classes is None:
        task = f"regression, from {dataset.y.min():,.8g} to {dataset.y.max():,.8g}"
    else:
        counts = format_list(f"{label}: {count:,}" for label, count in info["classes"].items())
        task = f"classification; {counts}"
    if info["positive"] is not None:
        task += f"; positive: {format_list([info['positive']])}"
    kinds = {"Categorical": info["categorical"], "Dates": info["dates"], "Not features": info["ignored"]}
    lists = [f"{title}: {format_list(names)}" for title, names in kinds.items() if names]
    return [shape, f"Target: {format_list([dataset.target])} ({task})", *lists, *dataset.notes]
