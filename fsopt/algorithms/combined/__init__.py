"""Algorithms that combine other algorithms."""
