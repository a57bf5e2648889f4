"""Filter methods, and others that select features from a ranking."""
