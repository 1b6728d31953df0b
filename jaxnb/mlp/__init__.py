"""Multilayer perceptrons, trained by backpropagation that is written out by hand."""

from jaxnb.mlp.config import Config
from jaxnb.mlp.fitting import fit, update
from jaxnb.mlp.layers import Layer, Signals, backprop, forward, init, loss, signals
from jaxnb.mlp.model import Model, predict_log_proba, predict_proba

__all__ = [
    "Config",
    "Layer",
    "Model",
    "Signals",
    "backprop",
    "fit",
    "forward",
    "init",
    "loss",
    "predict_log_proba",
    "predict_proba",
    "signals",
    "update",
]
