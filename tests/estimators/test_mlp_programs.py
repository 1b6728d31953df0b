"""The estimator trains the core's perceptron, on padded rows and a few steps at a time."""

from dataclasses import replace

import jax
import numpy as np
import pytest

from jaxnb import Dataset, MLPClassifier, mlp
from jaxnb.mlp import training
from jaxnb.models.mlp import fitted as host
from tests import tables

KEY = jax.random.key(0)
SHAPES = [
    {"rows": 150, "n_levels": (0, 3, 0, 5, 0, 2), "n_classes": 3},
    {"rows": 40, "n_levels": (0,), "n_classes": 2},
    {"rows": 400, "n_levels": (2,) * 9, "n_classes": 8},
    {"rows": 1010, "n_levels": (0,) * 32, "n_classes": 3, "missing": 0},
]


def fitted(shape, **options):
    x, y, weight = tables.mixed(0, **shape)
    weight += 0.5
    nominal = np.flatnonzero(shape["n_levels"]).tolist()
    options = {"max_epochs": 4, "weight_kind": "counts"} | options
    model = MLPClassifier(categorical=nominal, **options).fit(x, y, weight)
    return model, x, y, weight


def assert_same(first, second):
    assert jax.tree.structure(first) == jax.tree.structure(second)
    for ours, theirs in zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        (SHAPES[0], {"early_stopping": True, "patience": 2, "max_epochs": 60, "batch_size": 7}),
        (SHAPES[2], {"protocol": "batch", "loss": "squared", "activation": "sigmoid"}),
        (SHAPES[3], {}),
        (SHAPES[1], {"protocol": "stochastic", "optimizer": "sgd", "hidden_layer_sizes": ()}),
        (SHAPES[0], {"protocol": "online", "loss": "squared", "hidden_layer_sizes": (9, 5)}),
        (
            {"rows": 2500, "n_levels": (0, 0, 7), "n_classes": 6},
            {"optimizer": "sgd", "momentum": 0.5},
        ),
    ],
)
def test_padding_changes_no_network(shape, options):
    estimator, x, y, weight = fitted(shape, **options)
    model = estimator.model_
    schema = estimator.schema_
    data = Dataset.from_arrays(
        schema.encode(x), y, weight, n_classes=shape["n_classes"], n_levels=schema.n_levels
    )
    config = replace(estimator.config_, momentum=options.get("momentum"))
    expected = mlp.fit(config, data, KEY)
    assert_same(model, host._with_curves_cut(expected, int(expected.n_epochs)))
    np.testing.assert_allclose(
        estimator.predict_proba(x), mlp.predict_proba(expected, data.x), atol=1e-5
    )


def test_new_numbers_and_a_few_more_rows_compile_nothing(compilations):
    model, x, *_ = fitted(SHAPES[0], learning_rate=0.01)
    model.predict(x)
    compilations.clear()
    model, x, *_ = fitted(SHAPES[0] | {"rows": 200}, learning_rate=0.1)
    for n_rows in (1, 7, 200):
        model.predict(x[:n_rows])
    assert compilations == []


def test_a_long_epoch_is_trained_in_several_steps():
    config = mlp.Config((5,), max_epochs=2, batch_size=8, early_stopping=True)
    data = tables.dataset(0)
    problem = training.Problem(config, data, KEY, most_patterns=32)
    run = jax.jit(training.init)(problem)
    step = jax.jit(training.step)
    n_steps = 0
    while not run.is_done:
        run = step(problem, run)
        n_steps += 1
    assert_same(training.finish(problem, run), mlp.fit(config, data, KEY))
    assert n_steps == 2 * 3  # the rows that are present make three steps of an epoch
