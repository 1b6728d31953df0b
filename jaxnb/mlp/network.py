"""The network, its loss and backpropagation.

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
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int, Real, Shaped

from jaxnb.core.conventions import formula
from jaxnb.core.options.checks import check_choice, check_integer
from jaxnb.kernels.gathers import take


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
_SILENT = -1e30  # a net that softmax turns into 0; unlike −∞, it can be multiplied by a target of 0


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

    def draw_layer(key: Array, fan_in: int, n_units: int) -> Layer:
        drawn = jax.random.uniform(key, (fan_in + 1, n_units), minval=-1, maxval=1)
        scaled = drawn / math.sqrt(fan_in)
        return Layer(weights=scaled[:-1], bias=scaled[-1])

    keys = jax.random.split(key, len(sizes) - 1)
    return tuple(draw_layer(key, *shape) for key, shape in zip(keys, pairwise(sizes), strict=True))


def init_padded(key: Array, sizes: Sequence[Int[ArrayLike, ""]], room: Sequence[int]) -> Params:
    """`init(key, sizes)` for sizes that are data, padded with zeros to the sizes in `room`.

    Element i of a draw depends only on the key and on i, so a longer draw starts with a shorter.
    """
    shapes = list(pairwise(room))
    most = max((fan_in + 1) * n_units for fan_in, n_units in shapes)
    draw = partial(jax.random.uniform, shape=(most,), minval=-1, maxval=1)
    draws = jax.vmap(draw)(jax.random.split(key, len(shapes)))

    def pick_layer(number: int, fan_in: ArrayLike, n_units: ArrayLike) -> Layer:
        source = jnp.arange(shapes[number][0])[:, None]
        unit = jnp.arange(shapes[number][1])

        def from_source(source: ArrayLike) -> Float[Array, "... units"]:
            drawn = take(draws[number], source * n_units + unit)
            return jnp.where(unit < n_units, drawn / jnp.sqrt(fan_in), 0)

        weights = jnp.where(source < fan_in, from_source(source), 0)
        return Layer(weights, bias=from_source(fan_in))

    return tuple(pick_layer(number, *shape) for number, shape in enumerate(pairwise(sizes)))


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
    return feed(params, x, activation, loss).z


@formula
def loss(
    params: Params,
    x: Real[ArrayLike, "*patterns inputs"],
    t: Real[ArrayLike, "*patterns outputs"],
    activation: Activation = "relu",
    loss: str = "squared",
    weight: Shaped[ArrayLike, "#*patterns"] = 1.0,
) -> Float[Array, ""]:
    """J(w) = ½ Σ (t_k − z_k)², or the cross-entropy −Σ t_k ln z_k.

    Args:
        params: The layers, as from `init`.
        x: One pattern, or a matrix with one in each row.
        t: The target outputs of each pattern.
        activation: f: "relu", "tanh", "sigmoid", or a function that acts on each unit alone.
        loss: "squared" or "cross-entropy".
        weight: The weight of each pattern, or one for all.

    Returns:
        The weighted sum of the patterns' J.

    Example:
        The output is 7, and ½ (5 − 7)² = 2:

        >>> params = (mlp.Layer(np.array([[1.0], [2.0]]), np.zeros(1)),)
        >>> float(mlp.loss(params, np.array([1.0, 3.0]), np.array([5.0])))
        2.0
    """
    return feed(params, x, activation, loss).loss(t, weight)


@formula
def backprop(
    params: Params,
    x: Real[ArrayLike, "*patterns inputs"],
    t: Real[ArrayLike, "*patterns outputs"],
    activation: Activation = "relu",
    loss: str = "squared",
    weight: Shaped[ArrayLike, "#*patterns"] = 1.0,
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

    Returns:
        The gradient of `loss`, in the shape of `params`.

    Example:
        The output is 7, so δ = 5 − 7:

        >>> params = (mlp.Layer(np.array([[1.0], [2.0]]), np.zeros(1)),)
        >>> (gradient,) = mlp.backprop(params, np.array([1.0, 3.0]), np.array([5.0]))
        >>> gradient.weights.tolist(), gradient.bias.tolist()
        ([[2.0], [6.0]], [2.0])
    """
    return feed(params, x, activation, loss).gradient(t, weight)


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
    fed = feed(params, x, activation, loss)
    deltas = fed.sensitivities(t, 1.0)
    return tuple(
        Signals(layer.net, layer.output, delta)
        for layer, delta in zip(fed.layers, deltas, strict=True)
    )


class Dropout(NamedTuple):
    """Each hidden unit is silenced with the chance `rate`, and the others make up for it."""

    rate: ArrayLike
    key: Array

    def factors(self, layer: int, like: Units) -> Units:
        draws = jax.random.uniform(jax.random.fold_in(self.key, layer), like.shape, like.dtype)
        return jnp.where(draws < self.rate, 0, 1 / (1 - self.rate)).astype(like.dtype)


