"""Compiled stand-ins for scikit-learn's ridge and logistic regression, and the algebra that they share."""
