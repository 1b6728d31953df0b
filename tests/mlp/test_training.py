from dataclasses import replace

import chex
import jax
import numpy as np
import optax
import pytest

from jaxnb import Dataset, mlp, selection
from tests import tables

KEY = jax.random.key(0)
PLAIN = mlp.Config(
    (5,),
    "tanh",
    optimizer="sgd",
    learning_rate=0.1,
    weight_decay=0,
    max_epochs=1,
    early_stopping=False,
)


def assert_same(first, second, atol=1e-6):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=atol), first, second)


def untrained(config, data):
    """The first weights, the rows as the network's inputs, and their targets."""
    model = mlp.fit(replace(config, learning_rate=0), data, KEY)
    return model.params, model.inputs.encode(data.x), np.eye(3)[data.y]


@pytest.mark.parametrize("options", [{"protocol": "batch"}, {"batch_size": 500}], ids=str)
def test_a_batch_step_is_the_mean_of_the_patterns_steps(options):
    config = replace(PLAIN, **options)
    data = tables.dataset(0)
    params, x, t = untrained(config, data)

    def mean_step(weights, gradients):
        return weights - 0.1 * np.average(gradients, 0, data.weight)

    gradients = jax.vmap(lambda x, t: mlp.backprop(params, x, t, "tanh", config.loss))(x, t)
    shares = data.weight / data.weight.sum()
    model = mlp.fit(config, data, KEY)
    assert_same(model.params, jax.tree.map(mean_step, params, gradients))
    assert_same(model.loss_curve[0], mlp.loss(params, x, t, "tanh", config.loss, shares))


def test_momentum_and_weight_decay_follow_their_formulas():
    config = replace(PLAIN, protocol="batch", momentum=0.5, weight_decay=0.2, max_epochs=3)
    data = tables.dataset(0)
    params, x, t = untrained(config, data)
    shares = data.weight / data.weight.sum()

    def next_change(last, gradient, weights):
        is_bias = weights.ndim == 1
        decay = 0 if is_bias else 0.2 * weights
        return 0.5 * last - 0.1 * (gradient + decay)

    change = jax.tree.map(np.zeros_like, params)
    for _ in range(3):
        gradient = jax.grad(mlp.loss)(params, x, t, "tanh", config.loss, shares)
        change = jax.tree.map(next_change, change, gradient, params)
        params = jax.tree.map(np.add, params, change)
    assert_same(mlp.fit(config, data, KEY).params, params)


def test_online_training_in_chunks_equals_one_pass():
    config = replace(PLAIN, protocol="online", optimizer="adam", learning_rate=0.01)
    data = tables.dataset(0)
    row = np.arange(120)
    model = mlp.fit(config, data.masked(row < 1), KEY)
    for start, end in ((1, 50), (50, 120)):
        chunk = data.masked((start <= row) & (row < end))
        model = mlp.update(config, model, chunk, jax.random.key(start))

    whole = mlp.fit(config, data, KEY)
    assert_same(model.params, whole.params)
    assert_same(model.inputs.moments, whole.inputs.moments)
    _, standardised_at_once, _ = untrained(replace(PLAIN, protocol="batch"), data)
    assert_same(whole.inputs.encode(data.x), standardised_at_once, atol=1e-5)


@pytest.mark.parametrize("protocol", ["minibatch", "stochastic", "batch", "online"])
def test_absent_rows_have_no_influence_and_weights_do(protocol):
    config = replace(PLAIN, protocol=protocol, max_epochs=30, learning_rate=0.05)
    data = tables.dataset(0)
    model = mlp.fit(config, data, KEY)

    is_absent = data.weight == 0
    spoilt_x = jax.numpy.where(is_absent[:, None], 1e30, data.x)
    spoilt = replace(data, x=spoilt_x, y=(data.y + is_absent) % 3)
    assert_same(model.params, mlp.fit(config, spoilt, KEY).params, atol=0)

    def share_of_class_0(model):
        return mlp.predict_proba(model, data.x)[:, 0].mean()

    tilt = np.where(data.y == 0, 1, 0.05).astype(np.float32)
    tilted = mlp.fit(config, replace(data, weight=data.weight * tilt), KEY)
    assert share_of_class_0(tilted) > share_of_class_0(model) + 0.2


def test_inputs_are_standardised_one_hot_and_flagged_by_the_training_rows():
    x = np.array([[2**23 + 1, 0, 5], [2**23 + 3, 2, 5], [np.nan, 2, 5], [1e9, 1, np.nan]])
    data = Dataset.from_arrays(x, [0, 1, 1, 0], [1, 1, 1, 0], n_classes=2, n_levels=(0, 3, 0))
    one = 1 / np.sqrt(1 + 1 / 25)  # a standard deviation, smoothly clipped
    expected = [
        [-one, 0, 1, 0, 0, 0, 0, 0],
        [one, 0, 0, 0, 1, 0, 0, 0],
        [0, 0, 0, 0, 1, 1, 0, 0],
        [5, 0, 0, 0, 0, 0, 0, 0],
    ]
    np.testing.assert_allclose(mlp.fit(PLAIN, data, KEY).inputs.encode(data.x), expected, rtol=1e-6)


