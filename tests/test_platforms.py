"""The CPU's and the accelerator's forms: their results, their gradients, and their lowering."""

import re
from collections import Counter
from dataclasses import replace
from functools import partial

import chex
import jax
import numpy as np
import pytest
from jax.extend.mlir import ir
from jax.interpreters import mlir

from jaxnb import Dataset, bayesnet, mlp, naive_bayes, tree
from jaxnb.kernels import batching
from jaxnb.kernels.platform import in_form
from jaxnb.tree.grow.grower import GROWER
from jaxnb.tree.grow.job import bytes_of_growing
from jaxnb.tree.task import tree_task
from tests import tables
from tests.networks import random_network

CASES = {
    "sorted-tree": (tree, tree.Config(penalty=0.001, max_depth=7, max_bins=None)),
    "binned-tree": (
        tree,
        tree.Config(max_depth=7, max_bins=32, splits="multiway", prune="reduced-error"),
    ),
    "naive-bayes": (naive_bayes, naive_bayes.Config(selection="forward", cv=3)),
    "mlp": (mlp, mlp.Config((8,), max_epochs=2, dropout=0.1)),
    "stochastic-mlp": (mlp, mlp.Config((8,), "tanh", protocol="stochastic", max_epochs=1)),
    "bayes-net": (bayesnet, bayesnet.Config()),
}
DATA = tables.dataset(0, rows=2500, fractional=False)


def fit_and_predict(case):
    family, config = CASES[case]
    key = jax.random.key(0)
    return jax.jit(lambda data: family.predict_proba(family.fit(config, data, key), data.x))


def exported(function, platform):
    def of_arrays(x, y, weight):
        return function(Dataset(x, y, weight, 3, tables.N_LEVELS))

    export = jax.export.export(jax.jit(of_arrays), platforms=[platform])
    return export(DATA.x, DATA.y, DATA.weight).mlir_module()


@pytest.mark.parametrize("case", CASES)
def test_both_forms_agree_and_the_accelerators_lowers(case):
    with in_form(False):
        on_a_cpu = fit_and_predict(case)(DATA)
    with in_form(True):
        np.testing.assert_allclose(fit_and_predict(case)(DATA), on_a_cpu, atol=1e-4)
        program = exported(fit_and_predict(case), "tpu")
    assert "xf64" not in program and "callback" not in program
    products = re.findall(r"stablehlo\.dot_general.*", program)
    assert "mlp" in case or all("HIGHEST" in product for product in products)


def asking_depths(program):
    """For each loop or branch that depends on data, how many such loops enclose it."""
    with mlir.make_ir_context():
        module = ir.Module.parse(program)
        functions = {one.name.value: one for one in module.body.operations}

        def is_counted(loop):
            """As a scan is lowered: its condition compares a counter with a constant."""
            *_, test, _ = loop.regions[0].blocks[0].operations
            if test.operation.name != "stablehlo.compare":
                return False
            counter, bound = (one.owner for one in test.operands)
            is_constant = getattr(bound, "name", "") == "stablehlo.constant"
            return is_constant and isinstance(counter, ir.Block)

        def is_settled(branch):
            """As the choice of a platform is lowered: one way, or a constant that picks one."""
            picker = getattr(branch.operands[0].owner, "name", "")
            return len(branch.regions) == 1 or picker == "stablehlo.constant"

        def walk(operation, depth):
            name = operation.operation.name
            if name == "func.call":
                yield from walk(functions[operation.attributes["callee"].value], depth)
            is_loop = name == "stablehlo.while" and not is_counted(operation)
            is_branch = name == "stablehlo.case" and not is_settled(operation)
            if is_loop or is_branch:
                yield name.removeprefix("stablehlo."), depth
            for block in (block for region in operation.regions for block in region.blocks):
                for inner in block.operations:
                    yield from walk(inner, depth + is_loop)

        return Counter(walk(functions["main"], 0))


