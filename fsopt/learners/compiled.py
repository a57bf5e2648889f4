"""Which scikit-learn estimators have a compiled stand-in."""

from collections.abc import Collection
from importlib import import_module

from sklearn.base import BaseEstimator
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVC, SVR

from fsopt.learners.fold import Fold, Predictor, Response

# By exact type: a subclass may compute anything.
_MODULES = {
    SVC: "svm",
    SVR: "svm",
    KNeighborsClassifier: "knn",
    KNeighborsRegressor: "knn",
    GaussianNB: "bayes",
}


def has_compiled(estimator: BaseEstimator) -> bool:
    """Whether estimators of this kind are compiled, if not with every choice of parameters."""
    return type(estimator) in _MODULES


def compiled_predictor(
    estimator: BaseEstimator, fold: Fold, response: Response, tuned: Collection[str]
) -> Predictor | None:
    """A predictor that computes the same model as `estimator`, a kind that `has_compiled`, or else None."""
    module = import_module(f"fsopt.learners.{_MODULES[type(estimator)]}")
    return module.predictor(estimator, fold, response, tuned)
