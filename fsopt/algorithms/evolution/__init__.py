"""Evolutionary searches."""
