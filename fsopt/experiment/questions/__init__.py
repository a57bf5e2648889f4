"""What `select` measures for the questions that follow a selection.

Whatever judges a column or a size is measured in the outer folds, on rows that the fold's search never saw.
The search of all rows only describes: which columns, which stand-ins, which effects. All work is bounded by
counts, not by a clock, so a record is repeatable.
"""
