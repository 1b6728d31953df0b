"""The layers of a perceptron, its loss and backpropagation.

Each function takes one pattern. It also takes a matrix with a pattern in each row, and J is then
their weighted sum: that is one matrix product, where a `vmap` would first make every pattern's own
gradient.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Real, Shaped

from jaxnb.core.conventions import formula
from jaxnb.core.options.checks import check_choice, check_integer
from jaxnb.core.pytree import exportable


@exportable
class Layer(NamedTuple):
    """One layer of units, each of which computes net = w · x + b.

    Attributes:
        weights: w, with a column for each unit.
        bias: b of each unit.

    Example:
        >>> layer = mlp.Layer(weights=np.array([[1.0], [2.0]]), bias=np.array([0.5]))
        >>> mlp.forward((layer,), [1.0, 3.0]).tolist()
        [7.5]
    """

    weights: Float[Array, "inputs units"]
    bias: Float[Array, " units"]


Params = tuple[Layer, ...]


Units = Float[Array, "*patterns units"]
Activation = str | Callable[[Units], Units]
Dropout = Sequence[Float[Array, "..."]]


class _Named(NamedTuple):
    """f(net), and f′(net) written in terms of y = f(net)."""

    f: Callable[[Units], Units]
    slope: Callable[[Units], Units]


ACTIVATIONS = {
    "relu": _Named(jax.nn.relu, lambda y: (y > 0).astype(y.dtype)),
    "tanh": _Named(jnp.tanh, lambda y: 1 - y * y),
    "sigmoid": _Named(jax.nn.sigmoid, lambda y: y * (1 - y)),
}
LOSSES = ("cross-entropy", "squared")


def init(key: Array, sizes: Sequence[int]) -> Params:
    """A network whose weights and biases are uniform on ±1 / √fan-in.

    Args:
        key: The random key to draw with.
        sizes: How many inputs there are, then the units of each hidden layer, then the outputs.

    Returns:
        A tuple of `Layer`, from the inputs to the outputs.

    Example:
        >>> [layer.weights.shape for layer in mlp.init(key, (4, 8, 3))]
        [(4, 8), (8, 3)]
    """
    if len(sizes) < 2:
        raise ValueError(f"sizes needs at least the inputs and the outputs, not {sizes!r}")
    for size in sizes:
        check_integer("each of sizes", size, 1)

    # One draw for all layers, since each further shape of draw takes half a second to compile.
    shapes = [(fan_in + 1, n_units) for fan_in, n_units in pairwise(sizes)]
    draw = partial(jax.random.uniform, shape=(max(map(math.prod, shapes)),), minval=-1, maxval=1)
    draws = jax.vmap(draw)(jax.random.split(key, len(shapes)))

    def layer_of(drawn: Float[Array, " most"], shape: tuple[int, int]) -> Layer:
        scaled = drawn[: math.prod(shape)].reshape(shape) / math.sqrt(shape[0] - 1)
        return Layer(weights=scaled[:-1], bias=scaled[-1])

    return tuple(map(layer_of, draws, shapes))


@formula
def forward(
    params: Params,
    x: Real[ArrayLike, "*patterns inputs"],
    activation: Activation = "relu",
    loss: str = "squared",
) -> Float[Array, "*patterns outputs"]:
    """The outputs z: f(net) under squared error, and softmax(net) under cross-entropy.

    Args:
        params: The layers, as from `init`.
        x: One pattern, or a matrix with one in each row.
        activation: f: "relu", "tanh", "sigmoid", or a function that acts on each unit alone.
        loss: "squared" or "cross-entropy".

    Returns:
        z of each pattern.

    Example:
        >>> params = (mlp.Layer(np.array([[1.0], [2.0]]), np.zeros(1)),)
        >>> mlp.forward(params, [[1.0, 3.0], [1.0, -3.0]]).tolist()
        [[7.0], [0.0]]
    """
    return responses(params, x, activation, loss)[-1].output


@formula
def loss(
    params: Params,
    x: Real[ArrayLike, "*patterns inputs"],
    t: Real[ArrayLike, "*patterns outputs"],
    activation: Activation = "relu",
    loss: str = "squared",
    weight: Shaped[ArrayLike, "#*patterns"] = 1.0,
    dropout: Dropout | None = None,
) -> Float[Array, ""]:
    """J(w) = ½ Σ (t_k − z_k)², or the cross-entropy −Σ t_k ln z_k.

    Args:
        params: The layers, as from `init`.
        x: One pattern, or a matrix with one in each row.
        t: The target outputs of each pattern.
        activation: f: "relu", "tanh", "sigmoid", or a function that acts on each unit alone.
        loss: "squared" or "cross-entropy".
        weight: The weight of each pattern, or one for all.
        dropout: For each hidden layer, a factor on each unit's output; 0 silences the unit.

    Returns:
        The weighted sum of the patterns' J.

    Example:
        The output is 7, and ½ (5 − 7)² = 2:

        >>> params = (mlp.Layer(np.array([[1.0], [2.0]]), np.zeros(1)),)
        >>> float(mlp.loss(params, np.array([1.0, 3.0]), np.array([5.0])))
        2.0
    """
    net, z, _ = responses(params, x, activation, loss, dropout)[-1]
    t = jnp.asarray(t)
    terms = (t - z) ** 2 / 2 if loss == "squared" else -t * jax.nn.log_softmax(net)
    return (terms * jnp.expand_dims(weight, -1)).sum()


@formula
def backprop(
    params: Params,
    x: Real[ArrayLike, "*patterns inputs"],
    t: Real[ArrayLike, "*patterns outputs"],
    activation: Activation = "relu",
    loss: str = "squared",
    weight: Shaped[ArrayLike, "#*patterns"] = 1.0,
    dropout: Dropout | None = None,
) -> Params:
    """∂J/∂w, which is −δ_j y_i for the weight from unit i to unit j.

    Output units have δ_k = (t_k − z_k) f′(net_k), or t_k − z_k under cross-entropy.
    Hidden units have δ_j = f′(net_j) Σ_k w_kj δ_k.

    Args:
        params: The layers, as from `init`.
        x: One pattern, or a matrix with one in each row.
        t: The target outputs of each pattern. Under cross-entropy, they must sum to 1.
        activation: f: "relu", "tanh", "sigmoid", or a function that acts on each unit alone.
        loss: "squared" or "cross-entropy".
        weight: The weight of each pattern, or one for all.
        dropout: For each hidden layer, a factor on each unit's output; 0 silences the unit.

    Returns:
        The gradient of `loss`, in the shape of `params`.

    Example:
        The output is 7, so δ = 5 − 7:

        >>> params = (mlp.Layer(np.array([[1.0], [2.0]]), np.zeros(1)),)
        >>> (gradient,) = mlp.backprop(params, np.array([1.0, 3.0]), np.array([5.0]))
        >>> gradient.weights.tolist(), gradient.bias.tolist()
        ([[2.0], [6.0]], [2.0])
    """
    *hidden_layers, outputs = responses(params, x, activation, loss, dropout)
    gradient = []

    # δ_k = (t_k − z_k) f′(net_k)
    delta = (jnp.asarray(t) - outputs.output) * outputs.slope * jnp.expand_dims(weight, -1)
    for hidden, following in zip(hidden_layers[::-1], params[:0:-1], strict=True):
        gradient.append(_layer_gradient(hidden.output, delta))
        # δ_j = f′(net_j) Σ_k w_kj δ_k
        delta = hidden.slope * jnp.inner(delta, following.weights, precision=_precision())
    gradient.append(_layer_gradient(jnp.asarray(x), delta))
    return tuple(gradient[::-1])


class Signals(NamedTuple):
    """What the units of one layer did with a pattern.

    Attributes:
        net: w · y + b, where y is the output of the layer before, or the pattern.
        output: f(net); in the last layer under cross-entropy, softmax(net).
        sensitivity: δ = −∂J/∂net. The weight from unit i to unit j changes by η δ_j y_i.

    Example:
        >>> (layer,) = mlp.signals((mlp.Layer(np.ones((1, 1)), np.zeros(1)),), [2.0], [3.0])
        >>> layer.sensitivity.tolist()
        [1.0]
    """

    net: Float[Array, "*patterns units"]
    output: Float[Array, "*patterns units"]
    sensitivity: Float[Array, "*patterns units"]


@formula
def signals(
    params: Params,
    x: Real[ArrayLike, "*patterns inputs"],
    t: Real[ArrayLike, "*patterns outputs"],
    activation: Activation = "relu",
    loss: str = "squared",
) -> tuple[Signals, ...]:
    """Every term of the update rule: what `backprop` computes on its way.

    Args:
        params: The layers, as from `init`.
        x: One pattern, or a matrix with one in each row.
        t: The target outputs of each pattern.
        activation: f: "relu", "tanh", "sigmoid", or a function that acts on each unit alone.
        loss: "squared" or "cross-entropy".

    Returns:
        The `Signals` of each layer, from the first hidden one to the outputs.

    Example:
        The output's δ is 5 − 6, and the hidden unit gets that through its weight of 3:

        >>> params = [mlp.Layer(np.array([[weight]]), np.zeros(1)) for weight in (2.0, 3.0)]
        >>> hidden, output = mlp.signals(params, [1.0], [5.0])
        >>> [float(term[0]) for term in (*hidden, *output)]
        [2.0, 2.0, -3.0, 6.0, 6.0, -1.0]
    """

    def sensitivities(x: Array, t: Array) -> tuple[Units, ...]:
        """A bias is a weight whose input is 1, so its gradient is −δ."""
        return tuple(-layer.bias for layer in backprop(params, x, t, activation, loss))

    layers = responses(params, x, activation, loss)
    patterns = layers[-1].net.shape[:-1]
    for _ in patterns:
        sensitivities = jax.vmap(sensitivities)
    deltas = sensitivities(jnp.asarray(x), jnp.broadcast_to(jnp.asarray(t), layers[-1].net.shape))
    return tuple(
        Signals(layer.net, layer.output, delta) for layer, delta in zip(layers, deltas, strict=True)
    )


class Response(NamedTuple):
    """Of one layer. `slope` is ∂output/∂net; under cross-entropy, the last layer's cancels."""

    net: Units
    output: Units
    slope: Units | float


