"""Making a selection for one table, saving it with its model, and applying it to new rows."""
