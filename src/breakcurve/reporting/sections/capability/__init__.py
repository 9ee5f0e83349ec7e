"""The capability law in words and tables."""