@pytest.mark.parametrize("case", ["sorted-tree", "binned-tree", "mlp", "stochastic-mlp"])
def test_the_platform_that_is_lowered_for_gets_few_round_trips(case):
    """The loops over levels or epochs have no other inside that depends on data."""
    family, config = CASES[case]
    config = replace(config, max_depth=None) if family is tree else config

    @jax.jit
    def fit(data):
        return jax.tree.leaves(family.fit(config, data, jax.random.key(0)))

    on_a_cpu = asking_depths(exported(fit, "cpu"))
    assert on_a_cpu["while", 1] > 0
    for platform in ("cuda", "tpu"):
        found = asking_depths(exported(fit, platform))
        assert found["while", 1] == found["case", 1] == 0


def boosted(data):
    config = tree.Config(max_depth=4, max_bins=16, penalty=1e-4, leaf_l2=1.0)

    def one_round(predicted, _):
        model = tree.fit_values(config, data, data.y[:, None] - predicted)
        return predicted + tree.predict_values(model, data.x) / 2, None

    return jax.lax.scan(one_round, np.zeros((len(data.y), 1), np.float32), length=3)[0]


def bootstrapped(data):
    def shares(key):
        rows = replace(data, weight=data.weight * jax.random.randint(key, data.y.shape, 0, 3))
        return tree.predict_proba(tree.fit(tree.Config(max_depth=4, penalty=1e-3), rows), data.x)

    return jax.vmap(shares)(jax.random.split(jax.random.key(0), 5))


def searched(data):
    masks = np.arange(len(data.y)) % 3 == np.arange(3)[:, None]
    config = tree.Config(max_depth=4, max_bins=16)
    return tree.penalty_hits(config, np.float32([0, 0.002, 0.02]), data, masks)


BATCHES = [boosted, bootstrapped, searched]


@pytest.mark.parametrize("job", BATCHES)
def test_batches_of_trees_agree_in_both_forms_and_a_bounded_depth_needs_no_round_trip(job):
    """With nominal columns, missing values and surrogates."""
    with in_form(False):
        on_a_cpu = jax.jit(job)(DATA)
    with in_form(True):
        np.testing.assert_allclose(jax.jit(job)(DATA), on_a_cpu, atol=1e-4)
    assert not asking_depths(exported(job, "cuda"))


