"""Builds report.html."""
