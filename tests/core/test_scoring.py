"""The scores, against scikit-learn's and against values worked out by hand."""

import jax
import numpy as np
import pytest
from sklearn import metrics

from jaxnb import Dataset
from jaxnb.core.scoring.scores import best_candidate, scores_of

scored = jax.jit(scores_of, static_argnames="scoring")


def score(scoring, shares, y, weight):
    rows = Dataset.from_arrays(np.zeros((len(y), 1)), y, weight, n_classes=shares.shape[1])
    return -scored(shares.astype(np.float32), rows, scoring=scoring).loss / np.sum(weight)


@pytest.mark.parametrize("n_rows", [60, 2500])  # one chunk, or several and a radix sort
def test_scores_equal_scikit_learns_with_ties_and_weights(n_rows):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=n_rows)
    shares = rng.integers(1, 5, (n_rows, 3)) + 2.0 * np.eye(3)[y]
    shares /= shares.sum(1, keepdims=True)
    weight = rng.choice([0, 0.5, 1, 3], n_rows)
    given = {"sample_weight": weight}
    areas = [metrics.roc_auc_score(y == label, shares[:, label], **given) for label in range(3)]
    expected = {
        "log-loss": -metrics.log_loss(y, shares, **given),
        "auc": np.mean(areas),
        "balanced-accuracy": metrics.balanced_accuracy_score(y, shares.argmax(1), **given),
    }
    for scoring, value in expected.items():
        assert score(scoring, shares, y, weight) == pytest.approx(value, abs=1e-5), scoring


def test_absent_classes_and_sure_mistakes():
    shares = np.array([[1, 0, 0], [0.5, 0.5, 0], [0.5, 0.5, 0], [0, 1, 0]])
    y = np.array([0, 0, 1, 1])
    assert score("auc", shares, y, np.ones(4)) == 3.5 / 4
    assert np.isnan(score("auc", shares, y, [1, 1, 0, 0]))
    assert score("log-loss", shares, y[::-1], [1, 0, 0, 0]) == pytest.approx(np.log(1e-6))


def test_a_fold_without_a_score_does_not_choose():
    loss = np.array([[np.nan, 3, 1], [np.nan, 1, 1], [np.nan, np.nan, 0]], np.float32)
    assert best_candidate(loss, np.ones(3), np.array([2.0, 1, 3])) == 1
