"""Model inspection: measures what `fsopt.report.inspection` shows.

Whatever evaluates a column or a subset size is measured in the outer folds, on rows that the fold's search
never saw. The final search, on all rows, is only described: its columns, their substitutes and their partial
dependence. Work is limited by counts and never by time, so that records are reproducible.
"""
