from typing import NamedTuple

import jax
import numpy as np
import pytest
from scipy.stats import entropy

from jaxnb.core.binning.discretize import grid_of, intervals_of_columns
from jaxnb.core.binning.quantiles import quantile_bins


class Summary(NamedTuple):
    weight: float
    entropy: float
    n_classes: int


def cuts_by_recursion(x, y, weight):
    """Fayyad and Irani's rule as published, in bits."""

    def summary(rows):
        counts = np.bincount(y[rows], weight[rows])
        return Summary(counts.sum(), entropy(counts, base=2), np.count_nonzero(counts))

    def sides(cut):
        return [summary(x <= cut), summary(x > cut)]

    def bits_left(cut):
        return sum(side.weight * side.entropy for side in sides(cut))

    def cuts_among(rows):
        return cuts_by_recursion(x[rows], y[rows], weight[rows])

    values = np.unique(x)
    if len(values) < 2:
        return []
    candidates = (values[:-1] + values[1:]) / 2
    cut = min(candidates, key=lambda cut: round(bits_left(cut), 9))

    whole = summary(slice(None))
    gain = whole.weight * whole.entropy - bits_left(cut)
    codes_before = whole.n_classes * whole.entropy
    codes_after = sum(side.n_classes * side.entropy for side in sides(cut))
    delta = np.log2(3.0**whole.n_classes - 2) - (codes_before - codes_after)
    if gain <= np.log2(whole.weight - 1) + delta:
        return []
    return [*cuts_among(x <= cut), cut, *cuts_among(x > cut)]


@jax.jit
def intervals(x, y, weight):
    bins = quantile_bins(x[:, None], np.ones(len(x), bool), 256)
    bin_of_row = bins.index[:, 0]
    histograms = jax.numpy.zeros((1, 256, 4)).at[0, bin_of_row, y].add(weight)
    return intervals_of_columns(histograms, grid_of(bins))[0, bin_of_row]


@pytest.mark.parametrize("seed", range(12))
def test_cuts_equal_the_recursive_rule_and_absent_rows_fall_by_the_midpoint(seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(4, size=240)
    x = np.round((y + rng.normal(size=240) * (0.2 + seed / 12)) * 32).astype(np.float32)
    weight = rng.uniform(0.5, 2, 240) if seed % 2 else np.ones(240)
    is_present = rng.random(240) > 0.3
    weight = np.where(is_present, weight, 0)
    cuts = cuts_by_recursion(x[is_present], y[is_present], weight[is_present])
    assert cuts
    np.testing.assert_array_equal(intervals(x, y, weight), np.searchsorted(cuts, x))
