"""The learners that score a subset: compiled ones, and any scikit-learn estimator."""