def responses(
    params: Params,
    x: Real[ArrayLike, "*patterns inputs"],
    activation: Activation,
    loss: str,
    dropout: Dropout | None = None,
) -> list[Response]:
    """The forward pass: what each layer makes of the patterns."""
    check_choice("loss", loss, LOSSES)
    if not callable(activation):
        check_choice("activation", activation, ACTIVATIONS)
    y = jnp.asarray(x)
    n_inputs = len(params[0].weights)
    if y.shape[-1:] != (n_inputs,):
        raise ValueError(f"the network has {n_inputs} inputs, but x has shape {y.shape}")

    def net_of(layer: Layer, y: Array) -> Units:
        return jnp.matmul(y, layer.weights, precision=_precision()) + layer.bias

    layers = []
    for number, layer in enumerate(params[:-1]):
        net, y, slope = _response(activation, net_of(layer, y))
        if dropout is not None:
            y *= dropout[number]
            slope *= dropout[number]
        layers.append(Response(net, y, slope))

    net = net_of(params[-1], y)
    if loss == "squared":
        return [*layers, _response(activation, net)]
    # As the exponential of what the loss needs, the softmax is computed once for both.
    return [*layers, Response(net, jnp.exp(jax.nn.log_softmax(net)), 1.0)]


def _response(activation: Activation, net: Units) -> Response:
    if isinstance(activation, str):
        y = ACTIVATIONS[activation].f(net)
        return Response(net, y, ACTIVATIONS[activation].slope(y))
    # Only f′ comes from autodiff.
    y, slope = jax.jvp(activation, (net,), (jnp.ones_like(net),))
    if jnp.shape(y) != net.shape:
        raise ValueError(
            f"an activation must act on each unit alone, but it made {jnp.shape(y)} of {net.shape}"
        )
    return Response(net, y, slope)


def _layer_gradient(
    y: Real[Array, "*patterns inputs"], delta: Float[Array, "*patterns units"]
) -> Layer:
    if y.ndim == 1:
        return Layer(weights=jnp.outer(y, -delta), bias=-delta)
    return Layer(weights=-jnp.matmul(y.T, delta, precision=_precision()), bias=-delta.sum(0))


def _precision() -> str:
    """Full, unless the user has set JAX's: an accelerator's default keeps only three digits."""
    return jax.default_matmul_precision.value or "highest"
