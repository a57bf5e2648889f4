"""The saved model: the blend as plain arrays, any other pipeline in the skops format. Neither holds code."""

import hashlib
import warnings
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import sklearn
from sklearn.pipeline import Pipeline

from fsopt.data.dataset import Feature, as_frame
from fsopt.data.table import format_list
from fsopt.learners.blend import storage
from fsopt.learners.blend.estimator import BlendClassifier, BlendRegressor
from fsopt.learners.global_config import default_sklearn_config
from fsopt.saved.record import SelectionRecord

ARRAYS_FILE, SKOPS_FILE = "model.npz", "model.skops"
_PROBE_ROWS = 12

# The types that a file may hold besides scikit-learn's estimators. Never extend it from a file's content.
_ALLOWED = [
    "catboost.core.CatBoostClassifier",  # boosters store their trees as data, not as code
    "catboost.core.CatBoostRegressor",
    "collections.OrderedDict",
    "fsopt.learners.c45.classifier.C45Classifier",
    "fsopt.learners.calibration.Thresholded",
    "fsopt.learners.external.boosters.CodedLabels",
    "fsopt.learners.external.frames.TypedFrame",
    "functools.partial",  # boosting wraps check_array in one; its function must be allowed too
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "lightgbm.sklearn.LGBMRegressor",
    "numpy.dtype",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.metrics._dist_metrics.ManhattanDistance64",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils.validation.check_array",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
    "xgboost.sklearn.XGBRegressor",
]


class ModelFileError(Exception):
    """A model cannot be saved or loaded. The message is a clause that callers put into a sentence."""


def dump(pipeline: Pipeline) -> tuple[str, bytes]:
    """The name and the content of the pipeline's file, which `load` will accept."""
    if isinstance(pipeline[-1], BlendClassifier | BlendRegressor) and pipeline[0] == "passthrough":
        np.savez_compressed(file := BytesIO(), allow_pickle=False, **storage.to_arrays(pipeline[-1]))
        return ARRAYS_FILE, file.getvalue()
    from skops import io  # slow to import, and not needed just to reduce a table

    try:
        content = io.dumps(pipeline, compression=ZIP_DEFLATED)
        if not (untrusted := set(io.get_untrusted_types(data=content)) - set(_ALLOWED)):
            io.loads(content, trusted=_ALLOWED)
    except Exception as error:  # raised by a custom class
        raise ModelFileError(f"skops cannot store it ({error})") from error
    if names := format_list(sorted(untrusted)):
        raise ModelFileError(f"it holds types that fsopt does not load from a file: {names}")
    return SKOPS_FILE, content


def add_probe(pipeline: Pipeline, record: SelectionRecord) -> None:
    """Record the outputs for made-up rows, from the edges of the profiles' bins and frequent categories."""
    rng = np.random.default_rng(0)
    values = (record.usual[c.name].edges[1:-1] or range(len(c.categories)) or [0] for c in record.columns)
    rows = np.column_stack([rng.choice(np.array(each, float), _PROBE_ROWS) for each in values])
    with suppress(ValueError, IndexError):  # a model that refuses them needs the same scikit-learn
        record.model.probe_outputs = probe_outputs(pipeline, record.columns, rows).tolist()
        record.model.probe_rows = rows.tolist()


@default_sklearn_config()
def probe_outputs(pipeline: Pipeline, columns: tuple[Feature, ...], X: np.ndarray) -> np.ndarray:
    """The predictions for the rows `X`, as numbers, beside the probabilities if there are any."""
    frame = as_frame(X, columns)
    labels = np.ravel(pipeline.predict(frame))
    outputs = [np.searchsorted(pipeline.classes_, labels) if hasattr(pipeline, "classes_") else labels]
    outputs += [pipeline.predict_proba(frame)] if hasattr(pipeline, "predict_proba") else []
    return np.column_stack(outputs).astype(float)


def load(folder: Path, record: SelectionRecord) -> Pipeline:
    """The saved pipeline. A skops file must give the recorded outputs for the probe rows."""
    if record.model.sha256 is None:
        raise ModelFileError("its learner is of a kind that is not saved")
    name = next((name for name in (ARRAYS_FILE, SKOPS_FILE) if (folder / name).is_file()), None)
    if name is None:
        raise ModelFileError("its file is missing")
    content, saved_with = (folder / name).read_bytes(), record.versions.get("scikit-learn", "")
    if hashlib.sha256(content).hexdigest() != record.model.sha256:
        raise ModelFileError(f"{name} is damaged, or belongs to another selection")
    current = sklearn.__version__
    versions = f"it was saved with scikit-learn {format_list([saved_with])}, and this is {current}"
    is_same_version = saved_with.split(".")[:2] == current.split(".")[:2]
    if name == SKOPS_FILE and not (record.model.probe_rows or is_same_version):
        raise ModelFileError(versions)
    try:
        if name == ARRAYS_FILE:
            blend = storage.from_arrays(dict(np.load(BytesIO(content), allow_pickle=False)))
            return Pipeline([("prepare", "passthrough"), ("learner", blend)])
        return _load_skops(content, record, versions)
    except ModelFileError:
        raise
    except ImportError as error:
        raise ModelFileError(f"it needs the package {error.name}, which is not installed") from error
    except Exception as error:
        raise ModelFileError(f"{name} cannot be read ({type(error).__name__}); {versions}") from error


def _load_skops(content: bytes, record: SelectionRecord, versions: str) -> Pipeline:
    """The file's types are checked against the allowed ones before any is imported."""
    from skops import io

    content = _with_current_paths(content)
    if set(io.get_untrusted_types(data=content)) - set(_ALLOWED):
        raise ModelFileError(f"{SKOPS_FILE} holds types that fsopt does not load from a file")
    with warnings.catch_warnings(action="ignore"):  # of another version, which the probe rows test
        if not isinstance(pipeline := io.loads(content, trusted=_ALLOWED), Pipeline):
            raise ModelFileError(f"{SKOPS_FILE} holds no pipeline")
        if record.model.probe_rows:
            expected = np.array(record.model.probe_outputs)
            outputs = probe_outputs(pipeline, record.columns, np.array(record.model.probe_rows, float))
            if not np.allclose(outputs, expected, rtol=1e-6, atol=1e-6 * np.ptp(expected)):
                raise ModelFileError(f"it no longer predicts as it did; {versions}")
    return pipeline


def _with_current_paths(content: bytes) -> bytes:
    """A skops file that names fsopt's classes by their present modules. Version 0.2.0 had two elsewhere."""
    migrated = BytesIO()
    with ZipFile(BytesIO(content)) as old, ZipFile(migrated, "w") as new:
        for name in old.namelist():
            member = old.read(name)
            if name == "schema.json":
                member = member.replace(b'"fsopt.learners.own.', b'"fsopt.learners.external.')
            new.writestr(name, member)
    return migrated.getvalue()
