"""A multilayer perceptron and its training, in a few lines."""

from collections.abc import Mapping

import numpy as np

from jaxnb.explain.wording import counted
from jaxnb.mlp import Model


def to_text(model: Model, options: Mapping[str, object]) -> str:
    """`options` holds the "optimizer" and the "protocol", which the model does not remember."""
    return "\n".join([_architecture(model), _training(model, options), _losses(model)])


def _architecture(model: Model) -> str:
    n_inputs = len(model.params[0].weights)
    sizes = [n_inputs, *(len(layer.bias) for layer in model.params)]
    layers = " → ".join(map(str, sizes))
    n_weights = sum(layer.weights.size + layer.bias.size for layer in model.params)
    activation = model.activation
    if callable(activation):
        activation = getattr(activation, "__name__", "an activation of your own")
    return f"Network {layers}, {activation}, {counted(n_weights, 'weight')}"


def _training(model: Model, options: Mapping[str, object]) -> str:
    epochs = counted(int(model.n_epochs), "epoch")
    optimizer = options["optimizer"] if isinstance(options["optimizer"], str) else "optax"
    return f"{epochs} of {options['protocol']} training with {optimizer}, on {model.loss} loss"


def _losses(model: Model) -> str:
    best_epoch = int(model.best_epoch)
    training = np.asarray(model.loss_curve)[best_epoch - 1]
    validation = np.asarray(model.validation_curve)[best_epoch - 1]
    text = f"Training loss {training:.4g}"
    if not np.isnan(validation):
        text += f", validation loss {validation:.4g}"
    if best_epoch < int(model.n_epochs):
        text += f" at epoch {best_epoch}, whose weights are kept"
    return text
