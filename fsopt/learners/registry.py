"""The registry of named learners. Each entry holds everything that fsopt knows about one learner."""

import pkgutil
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from fsopt.learners.ranges import Range


@dataclass(frozen=True)
class LearnerKind:
    """A learner's estimator classes and how they are used. The defaults apply to external estimators."""

    title: str = ""
    classifier: str | None = None  # import paths, so that a class is imported only when it is used
    regressor: str | None = None
    params: dict[str, Any] = field(default_factory=dict)  # fsopt's overrides of the classifier's defaults
    aliases: dict[str, str] = field(default_factory=dict)  # short names for its parameters
    # If it supports ordinal-encoded categories natively: the parameter that takes the mask of those columns.
    categories: str | None = None
    standardise: bool = True  # whether its columns are standardised when no `scale` is given
    rejects_all_nan: bool = False  # whether it accepts missing values, but not an all-missing column
    scale_target: bool = False  # whether its regressor needs a standardised target
    ranges: dict[str, Range] = field(default_factory=dict)  # what `tune: true` searches
    regression_ranges: dict[str, Range] = field(default_factory=dict)  # overrides for regression
    search_rows: int = 50_000  # the maximum number of rows on which a search scores candidates
    refit_rows: int = 1_000_000  # the maximum number of rows on which the final model is fitted
    test_rows: int | None = None  # the maximum number of test rows per fold, if it is slow to predict
    kernel: str | None = None  # the module in `fsopt.learners` that has its `predictor`
    takes_raw_table: bool = False  # whether it imputes, scales and encodes for itself
    has_importances: bool = True  # False if it is known to have neither importances nor coefficients
    calibrated: bool = False  # whether its probabilities are already calibrated
    package: str | None = None  # the optional package that provides it, which makes it an external estimator

    @property
    def module(self) -> Any:
        """The module that `kernel` names, or None."""
        return self.kernel and import_module(f"fsopt.learners.{self.kernel}")


GAMMA = Range(low=2**-6, high=2**3, log=True, per_feature=True)
_LEAF = {"min_samples_leaf": Range(low=1, high=32, log=True, integer=True)}

LEARNERS = {
    "blend": LearnerKind(
        "blend",
        "fsopt.learners.blend.estimator.BlendClassifier",
        "fsopt.learners.blend.estimator.BlendRegressor",
        categories="categorical",
        standardise=False,
        search_rows=20_000,
        kernel="blend.search",
        takes_raw_table=True,
        has_importances=False,
        calibrated=True,
    ),
    "svm": LearnerKind(
        "SVM",
        "sklearn.svm.SVC",
        "sklearn.svm.SVR",
        scale_target=True,
        ranges={"C": Range(low=2**-2, high=2**7, log=True), "gamma": GAMMA},
        regression_ranges={"C": Range(low=2**-2, high=2**5, log=True)},
        search_rows=8_000,
        refit_rows=20_000,
        test_rows=10_000,
        kernel="svm",
    ),
    "knn": LearnerKind(
        "k-NN",
        "sklearn.neighbors.KNeighborsClassifier",
        "sklearn.neighbors.KNeighborsRegressor",
        aliases={"k": "n_neighbors"},
        ranges={"n_neighbors": Range(low=1, high=25, log=True, integer=True)},
        search_rows=8_000,
        refit_rows=100_000,
        test_rows=10_000,
        kernel="knn",
        has_importances=False,
    ),
    "bayes": LearnerKind(
        "naive Bayes",
        "sklearn.naive_bayes.GaussianNB",
        ranges={"var_smoothing": Range(low=1e-9, high=1, log=True)},
        kernel="bayes",
        has_importances=False,
    ),
    "c45": LearnerKind("C4.5", "fsopt.learners.c45.C45Classifier", categories="categorical", ranges=_LEAF),
    "tree": LearnerKind(
        "tree",
        "sklearn.tree.DecisionTreeClassifier",
        "sklearn.tree.DecisionTreeRegressor",
        ranges=_LEAF,
        kernel="tree",
    ),
    "logistic": LearnerKind(
        "logistic",
        "sklearn.linear_model.LogisticRegression",
        params={"max_iter": 1000},
        ranges={"C": Range(low=1e-3, high=1e3, log=True)},
        kernel="linear.logistic",
    ),
    "linear": LearnerKind(
        "linear",
        "sklearn.linear_model.RidgeClassifier",
        "sklearn.linear_model.Ridge",
        ranges={"alpha": Range(low=1e-3, high=1e3, log=True)},
        kernel="linear.ridge",
    ),
    "forest": LearnerKind(
        "forest",
        "sklearn.ensemble.RandomForestClassifier",
        "sklearn.ensemble.RandomForestRegressor",
        ranges=_LEAF,
        search_rows=10_000,
        refit_rows=100_000,
        kernel="tree",
    ),
    "boosting": LearnerKind(
        "boosting",
        "sklearn.ensemble.HistGradientBoostingClassifier",
        "sklearn.ensemble.HistGradientBoostingRegressor",
        categories="categorical_features",
        standardise=False,
        rejects_all_nan=True,
        ranges={
            "learning_rate": Range(low=0.02, high=0.3, log=True),
            "max_leaf_nodes": Range(low=3, high=63, log=True, integer=True),
            "min_samples_leaf": Range(low=5, high=80, log=True, integer=True),
        },
        search_rows=20_000,
        kernel="boosting",
        has_importances=False,
    ),
    "lightgbm": LearnerKind(
        "LightGBM", "lightgbm.LGBMClassifier", "lightgbm.LGBMRegressor", package="lightgbm"
    ),
    "xgboost": LearnerKind("XGBoost", "xgboost.XGBClassifier", "xgboost.XGBRegressor", package="xgboost"),
    "catboost": LearnerKind(
        "CatBoost", "catboost.CatBoostClassifier", "catboost.CatBoostRegressor", package="catboost"
    ),
}


def kind_of(estimator: Any) -> LearnerKind:
    """The entry for the estimator's exact class. Subclasses don't match, as they may behave differently."""
    cls = type(estimator)
    for kind in LEARNERS.values():
        for path in filter(None, (kind.classifier, kind.regressor)):
            if path.endswith(f".{cls.__name__}") and pkgutil.resolve_name(path) is cls:
                return kind
    return LearnerKind()
