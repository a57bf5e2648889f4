"""Measurements of speed and quality. `python -m benchmarks --help` says how to run them."""
