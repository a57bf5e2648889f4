"""Reading tables from files, servers and memory, and splitting their rows for validation."""
