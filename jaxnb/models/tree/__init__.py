"""A tree fitted to a table."""
