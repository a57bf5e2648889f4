"""The selection methods, one module per family."""
