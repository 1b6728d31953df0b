"""Posteriors given evidence: exact ones by variable elimination, and estimates by sampling."""
