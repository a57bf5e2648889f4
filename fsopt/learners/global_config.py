"""Keeps a caller's `sklearn.set_config` from changing any result."""

from typing import Any

from sklearn import config_context, get_config

_DEFAULTS = {
    "array_api_dispatch": False,
    "assume_finite": False,
    "enable_cython_pairwise_dist": True,
    "enable_metadata_routing": False,
    "pairwise_dist_chunk_size": 256,
    "skip_parameter_validation": False,
    "sparse_interface": "spmatrix",
    "transform_output": "default",
}


def default_sklearn_config() -> Any:
    """scikit-learn's default settings, as a context manager or a decorator. Every entry point uses it."""
    return config_context(**{key: _DEFAULTS[key] for key in _DEFAULTS.keys() & get_config()})
