import chex
import jax
import numpy as np
import pytest

from jaxnb import mlp
from jaxnb.mlp.descent import _dropout


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("sizes", [(3, 2), (5, 4, 3), (4, 6, 5, 6, 3)])
@pytest.mark.parametrize("loss", ["squared", "cross-entropy"])
@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "relu"])
def test_backprop_equals_autodiff(activation, loss, sizes, bits):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(7, sizes[0]))
    t = np.eye(sizes[-1])[rng.integers(sizes[-1], size=7)]
    weight = rng.random(7)

    @jax.jit
    def gradients(x, t, weight):
        params = mlp.init(jax.random.key(0), sizes)
        # With larger biases, no ReLU layer is wholly silent.
        params = tuple(layer._replace(bias=layer.bias + 0.5) for layer in params)
        one_pattern = (params, x[0], t[0], activation, loss)
        all_patterns = (params, x, t, activation, loss, weight)
        return [
            {"one": gradient(*one_pattern), "all": gradient(*all_patterns)}
            for gradient in (mlp.backprop, jax.grad(mlp.loss))
        ]

    with jax.enable_x64(bits == 64):
        by_hand, by_jax = jax.device_get(gradients(x, t, weight))
    assert by_hand["one"][0].weights.itemsize * 8 == bits
    assert np.any(by_hand["all"][0].weights)
    tolerance = 2e-6 if bits == 32 else 1e-14
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=tolerance), by_hand, by_jax)


def test_one_update_by_hand():
    # Both nets are 0, so y = z = 1/2 and f′ = 1/4.
    # Then δ_k = (1 − 1/2) / 4 = 1/8, and δ_j = 2 δ_k / 4 = 1/16.
    params = (
        mlp.Layer(np.array([[1.0], [-0.5]]), np.zeros(1)),
        mlp.Layer(np.array([[2.0]]), np.array([-1.0])),
    )
    x = np.array([1.0, 2.0])
    t = np.ones(1)
    assert mlp.forward(params, x, "sigmoid") == 0.5
    assert mlp.loss(params, x, t, "sigmoid") == 1 / 8
    gradient = mlp.backprop(params, x, t, "sigmoid")
    updated = jax.tree.map(lambda w, slope: w - 0.5 * slope, params, gradient)
    assert [array.ravel().tolist() for array in jax.tree.leaves(updated)] == [
        [1 + 1 / 32, -0.5 + 1 / 16],
        [1 / 32],
        [2 + 1 / 32],
        [-1 + 1 / 16],
    ]


def test_first_weights_are_symmetric_and_scaled_by_fan_in():
    params = mlp.init(jax.random.key(0), (100, 400, 10))
    for layer, bound in zip(params, (0.1, 0.05), strict=True):
        extremes = [layer.weights.min(), layer.weights.max()]
        np.testing.assert_allclose(extremes, [-bound, bound], rtol=0.01)


@pytest.mark.parametrize("loss", ["squared", "cross-entropy"])
def test_an_activation_of_ones_own_and_the_signals_of_each_layer(loss):
    params = mlp.init(jax.random.key(1), (3, 5, 4, 2))
    x, t = np.float32([0.5, -1, 2]), np.float32([0, 1])
    expected = jax.grad(mlp.loss)(params, x, t, jax.nn.gelu, loss)
    chex.assert_trees_all_close(mlp.backprop(params, x, t, jax.nn.gelu, loss), expected, atol=1e-6)

    y = x
    for layer, slope, signals in zip(
        params, expected, mlp.signals(params, x, t, jax.nn.gelu, loss), strict=True
    ):
        np.testing.assert_allclose(signals.net, y @ layer.weights + layer.bias, atol=1e-6)
        np.testing.assert_allclose(np.outer(y, signals.sensitivity), -slope.weights, atol=1e-6)
        y = signals.output
    np.testing.assert_allclose(y, mlp.forward(params, x, jax.nn.gelu, loss))


def test_backprop_through_dropout_equals_autodiff():
    params = mlp.init(jax.random.key(1), (3, 400, 2))
    x, t = np.float32([[0.5, -1, 2], [1, 0, 1]]), np.eye(2, dtype=np.float32)
    factors = _dropout(0.25, jax.random.key(2), 0, (2, 400))
    arguments = (x, t, "tanh", "cross-entropy", 1.0, [factors])
    expected = jax.grad(mlp.loss)(params, *arguments)
    chex.assert_trees_all_close(mlp.backprop(params, *arguments), expected, atol=1e-6)
    assert mlp.loss(params, *arguments) != mlp.loss(params, *arguments[:-1])
    assert np.unique(factors.round(3)).tolist() == pytest.approx([0, 4 / 3], abs=1e-3)
    assert factors.mean() == pytest.approx(1, abs=0.07)
