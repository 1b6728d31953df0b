"""Small and middling tables share a few compiled programs, and padding changes no tree."""

from dataclasses import replace

import jax
import numpy as np
import pytest

from jaxnb import Dataset, TreeClassifier, tree
from jaxnb.models.tree import sizes as host
from tests import tables

SHAPES = [
    {"rows": 150, "n_levels": (0, 3, 0, 5, 0, 2), "n_classes": 3},
    {"rows": 40, "n_levels": (0,), "n_classes": 2},
    {"rows": 300, "n_levels": (2,) * 9, "n_classes": 4},
    {"rows": 900, "n_levels": (0,) * 11 + (14, 3), "n_classes": 3},
]


def fitted(shape, **options):
    x, y, weight = tables.mixed(0, **shape)
    nominal = np.flatnonzero(shape["n_levels"]).tolist()
    model = TreeClassifier(categorical=nominal, **options).fit(x, y, weight)
    model.predict(x)
    return model


def test_new_tables_and_options_compile_nothing(compilations):
    fitted(SHAPES[0])
    compilations.clear()
    for shape in SHAPES[1:]:
        fitted(shape).predict_proba(np.zeros((1, len(shape["n_levels"]))))
    fitted(SHAPES[0], max_depth=3, min_samples_leaf=4, min_gain=0.1)
    assert compilations == []


def test_a_stray_program_would_be_counted(compilations):
    jax.numpy.cbrt(np.ones(17))
    assert compilations


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        (SHAPES[0], {"criterion": "entropy", "prune": "mdl", "penalty": 0.3}),
        (SHAPES[0], {"splits": "multiway", "missing": "informative", "criterion": "gain-ratio"}),
        (SHAPES[2], {"max_surrogates": 2, "max_depth": 4, "loss_matrix": 3 - 3 * np.eye(4)}),
        (SHAPES[3], {"max_features": 4}),
        ({"rows": 1500, "n_levels": (0, 0, 40, 7), "n_classes": 6}, {"max_depth": 6}),
    ],
)
def test_padding_changes_no_tree(shape, options):
    rng = np.random.default_rng(0)
    x, y, weight = tables.mixed(0, fractional=False, **shape)
    n_levels = shape["n_levels"]
    for column in np.flatnonzero(np.greater(n_levels, 12)):
        x[:, column] = (5 * y + rng.integers(9, size=len(y)) ** 2) % n_levels[column]
    options = {"penalty": 0.0} | options
    model = TreeClassifier(categorical=np.flatnonzero(n_levels).tolist(), **options)
    model.fit(x, y, weight)

    schema = model.schema_
    data = Dataset.from_arrays(
        schema.encode(x), y, weight, n_classes=shape["n_classes"], n_levels=schema.n_levels
    )
    assert any(size.holds(host.SizeClass.of(data)) for size in host.SIZE_CLASSES)
    expected = tree.compact(tree.fit(tree.Config(**options), data, jax.random.key(0))).nodes
    nodes = model.model_.nodes
    assert len(nodes.parent) > 5
    jax.tree.map(
        np.testing.assert_array_equal,
        *(replace(n, splits=None, rows=None) for n in (nodes, expected)),
    )
    np.testing.assert_array_equal(nodes.rows[0], np.bincount(y[weight > 0]))
    exists = expected.splits.column >= 0
    np.testing.assert_array_equal(nodes.splits.column, expected.splits.column)
    for name in ("score", "bits", "yes_levels", "seen_levels", "branches", "lower", "upper"):
        ours, theirs = (getattr(one.splits, name)[exists] for one in (nodes, expected))
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4, err_msg=name)


def test_numpy_numbers_are_options_like_any_other(compilations):
    expected = fitted(SHAPES[0], max_depth=7, penalty=0.01).to_text()
    compilations.clear()
    options = {"max_depth": np.int8(7), "max_surrogates": np.int64(5), "penalty": np.array(0.01)}
    assert fitted(SHAPES[0], **options).to_text() == expected
    assert compilations == []
