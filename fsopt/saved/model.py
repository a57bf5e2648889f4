"""model.skops: the fitted pipeline in the skops format, which unlike a pickle holds no code."""

import hashlib
import warnings
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import sklearn
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.pipeline import Pipeline

from fsopt.data.table import format_list
from fsopt.saved.record import SelectionRecord

FILE = "model.skops"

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


def dump(pipeline: Pipeline) -> bytes:
    """Serialise the pipeline, and check that `load` will accept it."""
    from skops import io  # slow to import, and not needed just to reduce a table

    try:
        content = io.dumps(pipeline, compression=ZIP_DEFLATED)
        if not (untrusted := set(io.get_untrusted_types(data=content)) - set(_ALLOWED)):
            io.loads(content, trusted=_ALLOWED)
    except Exception as error:  # raised by a custom class
        raise ModelFileError(f"skops cannot store it ({error})") from error
    if untrusted:
        raise ModelFileError(
            f"it holds types that fsopt does not load from a file: {format_list(sorted(untrusted))}"
        )
    return content


def load(folder: Path, record: SelectionRecord) -> Pipeline:
    """The saved pipeline. Its types are checked against the allowed ones before any is imported."""
    from skops import io
    from skops.io.exceptions import UntrustedTypesFoundException

    if record.model.sha256 is None:
        raise ModelFileError("its learner is of a kind that is not saved")
    saved_with = record.versions.get("scikit-learn", "")
    if saved_with.split(".")[:2] != sklearn.__version__.split(".")[:2]:
        raise ModelFileError(
            f"it was saved with scikit-learn {format_list([saved_with])}, and this is {sklearn.__version__}"
        )
    if not (folder / FILE).is_file():
        raise ModelFileError(f"{FILE} is missing")
    content = (folder / FILE).read_bytes()
    if hashlib.sha256(content).hexdigest() != record.model.sha256:
        raise ModelFileError(f"{FILE} is damaged, or belongs to another selection")
    try:
        with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):  # patch release
            pipeline = io.loads(_with_current_paths(content), trusted=_ALLOWED)
    except UntrustedTypesFoundException as error:
        raise ModelFileError(f"{FILE} holds types that fsopt does not load from a file") from error
    except ImportError as error:
        raise ModelFileError(f"it needs the package {error.name}, which is not installed") from error
    except Exception as error:
        raise ModelFileError(f"{FILE} cannot be read ({type(error).__name__})") from error
    if not isinstance(pipeline, Pipeline):
        raise ModelFileError(f"{FILE} holds no pipeline")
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
