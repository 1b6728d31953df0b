"""What a JAX user takes for granted, in every family and in the estimators around them."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.sharding import NamedSharding, PartitionSpec

import jaxnb
from jaxnb import Dataset, bayesnet, mlp, naive_bayes, parallel, selection, tree
from jaxnb.runtime.threads import in_threads
from tests import tables

CASES = {
    "tree": (tree, tree.Config(penalty=0.01)),
    "naive-bayes": (naive_bayes, naive_bayes.Config()),
    "gaussian": (naive_bayes, naive_bayes.Config(numeric="gaussian", selection=None)),
    "mlp": (mlp, mlp.Config((8,), "tanh", protocol="batch", max_epochs=9, weight_decay=0.01)),
    "bayes-net": (bayesnet, bayesnet.Config()),
}
each_case = pytest.mark.parametrize("case", CASES)
KEY = jax.random.key(0)
DATA = tables.dataset(0)


def fitted(case, data=DATA):
    family, config = CASES[case]
    return family.fit(config, data, KEY)


def shares(case, data=DATA):
    return CASES[case][0].predict_proba(fitted(case, data), data.x)


def in_float64(data):
    return replace(data, x=np.asarray(data.x, float), weight=np.asarray(data.weight, float))


@each_case
def test_strict_promotion_and_debug_nans(case):
    expected = shares(case)
    with (
        jax.numpy_rank_promotion("raise"),
        jax.numpy_dtype_promotion("strict"),
        jax.debug_nans(True),
    ):
        np.testing.assert_array_equal(shares(case), expected)


@each_case
def test_float64_gives_float64_and_gradients_that_equal_differences(case):
    """Row 0 is absent, as a held-out row is, so its weight can only rise."""
    with jax.enable_x64():
        data = in_float64(DATA)
        weight = np.append(0, data.weight[1:] + 0.01 * np.sin(np.arange(119)) ** 2)

        def score(weight):
            p = shares(case, replace(data, weight=weight))
            assert p.dtype == np.float64
            return (p[:, 0] * np.cos(np.arange(120))).sum()

        floats = [one for one in jax.tree.leaves(fitted(case, data)) if one.dtype.kind == "f"]
        assert {one.dtype for one in floats} == {np.dtype(float)}
        with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
            gradient = jax.grad(score)(jnp.asarray(weight))
        # A row that appears also moves thresholds, and shows levels and missing values.
        rows = [0, 1, 2] if case == "gaussian" else np.flatnonzero(weight > 0.5)[:3]
        for row in rows:
            difference = (score(weight + 1e-7 * (np.arange(120) == row)) - score(weight)) / 1e-7
            assert gradient[row] == pytest.approx(float(difference), rel=1e-3, abs=1e-6)


def test_a_float64_tree_tells_apart_what_float32_cannot():
    with jax.enable_x64():
        x = 1 + 1e-12 * np.arange(8.0)[:, None]
        y = np.arange(8) // 4
        model = tree.fit(tree.Config(), Dataset.from_arrays(x, y, n_classes=2))
        assert tree.predict(model, x).tolist() == y.tolist()


@each_case
def test_rows_sharded_along_an_explicit_axis(case):
    mesh = jax.make_mesh((4,), ("rows",))
    sharded = jax.device_put(DATA, NamedSharding(mesh, PartitionSpec("rows")))
    with jax.set_mesh(mesh):
        found = shares(case, sharded)
    assert found.sharding.spec[0] == "rows"
    np.testing.assert_allclose(found, shares(case), atol=1e-5)


@each_case
def test_export_for_any_number_of_rows(case):
    family, _ = CASES[case]
    model = fitted(case)
    rows = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("rows"), 6), jnp.float32)
    exported = jax.export.export(jax.jit(lambda x: family.predict_proba(model, x)))(rows)
    x = np.tile(DATA.x, (3, 1))[:257]
    np.testing.assert_allclose(exported.call(x), np.tile(shares(case), (3, 1))[:257], atol=1e-5)


def test_selection_and_parallel_under_a_mesh_with_strict_promotion():
    masks = selection.fold_masks(KEY, DATA.y, 3)
    family, config = CASES["gaussian"]
    expected = selection.cross_validate(family, config, DATA, masks)
    mesh = jax.make_mesh((2,), ("data",))
    with jax.set_mesh(mesh), jax.numpy_rank_promotion("raise"):
        data = jax.device_put(DATA, NamedSharding(mesh, PartitionSpec("data")))
        masks = selection.fold_masks(KEY, data.y, 3)
        found = [one.cross_validate(family, config, data, masks) for one in (selection, parallel)]
        model = parallel.fit(family, config, data)
        assert len(model.mean.sharding.device_set) == 2
        found.append(family.predict_proba(model, data.x))
    for one, wanted in zip(found, (expected, expected, shares("gaussian")), strict=True):
        np.testing.assert_allclose(one, wanted, atol=1e-4)


@pytest.mark.parametrize(
    ("family", "config", "name"),
    [
        (mlp, mlp.Config(optimizer=optax.adam(0.1)), "learning_rate"),
        (mlp, mlp.Config(), "momentum"),
        (tree, tree.Config(prune=None), "penalty"),
        (tree, tree.Config(), "validation_fraction"),
        (naive_bayes, naive_bayes.Config(selection=None), "penalty"),
        (naive_bayes, naive_bayes.Config(estimate="mle"), "alpha"),
        (bayesnet, bayesnet.Config(structure="aode"), "penalty"),
    ],
)
def test_a_search_refuses_an_option_without_effect(family, config, name):
    masks = selection.fold_masks(KEY, DATA.y, 3)
    with pytest.raises(ValueError, match=f"{name} has no effect"):
        selection.search(family, config, {name: [0.1, 0.5]}, DATA, masks, KEY)


def test_depth_is_an_ordinary_value_in_a_grid():
    masks = selection.fold_masks(KEY, DATA.y, 3)
    result = selection.search(tree, tree.Config(), {"max_depth": [0, 2, None]}, DATA, masks)
    alone = selection.cross_validate(tree, tree.Config(max_depth=2), DATA, masks)
    np.testing.assert_allclose(result.scores[1], alone)
    assert len(np.unique(result.scores.mean(1))) == 3
    assert result.best.max_depth in (2, None)


def test_worker_threads_have_the_callers_device_and_mesh():
    def seen(_):
        return jax.default_device.value, jax.sharding.get_abstract_mesh().axis_names

    with jax.default_device(jax.devices()[2]):
        assert set(in_threads(seen, range(2))) == {(jax.devices()[2], ())}
    with jax.set_mesh(jax.make_mesh((2,), ("data",))):
        assert set(in_threads(seen, range(2))) == {(None, ("data",))}


@pytest.mark.parametrize("devices", [None, "all"])
def test_an_estimator_in_a_strict_program_with_a_mesh(penguins, devices):
    model = jaxnb.NaiveBayesClassifier(devices=devices)
    expected = jaxnb.NaiveBayesClassifier().fit(*penguins).predict(penguins[0])
    mesh = jax.make_mesh((2,), ("data",), devices=jax.devices()[2:])
    with jax.set_mesh(mesh), jax.numpy_rank_promotion("raise"), jax.debug_nans(True):
        assert (model.fit(*penguins).predict(penguins[0]) == expected).mean() > 0.98
