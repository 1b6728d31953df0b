import jax
import numpy as np
import pytest

from jaxnb.core.binning.quantiles import quantile_bins
from jaxnb.core.statistics.counts import weighted_counts
from jaxnb.kernels import sorting
from jaxnb.kernels.batching import holds_for_all
from jaxnb.kernels.loops import map_chunks
from jaxnb.kernels.scans import sum_before_in_segment

bins_of = jax.jit(lambda x, n: quantile_bins(x, np.ones(len(x), bool), n), static_argnums=1)


@pytest.mark.parametrize("rows", [50, 3000])
def test_sorting_is_stable_with_nan_last(rows):
    rng = np.random.default_rng(0)
    x = rng.choice(
        [-np.inf, -3e38, -1.5, -0.0, 0.0, 1e-30, 2, np.inf, np.nan, -np.nan], (rows, 2)
    ).astype(np.float32)
    x[:, 1] = rng.normal(size=rows)
    np.testing.assert_array_equal(
        jax.jit(sorting.argsort_columns)(x), np.argsort(x, axis=0, kind="stable")
    )


def test_a_batch_of_masks_sorts_the_rows_that_each_has():
    rng = np.random.default_rng(0)
    x = rng.choice([-np.inf, -1.5, 0, 2, 7, np.inf, np.nan], (30, 3)).astype(np.float32)
    masks = rng.random((3, 30)) < np.c_[[0, 0.5, 1]]
    found = jax.jit(jax.vmap(sorting.sort_present, (None, 0)))(x, masks)
    np.testing.assert_array_equal(found, np.sort(np.where(masks[..., None], x, np.nan), axis=1))


@pytest.mark.parametrize("conditions", [[[True, True]] * 2, [[True, True], [True, False]]])
def test_nested_batches_get_one_answer(conditions):
    answers = jax.vmap(jax.vmap(holds_for_all))(np.array(conditions))
    np.testing.assert_array_equal(answers, np.full((2, 2), np.all(conditions)))


@pytest.mark.parametrize("form", [sorting._places_one_by_one, sorting._places_at_once])
def test_both_forms_hand_out_places_in_turn(form):
    places, following = jax.jit(form)(np.array([2, 0, 2, 2, 0]), np.array([10, 20, 30]))
    assert (places.tolist(), following.tolist()) == ([30, 10, 31, 32, 11], [12, 20, 33])


def test_a_running_sum_restarts_with_each_segment():
    lengths = [3, 40, 1, 4, 16]
    within = np.concatenate([np.arange(length) for length in lengths])
    within[:3] += 7
    values = np.random.default_rng(0).random((64, 2)).astype(np.float32)
    expected = np.concatenate(
        [part.cumsum(0, float) - part for part in np.split(values, np.cumsum(lengths)[:-1])]
    )
    expected[:3] += 5
    np.testing.assert_allclose(
        jax.jit(sum_before_in_segment)(values, within, np.full(2, 5.0)), expected, rtol=1e-5
    )


def test_chunks_cover_rows_that_they_do_not_divide():
    np.testing.assert_array_equal(
        map_chunks(lambda rows: rows * 2, jax.numpy.arange(11), 4), np.arange(11) * 2
    )


def test_counts_do_not_drift_and_ignore_indices_out_of_range():
    index = np.append(np.zeros(1_000_000, int), [-1, 2])
    counts = weighted_counts(index, np.full(len(index), 0.1, np.float32), 2)
    np.testing.assert_allclose(counts, [100_000, 0], rtol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_bins_are_quantiles_in_order_and_know_their_extremes(seed):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(size=(100_000, 3)).astype(np.float32)
    x[:, 1] *= rng.random(len(x)) < 0.05  # one value in most rows must not take most bins
    x[:, 2] = np.where(rng.random(len(x)) < 0.1, np.nan, rng.integers(16, size=len(x)))
    index, low, high = map(np.asarray, bins_of(x, 16))
    sizes = np.bincount(index[:, 0])
    np.testing.assert_allclose(sizes[1:12], sizes[1:12].mean(), rtol=0.1)
    assert 0 < sizes[-1] < len(x) / 1000  # the long tail
    assert len(np.unique(index[:, 1])) >= 8
    np.testing.assert_array_equal(index[:, 2], np.nan_to_num(x[:, 2], nan=16))
    assert (high[:-1, 0] < low[1:, 0]).all()
    assert low[:, 0].tolist() == [x[index[:, 0] == number, 0].min() for number in range(16)]


def test_chunks_beyond_the_used_rows_give_zeros_in_every_result():
    rows = jax.numpy.arange(1, 12)
    doubled, negated = map_chunks(lambda some: (2 * some, -some), rows, 4, n_used=5)
    assert doubled.tolist() == [2, 4, 6, 8, 10, 12, 14, 16, 0, 0, 0]
    assert negated.tolist() == [-1, -2, -3, -4, -5, -6, -7, -8, 0, 0, 0]