class _Response(NamedTuple):
    """Of one layer. `slope` is ∂output/∂net; under cross-entropy, the last layer's cancels."""

    net: Units
    output: Units
    slope: Units | float


class ForwardPass(NamedTuple):
    """What the units did with some patterns: all that J and ∂J/∂w need, besides the targets."""

    params: Params
    is_squared: bool
    x: Real[Array, "*patterns inputs"]
    layers: list[_Response]

    @property
    def net(self) -> Float[Array, "*patterns outputs"]:
        return self.layers[-1].net

    @property
    def z(self) -> Float[Array, "*patterns outputs"]:
        return self.layers[-1].output

    def loss(
        self, t: Real[ArrayLike, "*patterns outputs"], weight: Shaped[ArrayLike, "#*patterns"]
    ) -> Float[Array, ""]:
        t = jnp.asarray(t)
        terms = (t - self.z) ** 2 / 2 if self.is_squared else -jax.nn.log_softmax(self.net) * t
        return (terms * jnp.expand_dims(weight, -1)).sum()

    def sensitivities(
        self, t: Real[ArrayLike, "*patterns outputs"], weight: Shaped[ArrayLike, "#*patterns"]
    ) -> list[Float[Array, "..."]]:
        """δ of each layer, times the pattern's weight."""
        *hidden_layers, last = self.layers
        deltas = [(jnp.asarray(t) - self.z) * last.slope * jnp.expand_dims(weight, -1)]
        for hidden, following in zip(hidden_layers[::-1], self.params[:0:-1], strict=True):
            handed_back = jnp.inner(deltas[-1], following.weights, precision=_precision())
            deltas.append(hidden.slope * handed_back)
        return deltas[::-1]

    def gradient(
        self, t: Real[ArrayLike, "*patterns outputs"], weight: Shaped[ArrayLike, "#*patterns"]
    ) -> Params:
        inputs = [self.x, *(layer.output for layer in self.layers[:-1])]
        return tuple(map(_layer_gradient, inputs, self.sensitivities(t, weight)))


def feed(
    params: Params,
    x: Real[ArrayLike, "*patterns inputs"],
    activation: Activation,
    loss: str,
    n_outputs: Int[ArrayLike, ""] | None = None,
    dropout: Dropout | None = None,
) -> ForwardPass:
    """Output units beyond the first `n_outputs` are padding: they emit 0, and learn nothing."""
    check_choice("loss", loss, LOSSES)
    if not callable(activation):
        check_choice("activation", activation, ACTIVATIONS)
    x = y = jnp.asarray(x)
    n_inputs = len(params[0].weights)
    if y.shape[-1:] != (n_inputs,):
        raise ValueError(f"the network has {n_inputs} inputs, but x has shape {y.shape}")

    def net_of(layer: Layer, y: Array) -> Units:
        return jnp.matmul(y, layer.weights, precision=_precision()) + layer.bias

    layers = []
    for number, layer in enumerate(params[:-1]):
        net, y, slope = _response(activation, net_of(layer, y))
        if dropout is not None:
            factors = dropout.factors(number, y)
            y *= factors
            slope *= factors
        layers.append(_Response(net, y, slope))

    net = net_of(params[-1], y)
    if loss == "squared":
        last = _response(activation, net)
        last = last._replace(output=up_to(n_outputs, last.output, 0))
    else:
        net = up_to(n_outputs, net, _SILENT)
        last = _Response(net, jax.nn.softmax(net), 1.0)
    return ForwardPass(params, loss == "squared", x, [*layers, last])


def _response(activation: Activation, net: Units) -> _Response:
    if isinstance(activation, str):
        y = ACTIVATIONS[activation].f(net)
        return _Response(net, y, ACTIVATIONS[activation].slope(y))
    # Only f′ comes from autodiff.
    y, slope = jax.jvp(activation, (net,), (jnp.ones_like(net),))
    if jnp.shape(y) != net.shape:
        raise ValueError(
            f"an activation must act on each unit alone, but it made {jnp.shape(y)} of {net.shape}"
        )
    return _Response(net, y, slope)


def up_to(
    n_units: Int[ArrayLike, ""] | None, values: Float[Array, "*patterns units"], padding: float
) -> Float[Array, "*patterns units"]:
    """The values of the first `n_units`, and `padding` for the rest. None stands for all."""
    if n_units is None:
        return values
    return jnp.where(np.arange(values.shape[-1]) < n_units, values, padding)


def _layer_gradient(
    y: Real[Array, "*patterns inputs"], delta: Float[Array, "*patterns units"]
) -> Layer:
    if y.ndim == 1:
        return Layer(weights=jnp.outer(y, -delta), bias=-delta)
    return Layer(weights=jnp.matmul(y.T, -delta, precision=_precision()), bias=-delta.sum(0))


def _precision() -> str:
    """Full, unless the user has set JAX's: an accelerator's default keeps only three digits."""
    return jax.default_matmul_precision.value or "highest"
