"""Other libraries' optimisers, on fsopt's scorer."""
