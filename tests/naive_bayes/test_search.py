from dataclasses import replace

import jax
import numpy as np
import pytest

from jaxnb import Dataset, selection
from jaxnb import naive_bayes as nb
from jaxnb.core.scoring.search import fit_fold
from jaxnb.naive_bayes.task import bayes_task
from tests import tables

KEY = jax.random.key(0)


def hits_by_refitting(config, penalties, data, masks):
    def hits(penalty, held_out):
        model = nb.fit(replace(config, penalty=penalty), data.masked(~held_out), KEY)
        is_right = nb.predict_proba(model, data.x).argmax(1) == data.y
        return data.weight @ (held_out & is_right)

    by_penalty = [[hits(float(penalty), held_out) for held_out in masks] for penalty in penalties]
    return np.array(by_penalty)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"estimate": "mle", "numeric": "gaussian"},
        {"selection": "average"},
        {"selection": "forward", "cv": 3},
    ],
    ids=str,
)
def test_the_search_equals_a_loop_that_refits(options):
    config = nb.Config(**options)
    data = tables.dataset(2)
    even = selection.fold_masks(KEY, data.y, 4)
    overlapping = np.random.default_rng(0).random(even.shape) < 0.3
    incomplete = even & (np.arange(120) > 30)
    for masks in (even, incomplete, overlapping):
        found = nb.search_penalty(config, data, masks, KEY)
        expected = hits_by_refitting(config, found.penalties, data, masks)
        np.testing.assert_allclose(found.hits, expected, rtol=1e-5)
        totals = expected.sum(1)
        assert found.best == found.penalties[totals > totals.max() - 1e-4].max()
        refitted = nb.fit(replace(config, penalty=found.best), data, KEY)
        np.testing.assert_allclose(found.model.inclusion, refitted.inclusion, atol=1e-4)
        assert found.penalties[0] == 0
        assert found.n_kept[-1] < 1e-3


@pytest.mark.parametrize("numeric", ["discretize", "gaussian"])
def test_held_out_labels_cannot_influence_a_folds_model(numeric):
    data = tables.dataset(0)
    masks = selection.fold_masks(KEY, data.y, 4)
    config = nb.Config(numeric=numeric)

    @jax.jit
    def of_folds(data):
        task = bayes_task(config, data, KEY, masks=masks)
        return jax.vmap(lambda fold: task.model(fit_fold(task, fold)))(np.arange(4))

    honest = of_folds(data)
    wrong_in_fold_0 = np.where(masks[0], (data.y + 1) % 3, data.y)
    scrambled = of_folds(replace(data, y=wrong_in_fold_0))
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a[0], b[0]), honest, scrambled)
    assert not np.allclose(honest.merit[1], scrambled.merit[1])


def test_forward_selection_skips_a_copy_that_ranking_keeps():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    strong = y ^ (rng.random(2000) < 0.15)
    weak = y ^ (rng.random(2000) < 0.3)
    data = Dataset.from_arrays(np.c_[strong, strong, weak], y, n_classes=2, n_levels=(2, 2, 2))
    assert nb.fit(nb.Config(penalty=3), data).inclusion.tolist() == [1, 1, 1]
    assert nb.fit(nb.Config(penalty=3, selection="forward"), data).inclusion.tolist() == [1, 0, 1]


def test_memory_does_not_multiply_rows_columns_and_classes():
    rows = 100_000
    columns = 100
    data = Dataset(
        x=jax.ShapeDtypeStruct((rows, columns), np.float32),
        y=jax.ShapeDtypeStruct((rows,), np.int32),
        weight=jax.ShapeDtypeStruct((rows,), np.float32),
        n_classes=30,
        n_levels=(8,) * columns,
    )
    masks = jax.ShapeDtypeStruct((10, rows), bool)
    memory = nb.search_penalty.lower(nb.Config(), data, masks).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 2 * 4 * rows * columns
