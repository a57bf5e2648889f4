"""From YAML, `--set` and Python arguments to an Experiment. Only this package knows line numbers."""
