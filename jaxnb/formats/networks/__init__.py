"""Files of Bayesian networks: BIF, XMLBIF, Hugin and JSON."""
