"""What it takes to fit a user's own estimator to a subset of the columns that it was set up for."""
