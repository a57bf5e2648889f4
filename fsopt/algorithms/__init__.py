"""The feature selection algorithms, with one module or package for each family."""
