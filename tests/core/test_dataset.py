import jax
import numpy as np
import pytest

from jaxnb import Dataset, tree

X, Y = np.zeros((3, 2)), np.array([0, 1, 1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": X[:0], "y": Y[:0]}, "at least one row"),
        ({"x": X[:, 0]}, "must be a matrix"),
        ({"y": Y[:2]}, "x has 3 rows, so y must"),
        ({"y": Y / 2}, "continuous"),
        ({"y": Y * 2}, "from 0 to 1; see row 1"),
        ({"weight": np.array([1, 1, -1])}, "not negative; see row 2"),
        ({"n_levels": [2]}, "n_levels describes 1"),
    ],
)
def test_bad_arrays_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Dataset.from_arrays(**{"x": X, "y": Y, "n_classes": 2} | arguments)


def test_under_a_trace_an_impossible_row_is_absent():
    make = jax.jit(lambda y, weight: Dataset.from_arrays(X, y, weight, n_classes=2))
    assert make(np.array([0, 5, 1]), np.array([2.0, 1, -1])).weight.tolist() == [2, 0, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criterion": "entorpy"}, "did you mean 'entropy'"),
        ({"max_depth": 2.5}, "max_depth must be a whole number"),
        ({"penalty": "cv"}, "penalty must be a finite number"),
        ({"min_gain": float("nan")}, "min_gain"),
        ({"max_bins": 1}, "max_bins"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        tree.Config(**options)


def test_a_config_can_hold_vmap_axes():
    assert jax.tree.map(lambda _: None, tree.Config(max_depth=3)).penalty is None
    assert type(jax.tree.map(lambda _: 0, tree.Config()).penalty) is int
