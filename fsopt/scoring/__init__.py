"""What makes one subset better than another."""
