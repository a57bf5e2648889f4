"""Reducts of neighbourhood rough sets."""
