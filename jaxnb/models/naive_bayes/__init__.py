"""Naive Bayes fitted to a table."""
