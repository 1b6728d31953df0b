"""Bayesian networks over discrete variables: inference, learning, and a classifier."""

from jaxnb.bayesnet.classifiers.config import Config
from jaxnb.bayesnet.classifiers.fitting import fit
from jaxnb.bayesnet.classifiers.model import Model, predict_log_proba, predict_proba
from jaxnb.bayesnet.em import expectation_maximization
from jaxnb.bayesnet.graph import Graph
from jaxnb.bayesnet.inference.queries import (
    joint_posterior,
    log_evidence,
    most_probable,
    posteriors,
    sample,
)
from jaxnb.bayesnet.inference.sampling import Estimate, importance_sampling
from jaxnb.bayesnet.learning import fit_tables
from jaxnb.bayesnet.network import Network, log_joint
from jaxnb.bayesnet.structure.learners import bootstrap_edges, chow_liu, hill_climb, tabu_search
from jaxnb.bayesnet.surgery import do, subnetwork

__all__ = [
    "Config",
    "Estimate",
    "Graph",
    "Model",
    "Network",
    "bootstrap_edges",
    "chow_liu",
    "do",
    "expectation_maximization",
    "fit",
    "fit_tables",
    "hill_climb",
    "importance_sampling",
    "joint_posterior",
    "log_evidence",
    "log_joint",
    "most_probable",
    "posteriors",
    "predict_log_proba",
    "predict_proba",
    "sample",
    "subnetwork",
    "tabu_search",
]