@pytest.mark.optimised
def test_early_stopping_restores_the_best_weights():
    config = mlp.Config(learning_rate=0.01, patience=5, optimizer=optax.rmsprop)
    data = tables.dataset(0)
    validation = tables.dataset(0, missing=0.5)
    validation = replace(validation, y=np.where(np.arange(120) % 3, validation.y, 0))
    model = mlp.fit(config, data, KEY, validation)
    assert model.best_epoch == np.nanargmin(model.validation_curve) + 1 == model.n_epochs - 5

    own_share = mlp.predict_proba(model, validation.x)[np.arange(120), validation.y]
    validation_loss = np.average(-np.log(own_share), weights=validation.weight)
    assert_same(validation_loss, np.nanmin(model.validation_curve), atol=1e-5)


def test_a_sweep_is_one_program_and_survives_a_member_that_diverges():
    config = replace(PLAIN, activation="relu", max_epochs=20)
    data = tables.dataset(0)
    keys = jax.random.split(KEY, 3)

    def trained(rate, key):
        return mlp.fit(replace(config, learning_rate=rate), data, key)

    models = jax.vmap(trained)(np.array([0.1, 0.01, 1e6], np.float32), keys)
    assert models.diverged.tolist() == [False, False, True]
    assert np.isfinite(jax.vmap(mlp.predict_proba, (0, None))(models, data.x)).all()
    second = jax.tree.map(lambda array: array[1], models.params)
    assert_same(second, trained(0.01, keys[1]).params, atol=1e-5)

    grid = {"learning_rate": [0, 0.1], "weight_decay": [0, 5]}
    masks = selection.fold_masks(KEY, data.y, 3)
    best = selection.search(mlp, config, grid, data, masks, KEY).best
    assert best.learning_rate == np.float32(0.1)
    assert best.weight_decay == 0


@pytest.mark.parametrize("protocol", ["minibatch", "stochastic", "online"])
def test_reverse_mode_through_training_equals_differences(protocol):
    data = tables.dataset(0, rows=40)

    @jax.jit
    def loss(rate, decay, weight):
        config = mlp.Config(
            (4,), "tanh", protocol=protocol, learning_rate=rate, weight_decay=decay, max_epochs=3
        )
        own = replace(data, x=np.asarray(data.x, float), weight=weight * data.weight)
        shares = mlp.predict_proba(mlp.fit(config, own, jax.random.key(0)), data.x)
        return (shares[:, 0] * np.cos(np.arange(40))).sum()

    with jax.enable_x64():
        at = [np.float64(0.02), np.float64(0.1), np.ones(40)]
        slopes = jax.grad(loss, (0, 1, 2))(*at)
        for number, change in enumerate([1e-7, 1e-7, 1e-7 * np.sin(np.arange(40))]):
            moved = [one + change if place == number else one for place, one in enumerate(at)]
            expected = float(loss(*moved) - loss(*at))
            assert np.sum(slopes[number] * change) == pytest.approx(expected, rel=1e-3, abs=1e-13)


def test_a_schedule_is_followed_update_by_update():
    config = mlp.Config((4,), protocol="batch", optimizer="sgd", max_epochs=2, learning_rate=0.1)
    stops = replace(config, max_epochs=5, learning_rate=lambda update: 0.1 * (update < 2))
    models = [mlp.fit(one, tables.dataset(0), jax.random.key(0)) for one in (config, stops)]
    chex.assert_trees_all_close(models[0].params, models[1].params, atol=1e-6)


@pytest.mark.parametrize("batch_size", [120, 16])
def test_an_absent_row_has_the_gradient_of_a_nearly_absent_one(batch_size):
    """Smaller batches are dealt anew once the rows are present, so only the direction holds."""
    data = tables.dataset(0, missing=0)
    sizes = {"batch_size": batch_size, "max_epochs": 20, "learning_rate": batch_size / 1200}
    config = mlp.Config((4,), "tanh", optimizer="sgd", weight_decay=0.0, **sizes)

    def loss(weight):
        model = mlp.fit(config, replace(data, weight=weight), jax.random.key(0))
        return -mlp.predict_log_proba(model, data.x)[np.arange(120), data.y].mean()

    weights = [np.where(np.arange(120) < 40, value, 1).astype(np.float32) for value in (0, 1e-6)]
    (value, at_zero), (_, beside) = map(jax.jit(jax.value_and_grad(loss)), weights)
    assert value == pytest.approx(float(loss(weights[0])), rel=1e-5)
    assert np.corrcoef(at_zero[:40], beside[:40])[0, 1] > 0.8
    if batch_size == 120:
        assert np.linalg.norm(at_zero[:40] - beside[:40]) < 1e-3 * np.linalg.norm(beside[:40])
