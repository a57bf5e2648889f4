"""Tables, statistics, figures and the HTML page, made from saved records alone."""
