"""Model inspection: measures what `fsopt.report.inspection` shows.

Scores are measured in the outer folds, on rows that the fold's search never saw. The final search, on all
rows, gives the columns, with their importance, substitutes and partial dependence. Work is limited by counts
and never by time, so that records are reproducible.
"""
