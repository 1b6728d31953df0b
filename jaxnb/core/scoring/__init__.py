"""Folds, the scores of held-out rows, and the search for the best penalty."""
