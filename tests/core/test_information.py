import jax
import numpy as np
import pytest
from scipy.special import gammaln
from sklearn.metrics import mutual_info_score

from jaxnb.core.statistics.dirichlet import evidence_remainder
from jaxnb.core.statistics.information import entropy, mutual_information


def test_entropy_by_hand():
    assert entropy([2, 1, 1, 0]) == pytest.approx(1.5 * np.log(2))
    assert entropy([0, 0]) == 0


def test_entropy_takes_trailing_axes():
    counts = np.array([[1, 3], [1, 0]])
    np.testing.assert_allclose(entropy(counts), [np.log(2), 0], rtol=1e-6)


@pytest.mark.parametrize("scale", [3, 1_000_000])
def test_mutual_information_equals_scikit_learns(scale):
    table = np.random.default_rng(0).poisson(scale, (5, 3))
    table[0] = 0
    expected = mutual_info_score(None, None, contingency=table)
    assert mutual_information(table) == pytest.approx(expected, rel=2e-3)
    assert np.isfinite(jax.grad(mutual_information)(table.astype(float))).all()


@pytest.mark.parametrize("prior", [0.01, 1, 30])
def test_evidence_remainder_is_precise_for_any_count(prior):
    n = np.array([0.3, 1, 15, 16, 17, 1e3, 1e8])
    expected = gammaln(n + prior) - gammaln(prior) - n * np.log(n) + n
    found = evidence_remainder(n.astype(np.float32), prior)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-4)
