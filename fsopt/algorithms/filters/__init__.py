"""Methods that rank the features without a learner."""
