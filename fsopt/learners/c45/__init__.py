"""Quinlan's C4.5 decision tree, release 8, as a scikit-learn classifier."""

from fsopt.learners.c45.classifier import C45Classifier

__all__ = ["C45Classifier"]
