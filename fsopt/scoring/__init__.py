"""Scoring of feature subsets: constraints, metrics, inner cross-validation and the objective."""
