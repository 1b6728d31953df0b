from dataclasses import replace

import jax
import numpy as np
import pytest

from jaxnb import Dataset, TreeClassifier, naive_bayes, parallel, selection, tree
from jaxnb.core.scoring.search import search
from jaxnb.tree.task import Choices, tree_task
from tests import tables

KEY = jax.random.key(0)


def by_loop(family, config, data, masks):
    scores = []
    for held_out in np.asarray(masks):
        right = (
            family.predict_proba(family.fit(config, data.masked(~held_out), KEY), data.x).argmax(1)
            == data.y
        )
        scores.append(np.average(right[held_out], weights=data.weight[held_out]))
    return scores


@pytest.mark.parametrize("rows", [53, 5003])
def test_folds_share_out_every_class_evenly(rows):
    y = np.append(np.arange(rows - 2) % 3, [3, 3])
    masks = np.asarray(selection.fold_masks(KEY, y, 5))
    assert (masks.sum(0) == 1).all()
    assert np.ptp(masks.sum(1)) <= 1
    assert all(np.ptp(masks[:, y == label].sum(1)) <= 1 for label in range(4))
    assert (masks != selection.fold_masks(jax.random.key(1), y, 5)).any()


@pytest.mark.parametrize("batch_size", [None, 1])
def test_a_penalty_sweep_equals_refitting(batch_size):
    data, penalties = tables.dataset(0), [0, 0.01, 0.03, 1]
    masks = selection.fold_masks(KEY, data.y, 3)
    result = selection.search(
        tree, tree.Config(), {"penalty": penalties}, data, masks, batch_size=batch_size
    )
    expected = np.array(
        [by_loop(tree, tree.Config(penalty=penalty), data, masks) for penalty in penalties]
    )
    np.testing.assert_allclose(result.scores, expected, rtol=1e-5)
    assert result.best.penalty == np.float32(penalties[np.argmax(expected @ (masks @ data.weight))])


def test_a_grid_covers_every_combination_in_bounded_batches():
    data, config = tables.dataset(1), tree.Config()
    masks = selection.fold_masks(KEY, data.y, 3)
    grid = {"min_samples_leaf": [1, 9], "penalty": [0, 0.02]}
    result = selection.search(tree, config, grid, data, masks, batch_size=2)
    combinations = [
        replace(config, min_samples_leaf=leaf, penalty=p) for leaf in (1, 9) for p in (0, 0.02)
    ]
    np.testing.assert_allclose(
        result.scores, [by_loop(tree, c, data, masks) for c in combinations], rtol=1e-5
    )
    assert result.candidates["min_samples_leaf"].tolist() == [1, 1, 9, 9]


def test_cross_validate_equals_refitting():
    data = tables.dataset(2)
    masks = selection.fold_masks(KEY, data.y, 3)
    scores = selection.cross_validate(tree, tree.Config(), data, masks)
    np.testing.assert_allclose(scores, by_loop(tree, tree.Config(), data, masks), rtol=1e-5)


def test_ties_go_to_the_larger_penalty():
    data = tables.dataset(0)
    masks = selection.fold_masks(KEY, data.y, 3)
    assert (
        selection.search(tree, tree.Config(), {"penalty": [2, 5, 3, 4]}, data, masks).best.penalty
        == 5
    )


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"penalti": [1]}, "did you mean 'penalty'"),
        ({"max_bins": [16]}, "loop over"),
        ({"penalty": []}, "at least one"),
    ],
)
def test_a_bad_grid_is_refused(grid, message):
    with pytest.raises(ValueError, match=message):
        selection.search(tree, tree.Config(), grid, tables.dataset(0), np.ones((2, 120), bool))


def test_bad_folds_are_refused():
    with pytest.raises(ValueError, match="n_folds, for 3 rows"):
        selection.fold_masks(KEY, np.arange(3), 4)
    with pytest.raises(ValueError, match=r"bool\[folds, 120\]"):
        selection.cross_validate(tree, tree.Config(), tables.dataset(0), np.ones((2, 7), bool))


@pytest.mark.parametrize("grid", [{}, {"min_samples_leaf": [1]}], ids=["swept", "refitted"])
def test_under_a_loss_matrix_the_cheaper_tree_beats_the_more_accurate(grid):
    """The root gets 7 of 8 right and costs 5 · 50. The split gets 5 of 8 right and costs 150."""
    x = np.repeat([0.0, 1.0], 200)[:, None]
    y = np.r_[np.zeros(200, int), np.tile([0, 0, 0, 1], 50)]
    data = Dataset.from_arrays(x, y, n_classes=2)
    config = tree.Config(loss_matrix=[[0, 1], [5, 0]])
    masks = selection.fold_masks(KEY, data.y, 5)
    result = selection.search(tree, config, grid | {"penalty": [0, 10]}, data, masks)
    np.testing.assert_allclose(result.scores.mean(1), [5 / 8, 7 / 8])
    assert result.best.penalty == 0


@pytest.mark.parametrize(
    "losses", [None, [[0, 1, 1], [9, 0, 9], [1, 1, 0]]], ids=["plain", "losses"]
)
def test_the_estimator_a_search_and_one_traced_program_choose_alike(losses):
    x, y, _ = tables.mixed(0, n_levels=(0, 0, 0))
    data = Dataset.from_arrays(x, y, n_classes=3)
    config = tree.Config(loss_matrix=losses)
    masks = selection.fold_masks(KEY, data.y, 10)
    estimator = TreeClassifier(loss_matrix=losses).fit(x, y)
    grid = {"penalty": estimator.cv_results_["penalty"]}
    assert selection.search(tree, config, grid, data, masks).best.penalty == estimator.penalty_
    curve = jax.jit(
        lambda: search(tree_task(config, data, masks=masks, choices=Choices(True)))
    )().curve
    assert curve.penalties[curve.best] == pytest.approx(estimator.penalty_, rel=1e-5)


def test_a_function_scores_as_its_name_does_on_one_device_or_several():
    data = tables.dataset(0)
    masks = np.arange(120) % 3 == np.arange(3)[:, None]

    def log_likelihood(shares, y, weight):
        return (weight * jax.numpy.log(shares[np.arange(120), y])).sum() / weight.sum()

    arguments = (naive_bayes, naive_bayes.Config(), {"penalty": [1e3, 0, 12]}, data, masks)
    by_name = selection.search(*arguments, scoring="log-loss")
    by_function = parallel.search(*arguments, scoring=log_likelihood)
    np.testing.assert_allclose(by_name.scores, by_function.scores, atol=1e-5)
    assert by_name.best.penalty == by_function.best.penalty < 1e3
    with pytest.raises(ValueError, match="did you mean 'log-loss'"):
        selection.search(*arguments, scoring="log_loss")
