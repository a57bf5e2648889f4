"""Model inspection: the tables and figures for what `fsopt.experiment.inspection` measured."""
