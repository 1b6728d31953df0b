"""The forms meant for accelerators: their results on the CPU, and their lowering."""

import re
from collections import Counter
from dataclasses import replace

import jax
import numpy as np
import pytest
from jax.extend.mlir import ir
from jax.interpreters import mlir

from jaxnb import Dataset, bayesnet, mlp, naive_bayes, tree
from jaxnb.core.schedule import Schedule
from jaxnb.kernels.platform import in_form
from jaxnb.tree.fitting import fit_on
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
def test_both_forms_agree_and_the_wide_one_lowers(case):
    with in_form(is_wide=False):
        narrow = fit_and_predict(case)(DATA)
    with in_form(is_wide=True):
        np.testing.assert_allclose(fit_and_predict(case)(DATA), narrow, atol=1e-4)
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

        def walk(operation, depth):
            name = operation.operation.name
            if name == "func.call":
                yield from walk(functions[operation.attributes["callee"].value], depth)
            is_loop = name == "stablehlo.while" and not is_counted(operation)
            is_branch = name == "stablehlo.case" and len(operation.regions) > 1
            if is_loop or is_branch:
                yield name.removeprefix("stablehlo."), depth
            for block in (block for region in operation.regions for block in region.blocks):
                for inner in block.operations:
                    yield from walk(inner, depth + is_loop)

        return Counter(walk(functions["main"], 0))


@pytest.mark.parametrize("case", ["sorted-tree", "binned-tree", "mlp", "stochastic-mlp"])
def test_the_platform_that_is_lowered_for_gets_few_round_trips(case, monkeypatch):
    """The loops over levels or epochs have no other inside that depends on data."""
    monkeypatch.delenv("JAXNB_WIDE")
    family, config = CASES[case]
    # A Config of its own, since the variable is read only when a function is traced.
    config = replace(config, max_depth=9) if family is tree else replace(config, patience=7)

    @jax.jit
    def fit(data):
        return jax.tree.leaves(family.fit(config, data, jax.random.key(0)))

    on_a_cpu = asking_depths(exported(fit, "cpu"))
    assert on_a_cpu["while", 1] > 0
    for platform in ("cuda", "tpu"):
        found = asking_depths(exported(fit, platform))
        assert found["while", 1] <= (case == "binned-tree")  # its held-out rows' descent
        assert found["while", 2] == 0
        assert found["case", 1] <= 3


def test_the_wide_grower_takes_one_step_for_each_level():
    class Counting(Schedule):
        def loop(self, loop, *arguments):
            state = self.call(loop.start, *arguments)
            while not state.progress.is_done:
                steps.append(state := self.call(loop.step, *arguments, state))
            return self.call(loop.finish, *arguments, state)

    steps = []
    with in_form(is_wide=True):
        config = tree.Config(prune=None, max_surrogates=0, max_depth=10, max_features=3)
        model = fit_on(Counting(), config, DATA)
    assert int(tree.depth(model)) == len(steps) == 10
    assert tree.n_leaves(model) > 150
    narrow = tree.fit(config, DATA)
    np.testing.assert_array_equal(model.nodes.counts, narrow.nodes.counts)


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
