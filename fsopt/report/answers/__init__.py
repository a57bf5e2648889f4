"""The answers to the questions that follow a selection, from what its folds and its final search measured."""
