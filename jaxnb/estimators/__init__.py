"""scikit-learn estimators: thin adapters on the classifiers."""
