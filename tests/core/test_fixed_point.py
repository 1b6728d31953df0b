from fractions import Fraction

import jax.numpy as jnp
import numpy as np

from jaxnb.kernels.fixed_point import from_digits, sums_at, to_digits
from jaxnb.kernels.scans import exact_sum_before_in_segment


def test_sums_are_the_same_in_any_order_and_as_good_as_one_rounding():
    rng = np.random.default_rng(0)
    terms = (rng.normal(size=5000) * 10 ** rng.uniform(-3, 3, 5000)).astype(np.float32)
    index = rng.integers(-1, 5, 5000)
    sums = sums_at(index, terms, 4)
    order = rng.permutation(5000)
    np.testing.assert_array_equal(sums_at(index[order], terms[order], 4), sums)
    exact = [float(sum(map(Fraction, terms[index == one].tolist()))) for one in range(4)]
    np.testing.assert_allclose(sums, exact, rtol=3e-7)


def test_whole_numbers_stay_exact_and_no_weight_vanishes():
    terms = np.float32([1e7, 3, 1, 1e-30, 0])
    sums = np.asarray(sums_at(np.array([0, 1, 1, 2, 3]), terms, 4))
    assert sums[[0, 1, 3]].tolist() == [1e7, 4, 0]
    assert 0 < sums[2] < 1e-6


def test_running_sums_restart_in_each_segment_though_their_total_wraps_round():
    values = jnp.tile(jnp.array([3.0, 4.0]), 50)
    bound = jnp.float32(7)
    digits = to_digits(values, bound, 100)
    within = jnp.tile(jnp.arange(2), 50)
    before = exact_sum_before_in_segment(digits[1:], within[1:], digits[0])
    np.testing.assert_array_equal(from_digits(before, bound, 100), np.tile([0, 3], 50)[1:])
