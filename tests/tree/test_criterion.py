import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import chi2_contingency
from sklearn.tree import DecisionTreeRegressor

from jaxnb import Dataset, tree
from jaxnb.core.arithmetic import ratio
from jaxnb.core.pytree import pytree
from jaxnb.core.solver import solve
from jaxnb.tree.criterion import Target, Terms
from jaxnb.tree.grow.grower import GROWER
from jaxnb.tree.grow.limits import job_for


@pytest.mark.parametrize(
    ("impurity", "expected"),
    [
        (tree.entropy, 1.5),
        (tree.gini, 5 / 8),
        (tree.variance, 5 / 16),
        (tree.misclassification, 0.5),
    ],
)
def test_values_worked_by_hand(impurity, expected):
    cases = np.array([[0.5, 0.25, 0.25, 0], [4, 0, 2, 2], [0, 7, 0, 0], [0, 0, 0, 0]])
    np.testing.assert_allclose(jax.vmap(impurity)(cases), [expected, expected, 0, 0], rtol=1e-6)


def test_a_nearly_pure_node_keeps_its_precision():
    assert tree.gini([1e7, 1]) == pytest.approx(2e-7, rel=1e-5)
    assert tree.entropy([1e7, 1]) == pytest.approx((np.log2(1e7) + 1 / np.log(2)) / 1e7, rel=1e-5)


def test_gain_of_the_outlook_in_quinlans_weather_table():
    assert tree.gain([[2, 3], [4, 0], [3, 2]], tree.entropy) / 14 == pytest.approx(0.2467, abs=1e-4)


@pytest.mark.parametrize(
    ("shape", "scale"), [((2, 2), 5), ((4, 3), 2), ((300, 7), 40), ((2, 3), 1e5)]
)
def test_chi_square_p_equals_scipys(shape, scale):
    for seed in range(5):
        table = (
            np.random.default_rng(seed).poisson(scale, shape)
            + np.eye(*shape) * seed * scale**0.5
            + 1
        )
        expected = chi2_contingency(table, correction=False).pvalue
        assert float(tree.chi_square_p(np.pad(table, 1))) == pytest.approx(expected, rel=5e-3)
    assert tree.chi_square_p(np.array([[3, 0], [5, 0]])) == 1


@pytree
class SquaredError(Target):
    """A real target, whose statistics are W, Σ w t and Σ w t²."""

    t: jax.Array
    min_samples_leaf: float

    n_statistics = width = 3
    is_scalar = True
    magnitudes = 16.0

    def terms(self, slot, row, weight):
        powers = [weight * self.t[row] ** power for power in range(3)]
        return Terms(jnp.zeros_like(row), jnp.stack(powers, -1))

    def weight(self, statistics):
        return statistics[0]

    def has_rows(self, histogram):
        return histogram[:, 0] > 0

    def means(self, statistics):
        return ratio(statistics[1:2], statistics[0])

    def impurity(self, statistics):
        return ratio(statistics[2], statistics[0]) - self.means(statistics)[0] ** 2

    def score_of(self, branches, node):
        return self.errors(node) - jax.vmap(self.errors)(branches).sum(0)

    def errors(self, statistics):
        return statistics[0] * self.impurity(statistics)


@pytest.mark.parametrize("max_bins", [None, 64])
def test_a_new_kind_of_target_is_one_class(max_bins):
    rng = np.random.default_rng(0)
    x = np.c_[rng.integers(40, size=(300, 2)), rng.integers(5, size=300)].astype(np.float32)
    effect_of_level = np.array([0.5, -1, 1, -0.5, 0])[x[:, 2].astype(int)]
    t = np.sin(x[:, 0] / 6) + x[:, 1] / 30 + effect_of_level
    data = Dataset.from_arrays(x, np.zeros(300, int), n_classes=1, n_levels=(0, 0, 5))
    config = tree.Config(max_depth=3, max_bins=max_bins)
    model = solve(GROWER, job_for(config, data, SquaredError(jnp.asarray(t), 1.0), 0.0, None))

    weight, total, _ = model.nodes.counts[tree.apply(model, x)].T
    ordered = np.c_[x[:, :2], effect_of_level]
    expected = DecisionTreeRegressor(max_depth=3).fit(ordered, t).predict(ordered)
    np.testing.assert_allclose(total / weight, expected, atol=1e-4)
