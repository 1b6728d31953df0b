"""A released import path of `jaxnb.estimators.network`."""

from jaxnb.estimators.network import BayesNet
from jaxnb.estimators.network_queries import Posteriors

__all__ = ["BayesNet", "Posteriors"]
