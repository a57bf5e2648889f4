"""Attribute reduction with neighbourhood rough sets."""
