"""Tables, where they come from, and how their rows are split."""
