"""The kinds of figure, and what they share."""
