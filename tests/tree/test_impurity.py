import jax
import numpy as np
import pytest

from jaxnb import tree


@pytest.mark.parametrize(
    ("impurity", "expected"),
    [(tree.entropy, 1.5), (tree.gini, 5 / 8), (tree.variance, 5 / 16), (tree.misclassification, 0.5)],
)
def test_values_worked_by_hand(impurity, expected):
    cases = np.array([[0.5, 0.25, 0.25, 0], [4, 0, 2, 2], [0, 7, 0, 0], [0, 0, 0, 0]])
    np.testing.assert_allclose(jax.vmap(impurity)(cases), [expected, expected, 0, 0], rtol=1e-6)


def test_a_nearly_pure_node_keeps_its_precision():
    assert tree.gini([1e7, 1]) == pytest.approx(2e-7, rel=1e-5)
    assert tree.entropy([1e7, 1]) == pytest.approx((np.log2(1e7) + 1 / np.log(2)) / 1e7, rel=1e-5)


def test_gain_of_the_outlook_in_quinlans_weather_table():
    assert tree.gain([[2, 3], [4, 0], [3, 2]], tree.entropy) / 14 == pytest.approx(0.2467, abs=1e-4)
