"""A fitted blend as named arrays, for `np.savez`. They hold no code, and depend on no library's version."""

import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from fsopt.learners.blend.estimator import BlendClassifier, BlendRegressor
from fsopt.learners.blend.model import Blend, BoostedTrees, KernelModel, LinearModel, TargetScale
from fsopt.learners.encoding import Encoder, Scaling

# The stored names of the classes. They, and the names of the classes' fields, are part of the saved format.
_ESTIMATORS = {"classifier": BlendClassifier, "regressor": BlendRegressor}
_PARTS: dict[str, type] = {
    "blend": Blend,
    "linear": LinearModel,
    "kernel": KernelModel,
    "trees": BoostedTrees,
    "target_scale": TargetScale,
    "encoder": Encoder,
    "scaling": Scaling,
}


def to_arrays(estimator: BlendClassifier | BlendRegressor) -> dict[str, np.ndarray]:
    """The estimator's arrays, and under `layout` the JSON text that says how they fit together."""
    arrays: dict[str, np.ndarray] = {}

    def describe(value: Any, path: str) -> Any:
        if isinstance(value, np.ndarray):
            arrays[path] = np.array(value.tolist()) if value.dtype == object else value
            return {"array": path, "as_objects": value.dtype == object}
        if type(value) in _PARTS.values():
            names = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
            kind = next(name for name, part in _PARTS.items() if part is type(value))
            return {kind: {name: describe(getattr(value, name), f"{path}.{name}") for name in names}}
        if isinstance(value, dict):
            return {"dict": {name: describe(item, f"{path}.{name}") for name, item in value.items()}}
        if isinstance(value, list):
            return [describe(item, f"{path}.{i}") for i, item in enumerate(value)]
        return value.item() if isinstance(value, np.generic) else value

    fitted = {name: value for name, value in vars(estimator).items() if name.endswith("_")}
    layout = {
        "estimator": "classifier" if isinstance(estimator, BlendClassifier) else "regressor",
        "params": describe(estimator.get_params(), "params"),
        "fitted": describe(fitted, "fitted"),
    }
    return {"layout": np.array(json.dumps(layout)), **arrays}


def from_arrays(arrays: Mapping[str, np.ndarray]) -> BlendClassifier | BlendRegressor:
    """The fitted estimator that `to_arrays` described."""

    def build(value: Any) -> Any:
        if not isinstance(value, dict):
            return list(map(build, value)) if isinstance(value, list) else value
        if "array" in value:
            return arrays[value["array"]].astype(object) if value["as_objects"] else arrays[value["array"]]
        ((kind, items),) = value.items()
        built = {name: build(item) for name, item in items.items()}
        return built if kind == "dict" else _PARTS[kind](**built)

    layout = json.loads(arrays["layout"].item())
    estimator = _ESTIMATORS[layout["estimator"]](**build(layout["params"]))
    estimator.__dict__.update(build(layout["fitted"]))
    return estimator
