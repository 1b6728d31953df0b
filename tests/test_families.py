"""The contract that every family's functional core keeps."""

import subprocess
import sys
from dataclasses import replace

import chex
import jax
import numpy as np
import pytest

from jaxnb import Dataset, bayesnet, mlp, naive_bayes, tree
from tests import tables

FAMILIES = {
    bayesnet: (bayesnet.Config(), "alpha"),
    tree: (tree.Config(), "penalty"),
    naive_bayes: (naive_bayes.Config(), "alpha"),
    mlp: (mlp.Config((8,), max_epochs=5), "learning_rate"),
}
each_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
KEY = jax.random.key(0)


def fit_and_predict(family):
    return lambda config, data: family.predict_proba(family.fit(config, data, KEY), data.x)


@each_family
def test_a_new_number_or_weight_does_not_retrace(family):
    config, number = FAMILIES[family]
    chex.clear_trace_counter()
    run = jax.jit(chex.assert_max_traces(fit_and_predict(family), n=1))
    results = [
        run(replace(config, **{number: value}), tables.dataset(0).masked(np.arange(120) >= skip))
        for value, skip in ((0.02, 0), (2, 0), (np.float32(0.02), 30))
    ]
    assert not np.allclose(results[0], results[1])
    assert not np.allclose(results[0], results[2])


@each_family
def test_vmap_over_tables_equals_a_loop(family):
    config, _ = FAMILIES[family]
    each = [tables.dataset(seed) for seed in range(3)]
    together = jax.jit(jax.vmap(fit_and_predict(family), (None, 0)))(
        config, jax.tree.map(lambda *a: np.stack(a), *each)
    )
    np.testing.assert_allclose(
        together, [fit_and_predict(family)(config, data) for data in each], atol=1e-3
    )
    np.testing.assert_allclose(together.sum(-1), 1, atol=1e-5)


@each_family
def test_fit_is_pure_and_traces_with_64_bit_numbers(family):
    def run(x, y):
        data = Dataset.from_arrays(x, y, n_classes=3, n_levels=(0, 3, 40))
        return fit_and_predict(family)(FAMILIES[family][0], data)

    with jax.enable_x64():
        for rows in (100, 70_000):
            assert "callback" not in str(
                jax.make_jaxpr(run)(np.zeros((rows, 3)), np.zeros(rows, int))
            )


@each_family
def test_the_wrong_width_is_refused(family):
    model = family.fit(FAMILIES[family][0], tables.dataset(0), KEY)
    with pytest.raises(ValueError, match=r"shape \(rows, 6\), not \(4, 5\)"):
        family.predict_proba(model, np.zeros((4, 5)))


def test_importing_the_core_is_light_and_changes_nothing():
    code = f"""
import sys, jaxnb
assert "jax" not in sys.modules
import jax
before = dict(jax.config.values)
import jaxnb.selection, {", ".join(family.__name__ for family in FAMILIES)}
assert all(jax.config.values[name] == value for name, value in before.items())
assert not jax.live_arrays()
assert not {{"sklearn", "polars", "pandas", "matplotlib"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("family", [naive_bayes, bayesnet, mlp], ids=lambda family: family.__name__)
def test_derivatives_through_a_fit_equal_differences(family):
    (config, name), data = FAMILIES[family], tables.dataset(0)
    config = (
        replace(config, protocol="batch", optimizer="sgd", activation="tanh")
        if family is mlp
        else config
    )

    def share(value):
        return fit_and_predict(family)(replace(config, **{name: value}), data)[0, 0]

    slope = (jax.jacfwd if family is mlp else jax.grad)(share)(0.5)
    assert slope == pytest.approx(float(share(0.51) - share(0.49)) / 0.02, rel=0.02)


@each_family
def test_a_dataset_in_place_of_rows_is_named(family):
    model = family.fit(FAMILIES[family][0], data := tables.dataset(0), KEY)
    with pytest.raises(ValueError, match=r"pass data\.x"):
        family.predict_proba(model, data)


@each_family
def test_a_batch_of_models_is_named_where_one_is_expected(family):
    model = family.fit(FAMILIES[family][0], data := tables.dataset(0), KEY)
    with pytest.raises(ValueError, match=r"shape \(2,\).*vmap"):
        family.predict_proba(jax.tree.map(lambda array: np.stack([array] * 2), model), data.x)


@each_family
def test_a_dataset_without_labels_is_named(family):
    with pytest.raises(ValueError, match="no labels"):
        family.fit(FAMILIES[family][0], Dataset.from_arrays(np.eye(3)), KEY)


@each_family
@pytest.mark.parametrize("n_levels", [(0, 0), (3, 3)])
def test_a_model_has_no_empty_array(family, n_levels):
    """Orbax refuses those."""
    data = tables.dataset(0, n_levels=n_levels)
    config = replace(FAMILIES[family][0], flag_holes=False) if family is mlp else family.Config()
    assert all(leaf.size for leaf in jax.tree.leaves(jax.eval_shape(family.fit, config, data, KEY)))


@each_family
def test_an_export_that_takes_a_model_can_be_serialised(family):
    model = family.fit(FAMILIES[family][0], data := tables.dataset(0), KEY)
    exported = jax.export.export(jax.jit(family.predict_proba))(model, data.x)
    shares = jax.export.deserialize(exported.serialize()).call(model, data.x)
    np.testing.assert_allclose(shares, family.predict_proba(model, data.x), atol=1e-6)


def test_an_export_that_takes_a_network_can_be_serialised():
    network = bayesnet.Network(
        ([0.8, 0.2], [[0.75, 0.25], [0, 1.0]]), bayesnet.Graph((2, 2), ((), (0,)))
    )
    exported = jax.export.export(bayesnet.log_evidence)(network, np.array([-1, 1]))
    found = jax.export.deserialize(exported.serialize()).call(network, np.array([-1, 1]))
    assert np.exp(found) == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("family", "formula"),
    [
        (mlp, "jaxnb.mlp.descent.backprop"),
        (tree, "jaxnb.tree.criterion.gain"),
        (naive_bayes, "jaxnb.naive_bayes.model.column_gain"),
    ],
)
def test_a_fit_runs_the_public_formula(family, formula, monkeypatch):
    module, name = formula.rsplit(".", 1)
    assert getattr(sys.modules[module], name) is getattr(family, name)
    monkeypatch.setattr(formula, lambda *_: 1 / 0)
    data = tables.dataset(0, rows=37)  # a shape that no other test has traced
    with pytest.raises(ZeroDivisionError):
        jax.eval_shape(family.fit, family.Config(), data, KEY)
