"""Cutting numeric columns into bins and intervals, and counting rows in them."""
