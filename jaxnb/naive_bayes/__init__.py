"""Naive Bayes on mixed columns with missing values, selecting columns by description length."""

from jaxnb.core.statistics.information import mutual_information
from jaxnb.naive_bayes.config import Config
from jaxnb.naive_bayes.description import column_gain, description_length, ranking
from jaxnb.naive_bayes.fitting import fit, update
from jaxnb.naive_bayes.model import Model
from jaxnb.naive_bayes.scoring import contributions, log_odds, predict_log_proba, predict_proba
from jaxnb.naive_bayes.tuning import PenaltySearch, penalty_hits, search_penalty
from jaxnb.naive_bayes.tuning import penalty_scores as penalty_scores

__all__ = [
    "Config",
    "Model",
    "PenaltySearch",
    "column_gain",
    "contributions",
    "description_length",
    "fit",
    "log_odds",
    "mutual_information",
    "penalty_hits",
    "predict_log_proba",
    "predict_proba",
    "ranking",
    "search_penalty",
    "update",
]
