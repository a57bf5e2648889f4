"""Compiled versions of scikit-learn's ridge and logistic regression, and their shared linear algebra."""
