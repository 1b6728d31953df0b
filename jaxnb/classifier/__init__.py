"""A Schema with a fitted Model: what the estimators and the command line share."""
