"""Parses YAML, `--set` and Python arguments into an Experiment. Only this package tracks line numbers."""