def test_trees_grow_together_in_groups_that_fit_the_budget(monkeypatch):
    data = tables.dataset(0, fractional=False)
    config = tree.Config(max_depth=3, max_bins=8, max_surrogates=0, prune=None)
    weights = np.random.default_rng(0).poisson(1, (2, 5, 120)).astype(np.float32)
    groups = []
    map_in_groups = batching.map_in_groups

    def in_threes(function, length, group_size):
        groups.append((length, group_size))
        return map_in_groups(function, length, min(group_size, 3))

    def counts(weight):
        return tree.fit(config, replace(data, weight=weight)).nodes.counts

    expected = [[counts(weight) for weight in some] for some in weights]
    monkeypatch.setattr(batching, "map_in_groups", in_threes)
    with in_form(True):
        np.testing.assert_array_equal(jax.vmap(jax.vmap(counts))(weights), expected)
        n_bytes = bytes_of_growing(tree_task(config, data).job)
    assert groups == [(10, batching.ACCELERATOR_BYTES // n_bytes)]


def test_an_accelerators_grower_takes_one_step_for_each_level():
    config = tree.Config(prune=None, max_surrogates=0, max_depth=10, max_features=3)
    n_steps = 0
    with in_form(True):
        job = jax.jit(tree_task)(config, DATA).job
        state = jax.jit(GROWER.init)(job)
        while not state.is_done:
            state = jax.jit(GROWER.step)(job, state)
            n_steps += 1
        model = GROWER.finish(job, state)
    assert int(tree.depth(model)) == n_steps == 10
    assert tree.n_leaves(model) > 150
    np.testing.assert_array_equal(model.nodes.counts, tree.fit(config, DATA).nodes.counts)


@pytest.mark.parametrize(
    ("options", "has_real_targets"),
    [({"splits": "multiway", "penalty": 1e-3}, False), ({"max_bins": 16}, True), ({}, True)],
    ids=["multiway", "binned-values", "sorted-values"],
)
def test_the_order_of_the_sums_changes_no_bit_of_an_accelerators_tree(options, has_real_targets):
    """A GPU scatters in any order. Shuffled rows are scattered in another order here too."""
    data = tables.dataset(0, rows=900)
    targets = np.random.default_rng(0).normal(1e3, 1, (900, 1)).astype(np.float32) + data.y[:, None]
    config = tree.Config(max_depth=6, **options)

    def fitted(order):
        rows, own = jax.tree.map(lambda array: array[order], (data, targets))
        return tree.compact(
            tree.fit_values(config, rows, own) if has_real_targets else tree.fit(config, rows)
        )

    with in_form(True):
        first, second = map(fitted, [np.arange(900), np.random.default_rng(1).permutation(900)])
    assert tree.n_leaves(first) > 20
    jax.tree.map(np.testing.assert_array_equal, first, second)


@pytest.mark.parametrize("job", BATCHES)
def test_no_float_is_added_by_a_scatter_on_a_gpu(job):
    scatters = re.findall(r"(?s)stablehlo\.scatter\"\(.*?stablehlo\.return", exported(job, "cuda"))
    additions = [re.search(r"stablehlo\.add .* : tensor<(\w+)>", one) for one in scatters]
    assert {addition[1] for addition in additions if addition} == {"i32"}


@pytest.mark.parametrize("case", ["binned-tree", "naive-bayes", "mlp", "bayes-net"])
def test_both_forms_agree_under_vmap_and_grad(case):
    family, config = CASES[case]
    config = replace(config, selection="mdl") if family is naive_bayes else config
    data = tables.dataset(0, fractional=False)

    def share(weight):
        model = family.fit(config, replace(data, weight=weight), jax.random.key(0))
        return (family.predict_proba(model, data.x)[:, 0] * np.cos(np.arange(120))).sum()

    weights = np.stack([data.weight, data.weight[::-1]])
    found = []
    for for_accelerator in (False, True):
        with in_form(for_accelerator):
            found.append(jax.jit(jax.vmap(jax.value_and_grad(share)))(weights))
    chex.assert_trees_all_close(*found, atol=1e-4)
    assert np.abs(found[0][1]).max() > 1e-3


def test_the_grower_is_traced_once():
    shapes = []

    def impurity(counts):
        shapes.append(counts.shape)
        return tree.gini(counts)

    def n_traces(for_accelerator):
        shapes.clear()
        config = tree.Config(criterion=partial(impurity), max_surrogates=0)
        with in_form(for_accelerator):
            jax.jit(jax.vmap(lambda weight: tree.fit(config, replace(DATA, weight=weight)))).lower(
                DATA.weight[None]
            )
        return len(shapes)

    assert 0 < n_traces(None) == n_traces(jax.default_backend() != "cpu")


def test_inference_exported_for_every_platform_gives_the_same_answers():
    network = random_network(0)
    evidence = np.random.default_rng(0).integers(-1, 2, (9, 7))
    export = jax.export.export(bayesnet.log_evidence, platforms=["cpu", "cuda", "tpu"])
    exported = export(network, evidence)
    assert "callback" not in exported.mlir_module()
    expected = bayesnet.log_evidence(network, evidence)
    np.testing.assert_allclose(exported.call(network, evidence), expected, rtol=1e-5)


@pytest.mark.parametrize("protocol", ["batch", "stochastic"])
def test_a_perceptron_multiplies_in_full_precision_unless_told_otherwise(protocol):
    params = mlp.init(jax.random.key(0), (2, 5, 3))
    x, t = np.ones((4, 2), np.float32), np.eye(4, 3, dtype=np.float32)
    x, t = (x, t) if protocol == "batch" else (x[0], t[0])

    def products():
        program = jax.jit(lambda *arrays: mlp.backprop(*arrays)).lower(params, x, t).as_text()
        return [line for line in program.splitlines() if "dot_general" in line]

    assert {"HIGHEST" in line for line in products()} == {True}
    with jax.default_matmul_precision("bfloat16"):
        assert {"HIGHEST" in line for line in products()} == {False}
