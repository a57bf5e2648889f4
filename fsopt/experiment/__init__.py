"""Plans an experiment's jobs, runs them, and stores their records in a results folder."""
