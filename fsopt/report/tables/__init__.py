"""The layouts that a config can list under `tables`, and their output formats."""
