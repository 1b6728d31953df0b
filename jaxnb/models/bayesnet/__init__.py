"""Bayesian networks on the host: the classifier, and learning and querying a named network."""
