"""Matplotlib figures and their shared style."""
