"""Selecting features for one table, and the saved folder that comes of it."""
