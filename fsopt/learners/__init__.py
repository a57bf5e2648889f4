"""The models that score a feature subset: compiled (Numba) learners, and any scikit-learn estimator."""
